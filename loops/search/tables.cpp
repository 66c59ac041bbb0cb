// Summed-area tables of a histogram.
#include "../binding.h"

static void sum_quadrants(View<const i64> histogram, View<i64> sums) {
    require(histogram.height == LEVELS && histogram.width == LEVELS);
    require(sums.height == 3 && sums.width == LEVELS && sums.samples == LEVELS);
    for (int g = 0; g < LEVELS; ++g) {
        i64 pixels = 0, means = 0;
        for (int m = 0; m < LEVELS; ++m) {
            pixels += histogram[g][m], means += histogram[g][m] * m;
            const i64 row[] = {pixels, pixels * g, means};
            for (int kind = 0; kind < 3; ++kind) {
                i64 *sum = sums[kind] + g * LEVELS + m;
                *sum = row[kind] + (g ? sum[-LEVELS] : 0);
            }
        }
    }
}

EXPORT(sum_quadrants, sum_quadrants);
