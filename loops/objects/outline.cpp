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

// Gives each row's zeroed `spans` the hull of the pieces that have `least` pixels. `solid` and
// `hull` gain the pixels of those and of that, in squares with sides of `cell`.
static void find_hull(View<int> table, int pieces, double least, int width, int cell,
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
