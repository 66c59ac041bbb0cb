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

// Returns 0 + 1 + 4 + 9 ... for `count` terms, exactly but for wrapping around.
static u64 sum_of_squares(u64 count) {
    const u64 half = count * (count - 1) / 2, odd = 2 * count - 1;
    return half % 3 ? odd / 3 * half : half / 3 * odd;
}

// This gives for a whole run what `Shape::add` does for each pixel.
static void add_shapes(View<int> table, int height, int width, int z, int y, int all_depth, int,
                       View<u64> sums) {
    require(height > 0);
    const Runs runs(table, ANY, width, sums.height);
    Run last{};
    gather<Shape>(runs, View<u8>{}, sums, [&](Shape &own, Run run) {
        const u64 at[] = {u32(z + run.row / height), u32(y + run.row % height), u32(run.left)};
        const u64 length = run.right - run.left, steps = length * (length - 1) / 2;
        const u64 firsts[] = {at[0] * length, at[1] * length, at[2] * length + steps};
        const u64 products[] = {at[0] * firsts[1], at[1] * firsts[2], at[0] * firsts[2]};
        for (int axis = 0; axis < 3; ++axis) {
            own.take(Shape::FIRSTS + axis, firsts[axis]);
            own.take(Shape::SQUARES + axis, at[axis] * firsts[axis]);
            own.take(Shape::PRODUCTS + axis, products[axis]);
            own.take(Shape::LOWEST + axis, ~at[axis]);
            own.take(Shape::HIGHEST + axis, axis < 2 ? at[axis] : run.right - 1);
        }
        own.take(Shape::SQUARES + 2, at[2] * steps + sum_of_squares(length));
        const bool goes_on =
            last.row == run.row && last.right == run.left && last.label == run.label;
        if (!all_depth) own.take(Shape::SIDES, length - 1 + goes_on);
        last = run;
    });
    if (all_depth) return;
    runs.for_each_contact(height, true, [=](Run run, Run other) {
        if (run.label == other.label) add_neighbours(run, other, sums[run.label - 1]);
    });
}

// These two take the runs of one slice, which starts in row `top`.
template <class T>
static void add_extremes(View<int> table, i64 top, View<const T> grey, View<u64> sums) {
    const Runs runs(table, grey.height, grey.width, sums.height, top);
    gather<Extremes>(runs, grey, sums, [=](Extremes &own, Run run) {
        const T *const row = grey[run.row];
        if constexpr (std::is_integral_v<T>) {
            T lowest = row[run.left], highest = lowest;
            for (int x = run.left; x < run.right; ++x)
                lowest = min(lowest, row[x]), highest = max(highest, row[x]);
            own.add(lowest), own.add(highest);
        } else
            for (int x = run.left; x < run.right; ++x) own.add(row[x]);
    });
}

template <class T>
static void add_intensities(View<int> table, i64 top, View<const T> grey, View<const double> rulers,
                            View<u64> sums) {
    require(rulers.height == sums.height && rulers.width == 2);
    const Runs runs(table, grey.height, grey.width, sums.height, top);
    gather<Intensity>(runs, grey, sums, [=](Intensity &own, Run run) {
        const T *const row = grey[run.row];
        const double *const ruler = rulers[run.label - 1];
        const int shift = power_of(ruler[1]) - LIMB_BITS;
        if (!std::is_integral_v<T> || shift < 0 || shift > LIMB_BITS) {
            for (int x = run.left; x < run.right; ++x) own.add(row[x], ruler);
            return;
        }
        // Whole numbers lose nothing on their ruler, so the same sums come without floats.
        u64 firsts = 0, lows = 0, highs = 0;
        for (int x = run.left, lowest = int(ruler[0]); x < run.right; ++x) {
            const u32 above = int(row[x]) - lowest;
            const u64 square = u64(above) * above << 2 * shift;
            firsts += above, lows += square & LIMB, highs += square >> LIMB_BITS;
        }
        own.take(1, firsts << shift), own.take(2, lows), own.take(3, highs);
    });
}

// Merges each of `rows` into the table's row for its number, from 1, and empties it. The first
// `added` columns are sums. `table` may be `rows` itself, if no row is to move down.
static void move_sums(View<u64> rows, View<const i64> numbers, int added, View<u64> table) {
    require(numbers.height == rows.height && table.width == rows.width);
    for (i64 row = 0; row < rows.height; ++row) {
        const i64 number = numbers.item(row);
        require(number >= 0 && number <= table.height);
        u64 *const from = rows[row], *const to = number ? table[number - 1] : nullptr;
        if (from == to) continue;
        for (int field = 0; to && field < rows.width; ++field)
            to[field] = field < added ? to[field] + from[field] : max(to[field], from[field]);
        std::fill_n(from, rows.width, 0);
    }
}

EXPORT(add_extents, add_extents);
EXPORT(add_shapes, add_shapes);
EXPORT(add_extremes, add_extremes<u8>, add_extremes<u16>, add_extremes<short>,
       add_extremes<double>);
EXPORT(add_intensities, add_intensities<u8>, add_intensities<u16>, add_intensities<short>,
       add_intensities<double>);
EXPORT(move_sums, move_sums);
