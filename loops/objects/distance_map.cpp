// The map that splitting climbs: each pixel's distance from the background, blurred.
#include "runs.h"

static void spread_along(u32 *line, i64 length, i64 stride, i64 weight, std::vector<i64> &scratch) {
    if (i64(scratch.size()) < 3 * length) scratch.resize(3 * length);
    i64 *places = scratch.data(), *squares = places + length, *starts = squares + length;
    const Parabolas parabolas(weight);
    i64 last = -1;
    for (i64 x = 0; x < length; ++x) {
        if (line[x * stride] == Parabolas::FAR) continue;
        i64 start = 0;
        for (; last >= 0; --last) {
            start =
                places[last] + parabolas.lead(x - places[last], line[x * stride] - squares[last]);
            if (start > starts[last]) break;
        }
        ++last, places[last] = x, squares[last] = line[x * stride], starts[last] = last ? start : 0;
    }
    for (i64 x = length - 1; x >= 0 && last >= 0; --x) {
        while (starts[last] > x) --last;
        line[x * stride] = parabolas.height(squares[last], x - places[last]);
    }
}

// `distance_map` holds zeros. A slice has `height` rows, and steps along z, y and x have these
// lengths.
static void find_distances(View<int> table, int height, int deep, int down, int across,
                           View<u32> distance_map) {
    require(is_block(distance_map, height) && min(min(deep, down), across) > 0);
    const Runs runs(table, distance_map.height, distance_map.width);
    const i64 width = distance_map.width, depth = distance_map.height / height;
    Turns turns{most_threads};  // No pass reads beyond its own column, so threads share those out.
    on_free_cores(distance_map.height * width, [&] {
        std::vector<i64> scratch;
        for (i64 turn; turns.take(turn);) {
            const int left = turn * width / turns.count, right = (turn + 1) * width / turns.count;
            auto for_each_pixel = [&](auto visit) {
                runs.walk(distance_map, [&](Run run) {
                    for (int x = max(run.left, left); x < min(run.right, right); ++x)
                        visit(run, x, distance_map[run.row] + x);
                });
            };
            for_each_pixel([=](Run run, int x, u32 *own) {
                const i64 steps = min(run.left ? x - run.left + 1 : FARTHEST,
                                      run.right < width ? run.right - x : FARTHEST);
                const u32 way = min(steps * across, i64(FARTHEST));
                *own = way * way;
            });
            // Nothing beyond a background pixel is nearer than that, so each stretch is done alone.
            auto spread = [&](int rows, int length, int weight) {
                for_each_pixel([&, stride = rows * width](Run run, int, u32 *own) {
                    const int at = run.row / rows % length;
                    if (at && own[-stride]) return;
                    i64 end = 1;
                    while (at + end < length && own[end++ * stride]) continue;
                    spread_along(at ? own - stride : own, end + (at > 0), stride, weight, scratch);
                });
            };
            spread(1, height, down);
            if (depth > 1) spread(height, depth, deep);
            for_each_pixel([](Run, int, u32 *own) { *own = distance_of(*own); });
        }
    });
}

constexpr i64 TOGETHER = 64;

// Blurs `count` lines that lie side by side, through their running sums. A line's ends repeat.
static void blur_lines(u32 *first, i64 length, i64 stride, int count, int half, i64 *running) {
    const int side = 2 * half + 1;
    i64 sums[TOGETHER] = {};
    for (i64 at = -half - 1; at < length + half; ++at) {
        const u32 *const own = first + min(max(at, i64(0)), length - 1) * stride;
        for (int i = 0; i < count; ++i) running[(at + half + 1) * count + i] = sums[i] += own[i];
    }
    const double share = 1.0 / side;  // With the half added, this rounds as `/` does.
    for (i64 at = 0; at < length; ++at, running += count)
        for (int i = 0; i < count; ++i)
            first[at * stride + i] = int((running[side * count + i] - running[i] + 0.5) * share);
}

// Lines run along the middle axis of three.
static void blur_distances(View<u32> distance_map, int half) {
    require(half >= 0 && half <= int(FARTHEST));
    const i64 length = distance_map.width, stride = distance_map.samples,
              across = (stride - 1) / TOGETHER + 1;
    Turns turns{distance_map.height * across};
    on_free_cores(distance_map.height * length * stride, [&] {
        std::vector<i64> running((length + 2 * half + 1) * min(stride, TOGETHER));
        for (i64 turn; turns.take(turn);) {
            const i64 left = turn % across * TOGETHER, count = min(stride - left, TOGETHER);
            u32 *const first = distance_map[turn / across] + left;
            if (stride == 1)  // With constants, a lone line is vectorised along its length.
                blur_lines(first, length, 1, 1, half, running.data());
            else
                blur_lines(first, length, stride, count, half, running.data());
        }
    });
}

EXPORT(find_distances, find_distances);
EXPORT(blur_distances, blur_distances);
