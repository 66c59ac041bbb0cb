// How steep the outlines of objects are.
#include "../spreading.h"
#include "runs.h"

// The slope of each pixel of a row that is beside background, plus one; 0 for the others. Beyond
// the frame the nearest pixel stands in, which changes neither the test nor the range.
static void find_slopes(View<const u8> classes, View<const u16> depth, i64 y, u8 background,
                        i64 left, i64 right, int *__restrict slopes) {
    const u8 *kinds[] = {classes.clamped(y - 1), classes[y], classes.clamped(y + 1)};
    const u16 *depths[] = {depth.clamped(y - 1), depth[y], depth.clamped(y + 1)};
    auto slope = [=](i64 before, i64 x, i64 after) {
        u16 low = 0xFFFF, high = 0;
#pragma GCC unroll 3
        for (int row = 0; row < 3; ++row) {
            auto widen = [&](i64 column) {
                const u16 gap = -u16(kinds[row][column] == LEFT_OUT), value = depths[row][column];
                low = min(low, u16(value | gap)), high = max(high, u16(value & ~gap));
            };
            widen(before), widen(x), widen(after);
        }
        const bool is_outline = (kinds[0][x] == background) | (kinds[2][x] == background) |
                                (kinds[1][before] == background) | (kinds[1][after] == background);
        return (high - low + 1) & -int(is_outline);
    };
    const i64 last = classes.width - 1, end = min(right, last);
#pragma GCC ivdep
    for (i64 x = max(left, i64(1)); x < end; ++x) slopes[x - left] = slope(x - 1, x, x + 1);
    if (left == 0) slopes[0] = slope(0, 0, min(last, i64(1)));
    if (right > last) slopes[last - left] = slope(max(last - 1, i64(0)), last, last);
}

static void measure_outlines(View<const u8> classes, View<const u16> depth, i64 top, int background,
                             View<const int> runs, View<int> steepest, View<i64> sums) {
    require(depth.fits(classes) && sums.height == 2);
    std::vector<int> slopes(Panel::WIDTH);
    i64 total = 0, squares = 0, row = -1, first = 0, end = 0;  // Those of `slopes`.
    for_each_run(runs, classes, top, steepest.height, [&](i64 y, i64 left, i64 right, int piece) {
        int most = steepest.item(piece) + 1;
        for (i64 x = left; x < right; ++x) {
            if (y != row || x >= end || x < first) {
                row = y, first = x, end = min(x + i64(slopes.size()), classes.width);
                vectorised(
                    [&] { find_slopes(classes, depth, y, background, first, end, slopes.data()); });
            }
            const i64 slope = max(slopes[x - first] - 1, 0);
            total += slope, squares += slope * slope, most = max(most, slopes[x - first]);
        }
        steepest.item(piece) = most - 1;
    });
    sums.item(0) += total, sums.item(1) += squares;
}

EXPORT(measure_outlines, measure_outlines);
