// Local thickness: the radius of the largest ball that covers a pixel and fits within the objects.
// Radii are whole numbers of a pixel's shortest side, and a ball holds what is nearer than that.
#include "runs.h"

struct Centre {
    int z, y, x;
};

// Lists, by radius and then in raster order, the balls that lie within no neighbour's ball.
// `radii` comes as a distance map.
static std::vector<std::vector<Centre>> find_centres(const Runs &runs, View<u32> radii, int height,
                                                     const int *steps, int unit, u32 most) {
    runs.walk(radii, [&](Run run) {
        for (u32 *own = radii[run.row] + run.left; own < radii[run.row] + run.right; ++own)
            *own = min((*own >> DISTANCE_BITS) / unit, most);
    });
    std::vector<std::vector<Centre>> centres(most + 1);
    const i64 strides[] = {height * radii.width, radii.width, 1};
    const i64 lengths[] = {radii.height / height, height, radii.width};
    runs.walk(radii, [&](Run run) {
        for (int x = run.left; x < run.right; ++x) {
            const int at[] = {run.row / height, run.row % height, x};
            const u32 *const own = radii[run.row] + x;
            bool is_within = false;
            for (int axis = 0; axis < 3; ++axis) {
                const u32 needed = *own + (steps[axis] + unit - 1) / unit;
                is_within |= at[axis] > 0 && own[-strides[axis]] >= needed;
                is_within |= at[axis] + 1 < lengths[axis] && own[strides[axis]] >= needed;
            }
            if (!is_within) centres[*own].push_back({at[0], at[1], x});
        }
    });
    return centres;
}

// What the balls so far cover of one slice, where each is a disc.
struct Cover {
    int height, width, down, across, top = 0, bottom = 0;
    std::vector<u32> discs;    // The greatest squared radius of a disc with each centre,
    std::vector<u32> chords;   // and the greatest squared half-length of a chord along y.
    std::vector<int> ends;     // Those chords in rows, counting the middle one.
    std::vector<u8> is_stale;  // For each row, whether its `ends` lag behind.
    std::vector<u8> covered;
    std::vector<int> left;

    Cover(int height, int width, int down, int across)
        : height(height), width(width), down(down), across(across), top(height),
          discs(i64(height) * width), chords(discs.size()), ends(discs.size()), is_stale(height),
          covered(discs.size()), left(width) {}

    void draw(int y, int x) {
        const u32 square = discs[i64(y) * width + x], step = across;
        const int wide = int(std::sqrt(double(square - 1))) / across;
        u32 *const row = &chords[i64(y) * width];
        for (int at = max(x - wide, 0), end = min(x + wide + 1, width); at < end; ++at) {
            const u32 way = u32(at - x) * step;
            row[at] = max(row[at], square - way * way);
        }
        is_stale[y] = true, top = min(top, y), bottom = max(bottom, y + 1);
    }

    // Returns how many more pixels are covered, by discs that reach this many rows.
    i64 count_more(int reach) {
        const int first = max(top - reach, 0), end = min(bottom + reach, height), n = width;
        for (int y = top; y < bottom; is_stale[y++] = false) {
            const u32 *const squares = &chords[i64(y) * n];
            int *const rows = &ends[i64(y) * n];
            if (!is_stale[y]) continue;
            for (int x = 0; x < n; ++x)
                if (const u64 way = u64(rows[x]) * down; way * way < squares[x])
                    rows[x] = int(std::sqrt(double(squares[x] - 1))) / down + 1;
        }
        i64 more = 0;
        for (const bool is_back : {false, true}) {
            int *const rest = left.data();
            std::fill_n(rest, n, 0);
            for (int i = first; i < end; ++i) {
                const i64 start = i64(is_back ? first + end - 1 - i : i) * n;
                const int *const rows = &ends[start];
                u8 *__restrict const is_covered = &covered[start];
                int gained = 0;
                for (int x = 0; x < n; ++x) {
                    rest[x] = max(rest[x] - 1, rows[x]);
                    const u8 is_new = (rest[x] > 0) & !is_covered[x];
                    gained += is_new, is_covered[x] |= is_new;
                }
                more += gained;
            }
        }
        top = height, bottom = 0;
        return more;
    }
};

// Adds the pixels of each thickness to `counts`, whose last is the most. Uses up the distances.
static void count_thicknesses(View<int> table, int height, int deep, int down, int across,
                              View<u32> distance_map, View<i64> counts) {
    const int steps[] = {deep, down, across}, unit = min(min(deep, down), across);
    require(is_block(distance_map, height) && unit > 0 && counts.height > 0 &&
            (counts.height - 1) * unit <= FARTHEST);
    const Runs runs(table, distance_map.height, distance_map.width);
    const auto centres = find_centres(runs, distance_map, height, steps, unit, counts.height - 1);
    std::mutex adding;
    Turns turns{distance_map.height / height};
    on_free_cores(turns.count > 1 ? 8 * distance_map.height * distance_map.width : 0, [&] {
        std::vector<Centre> grown;
        for (i64 z; turns.take(z);) {
            Cover cover(height, int(distance_map.width), down, across);
            for (i64 radius = counts.height - 1; radius > 0; --radius) {
                const i64 length = radius * unit, slices = (length - 1) / deep;
                const std::vector<Centre> &own = centres[radius];
                auto from = [&](i64 slice) {
                    auto is_before = [=](Centre centre) { return centre.z < slice; };
                    return std::partition_point(own.begin(), own.end(), is_before);
                };
                grown.clear();
                for (i64 turn = 0; turn <= 2 * slices; ++turn) {  // The nearest slices first.
                    const i64 away = turn % 2 ? -(turn + 1) / 2 : turn / 2;
                    const u32 square = u32(length * length - away * deep * away * deep);
                    for (auto at = from(z + away); at != own.end() && at->z == z + away; ++at)
                        if (u32 &disc = cover.discs[i64(at->y) * cover.width + at->x];
                            disc < square)
                            disc = square, grown.push_back(*at);
                }
                if (grown.empty()) continue;
                for (const Centre centre : grown) cover.draw(centre.y, centre.x);
                const i64 more = cover.count_more(int(length / down));
                const std::lock_guard<std::mutex> lock(adding);
                counts.item(radius) += more;
            }
        }
    });
}

EXPORT(count_thicknesses, count_thicknesses);
