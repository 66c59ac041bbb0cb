// The sums over each label that its measurements come from.
#include "runs.h"

// Adds each run into its label's row, by `add(row, run)`.
template <class Row, class T, class Add>
static void gather(const Runs &runs, View<T> plane, View<u64> sums, Add add) {
    require(sums.width == Row::FIELDS);
    vectorised([&] {
        runs.walk(plane, [&](Run run) {
            Row own;
            std::copy_n(sums[run.label - 1], Row::FIELDS, own.fields);
            add(own, run);
            std::copy_n(own.fields, Row::FIELDS, sums[run.label - 1]);
        });
    });
}

// A slice has this `height` and `width`, and the next four numbers are the block's `Place`.
static void add_extents(View<int> table, int height, int width, int z, int y, int all_depth,
                        int all_height, View<const u32> distance_map, View<u64> sums) {
    require(height > 0 && (!distance_map || distance_map.width == width));
    const Runs runs(table, distance_map ? distance_map.height : ANY, width, sums.height);
    gather<Extent>(runs, distance_map, sums, [=](Extent &own, Run run) {
        u32 peak = 0;
        for (int x = run.left; distance_map && x < run.right; ++x)
            peak = max(peak, distance_map[run.row][x]);
        own.add({nullptr, 0, height, width}, {z, y, all_depth, all_height}, run.row / height,
                run.row % height, run.left, peak, run.right - run.left);
    });
}

static void add_shapes(View<int> table, int height, int width, int z, int y, int all_depth,
                       int all_height, View<u64> sums) {
    // On a page a pixel's neighbours count, so its row and the one above are drawn on the way.
    std::vector<int> labels(all_depth ? 0 : 2 * i64(width));
    int row = 0;
    require(height > 0);
    gather<Shape>(Runs(table, ANY, width, sums.height), View<u8>{}, sums, [&](Shape &own, Run run) {
        if (!all_depth) {
            int *const above = labels.data(), *const here = above + width;
            for (row = max(row, run.row - 2); row < run.row; ++row)
                std::copy_n(here, width, above), std::fill_n(here, width, 0);
            std::fill(here + run.left, here + run.right, run.label);
        }
        const Block two_rows{labels.data(), 1, 2, width};
        const Place place{z + run.row / height, y + run.row % height - 1, all_depth, all_height};
        for (int x = run.left; x < run.right; ++x) own.add(two_rows, place, 0, 1, x);
    });
}

// These two take the runs of one slice, which starts in row `top`.
template <class T>
static void add_extremes(View<int> table, i64 top, View<const T> grey, View<u64> sums) {
    const Runs runs(table, grey.height, grey.width, sums.height, top);
    gather<Extremes>(runs, grey, sums, [=](Extremes &own, Run run) {
        for (int x = run.left; x < run.right; ++x) own.add(grey[run.row][x]);
    });
}

template <class T>
static void add_intensities(View<int> table, i64 top, View<const T> grey, View<const double> rulers,
                            View<u64> sums) {
    require(rulers.height == sums.height && rulers.width == 2);
    const Runs runs(table, grey.height, grey.width, sums.height, top);
    gather<Intensity>(runs, grey, sums, [=](Intensity &own, Run run) {
        for (int x = run.left; x < run.right; ++x) own.add(grey[run.row][x], rulers[run.label - 1]);
    });
}

EXPORT(add_extents, add_extents);
EXPORT(add_shapes, add_shapes);
EXPORT(add_extremes, add_extremes<u8>, add_extremes<u16>, add_extremes<double>);
EXPORT(add_intensities, add_intensities<u8>, add_intensities<u16>, add_intensities<double>);
