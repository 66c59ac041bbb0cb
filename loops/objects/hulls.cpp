// Each object's convex hull, as scikit-image makes it: round the midpoints of its pixels' sides.
#include "hull.h"

// Half a pixel is 1 here. The right side is kept negated, so that both bulge towards the least.
struct Hull {
    std::vector<Corner> sides[2];

    // Takes the first and last column of each row, from the top.
    void add(i64 row, i64 first, i64 last) {
        for (const int side : {0, 1})
            for (const int step : {-1, 0, 1}) {
                const Corner next{2 * row + step, 2 * (side ? -last : first) - !step};
                std::vector<Corner> &own = sides[side];
                if (!own.empty() && own.back().row == next.row) {
                    if (own.back().gap <= next.gap) continue;
                    own.pop_back();
                }
                extend(own, next);
            }
    }

    // Returns the first column, or the last one negated, whose centre is within or on the hull.
    // `at` is the corner to search from.
    i64 end(int side, i64 row, u64 &at) const {
        while (sides[side][at + 1].row < 2 * row) ++at;
        const Corner a = sides[side][at], b = sides[side][at + 1];
        const i64 sum = a.gap * (b.row - 2 * row) + b.gap * (2 * row - a.row);
        const i64 parts = 2 * (b.row - a.row);
        return sum / parts + (sum % parts > 0);
    }

    // Returns the longest distance between two corners, for pixels of this size.
    double diameter(double tall, double wide) const {
        double most = 0;
        for (const Corner one : sides[0])
            for (const Corner other : sides[1]) {
                const double y = (one.row - other.row) * tall, x = (one.gap + other.gap) * wide;
                most = max(most, y * y + x * x);
            }
        return std::sqrt(most) / 2;
    }
};

// The rows of `columns` are the pixels in the hull, and their longest diameter: first in pixels,
// and then for pixels of this size.
static void measure_hulls(View<int> table, double tall, double wide, View<double> columns) {
    require(columns.height == 3);
    const Runs runs(table, ANY, ANY, columns.width);
    const auto [order, starts] = grouped(runs.count, columns.width,
                                         [&](i64 index) { return runs.first[index].label; });
    Hull hull, filled;
    for (i64 object = 0; object < columns.width; ++object) {
        require(starts[object] < starts[object + 1]);
        for (const int side : {0, 1}) hull.sides[side].clear(), filled.sides[side].clear();
        for (i64 at = starts[object], end = starts[object + 1]; at < end; ++at) {
            const Run first = runs.first[order[at]];
            while (at + 1 < end && runs.first[order[at + 1]].row == first.row) ++at;
            hull.add(first.row, first.left, runs.first[order[at]].right - 1);
        }
        i64 area = 0;
        u64 left = 0, right = 0;
        for (i64 y = (hull.sides[0][0].row + 1) / 2; 2 * y < hull.sides[0].back().row; ++y) {
            const i64 first = hull.end(0, y, left), last = -hull.end(1, y, right);
            if (first <= last) area += last + 1 - first, filled.add(y, first, last);
        }
        columns[0][object] = double(area);
        columns[1][object] = filled.diameter(1, 1);
        columns[2][object] = tall == wide ? tall * columns[1][object] : filled.diameter(tall, wide);
    }
}

EXPORT(measure_hulls, measure_hulls);
