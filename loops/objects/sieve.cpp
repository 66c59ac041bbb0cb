// How steep the outlines of objects are.
#include "runs.h"

static void measure_outlines(View<const u8> classes, View<const u16> depth, i64 top, int background,
                             View<const int> runs, View<int> steepest, View<i64> sums) {
    require(depth.fits(classes) && sums.height == 2);
    bool has_gaps = false;
    for (i64 y = 0; y < classes.height; ++y)
        has_gaps |= bool(memchr(classes[y], LEFT_OUT, classes.width));
    i64 total = 0, squares = 0;
    // Beyond the frame the nearest pixel stands in, which changes neither test nor range.
    for_each_run(runs, classes, top, steepest.height, [&](i64 y, i64 left, i64 right, int piece) {
        const u8 *kinds[] = {classes.clamped(y - 1), classes[y], classes.clamped(y + 1)};
        const u16 *depths[] = {depth.clamped(y - 1), depth[y], depth.clamped(y + 1)};
        int most = steepest.item(piece);
        for (i64 x = left; x < right; ++x) {
            const i64 before = max(x - 1, i64(0)), after = min(x + 1, classes.width - 1);
            if ((kinds[0][x] != background) & (kinds[2][x] != background) &
                (kinds[1][before] != background) & (kinds[1][after] != background))
                continue;
            const int own = depths[1][x];
            int low = own, high = own;
#pragma GCC unroll 3
            for (int row = 0; row < 3; ++row) {
                auto widen = [&](i64 column) {
                    const int other = depths[row][column];
                    const int value = has_gaps && kinds[row][column] == LEFT_OUT ? own : other;
                    low = min(low, value), high = max(high, value);
                };
                widen(before), widen(x), widen(after);
            }
            const i64 slope = high - low;
            total += slope, squares += slope * slope, most = max(most, int(slope));
        }
        steepest.item(piece) = most;
    });
    sums.item(0) += total, sums.item(1) += squares;
}

EXPORT(measure_outlines, measure_outlines);
