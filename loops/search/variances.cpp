// The searches for the variances, and the host's own form of the summed-area tables.
#define VARIANT ""
#include "search.h"

namespace {
#include "../../kernels/search/solution.cu"
}

KERNEL(sum_tables, (1), const Histogram *histograms, Tables *tables) {
    vectorised([counts = histograms[blockIdx.y].counts, sums = tables[blockIdx.y].quadrant] {
        static const Sums nothing[LEVELS]{};
        for (int g = 0; g < LEVELS; ++g) {
            const Sums *above = g ? sums[g - 1] : nothing;
            Sums row{};
            for (int m = 0; m < LEVELS; ++m) {
                if (const u64 count = counts[g * LEVELS + m]) row = row + Sums::of(count, g, m);
                sums[g][m] = above[m] + row;
            }
        }
    });
}
