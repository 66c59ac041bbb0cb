// A specimen's convex hull in one slice; see gpuseg/cpu/objects/outline.py.
#include "hull.h"

// Rounds inwards: a pixel of air within the outline would count as a pore of its own.
template <class Visit> static void for_each_gap(const std::vector<Corner> &side, Visit visit) {
    for (u64 i = 0; i < side.size(); ++i) {
        const Corner a = side[i], b = i + 1 < side.size() ? side[i + 1] : Corner{a.row + 1, a.gap};
        for (i64 y = a.row, rows = b.row - a.row; y < b.row; ++y)
            visit(y, (a.gap * (b.row - y) + b.gap * (y - a.row) + rows - 1) / rows);
    }
}

static void add_to_cells(int *cells, int cell, int left, int right) {
    for (int at = left / cell; left < right; left = ++at * cell)
        cells[at] += min(right, (at + 1) * cell) - left;
}

// Tells whether some cell of the hull may be `depth` of the hull's radii from all solid ones. A
// cell counts if it has over `half` pixels. Distances are a king's moves, which are quick to find.
static bool may_have_room(View<int> solid, View<int> hull, int half, double depth) {
    const i64 pitch = solid.width + 2;
    std::vector<int> moves(pitch * (solid.height + 2), 1 << 20);
    i64 area = 0, farthest = 0;
    for (const int way : {1, -1})
        for (i64 row = 0; row < solid.height; ++row)
            for (i64 column = 0; column < solid.width; ++column) {
                const i64 y = way > 0 ? row : solid.height - 1 - row;
                const i64 x = way > 0 ? column : solid.width - 1 - column;
                int *own = &moves[(y + 1) * pitch + x + 1], *before = own - way * pitch;
                const int near = min(min(before[-1], before[0]), min(before[1], own[-way]));
                *own = min(*own, near + 1) * (solid[y][x] <= half);
                if (way < 0 && hull[y][x] > half) ++area, farthest = max(farthest, i64(*own));
            }
    return 6.3 * farthest * farthest >= depth * depth * area;  // Just over twice pi.
}

// Gives each row's zeroed `spans` the hull of the pieces that have `least` pixels. `solid` and
// `hull` gain the pixels of those and of that, in squares with sides of `cell`. Returns false if
// there is no room for a bay of this `depth`.
static bool find_hull(View<int> table, int pieces, double least, int width, int cell, double depth,
                      View<int> spans, View<int> solid, View<int> hull) {
    require(spans.width == 2 && cell > 0 && solid.fits(hull));
    require(solid.height * cell >= spans.height && solid.width * cell >= width);
    const Runs runs(table, spans.height, width, pieces);
    std::vector<i64> areas(pieces + 1);
    runs.walk(View<u8>{}, [&](Run run) { areas[run.label] += run.right - run.left; });
    std::vector<Corner> left, right;
    runs.walk(View<u8>{}, [&](Run run) {
        if (areas[run.label] < least) return;
        add_to_cells(solid[run.row / cell], cell, run.left, run.right);
        if (!spans[run.row][1]) extend(left, {run.row, run.left});
        spans[run.row][1] = run.right;
    });
    for (i64 y = 0; y < spans.height; ++y)
        if (spans[y][1]) extend(right, {y, width - spans[y][1]});
    for_each_gap(left, [&](i64 y, i64 gap) { spans[y][0] = int(gap); });
    for_each_gap(right, [&](i64 y, i64 gap) {
        add_to_cells(hull[y / cell], cell, spans[y][0], spans[y][1] = int(width - gap));
    });
    return may_have_room(solid, hull, cell * cell / 2, depth);
}

static void draw_spans(View<const int> spans, View<u8> inside) {
    require(spans.width == 2 && spans.height == inside.height);
    for (i64 y = 0; y < inside.height; ++y) {
        const int left = spans[y][0], right = spans[y][1];
        require(left >= 0 && right <= inside.width);
        std::memset(inside[y], 0, inside.width);
        if (left < right) std::memset(inside[y] + left, 1, right - left);
    }
}

EXPORT(find_hull, find_hull);
EXPORT(draw_spans, draw_spans);
