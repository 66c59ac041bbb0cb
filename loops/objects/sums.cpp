// The sums over each label that its measurements come from.
#include "../spreading.h"
#include "block.h"

// Adds each labelled pixel into its label's row, by `add(row, label, z, y, x)`.
template <class Row, class Add> static void gather(const Block &block, View<u64> table, Add add) {
    require(table.width == Row::FIELDS);
    vectorised([&] {
        for_each_labelled_run(block, [&](int z, int y, int left, int right, int label) {
            require(label > 0 && label <= table.height);
            Row own;
            std::copy_n(table[label - 1], Row::FIELDS, own.fields);
            for (int x = left; x < right; ++x) add(own, label, z, y, x);
            std::copy_n(own.fields, Row::FIELDS, table[label - 1]);
        });
    });
}

static Place place_of(View<const int> four) {
    require(four.height == 4);
    return {four.item(0), four.item(1), four.item(2), four.item(3)};
}

static void add_extents(View<int> labels, View<const int> where, View<const u32> relief,
                        View<u64> table) {
    const Block block = block_of(labels, relief);
    const Place place = place_of(where);
    gather<Extent>(block, table, [=](Extent &own, int, int z, int y, int x) {
        own.add(block, place, z, y, x, relief ? relief[0][block.index(z, y, x)] : 0);
    });
}

static void add_shapes(View<int> labels, View<const int> where, View<u64> table) {
    const Block block = block_of(labels);
    const Place place = place_of(where);
    gather<Shape>(block, table,
                  [=](Shape &own, int, int z, int y, int x) { own.add(block, place, z, y, x); });
}

template <class T> static Block slice_of(View<int> labels, View<const T> grey) {
    require(is_packed(labels) && labels.fits(grey) && labels.height * labels.width < 1ll << 31);
    return {labels[0], 1, int(labels.height), int(labels.width)};
}

template <class T> static void add_extremes(View<int> labels, View<const T> grey, View<u64> table) {
    gather<Extremes>(slice_of(labels, grey), table,
                     [=](Extremes &own, int, int, int y, int x) { own.add(grey[y][x]); });
}

template <class T>
static void add_intensities(View<int> labels, View<const T> grey, View<const double> rulers,
                            View<u64> table) {
    require(rulers.height == table.height && rulers.width == 2);
    gather<Intensity>(slice_of(labels, grey), table,
                      [=](Intensity &own, int label, int, int y, int x) {
                          own.add(grey[y][x], rulers[label - 1]);
                      });
}

EXPORT(add_extents, add_extents);
EXPORT(add_shapes, add_shapes);
EXPORT(add_extremes, add_extremes<u8>, add_extremes<u16>, add_extremes<double>);
EXPORT(add_intensities, add_intensities<u8>, add_intensities<u16>, add_intensities<double>);
