// The search's kernels on the host, and its own form of the summed-area tables.
#define CLASSES MAX_CLASSES
#define VARIANT
#include "../../kernels/search/exact.cu"
#include "../../kernels/search/objective.cuh"

#include "../spreading.h"

// The loops over pairs vanish where there is only one.
template <class T>
void evaluate_all(const ThresholdObjective<T> &given, const double *points, int count,
                  double *fitness) {
    auto with = [&](int dimensions) {
        ThresholdObjective<T> objective = given;
        objective.dimensions = dimensions;
        for (int i = 0; i < count; ++i) fitness[i] = objective(points + i64(i) * dimensions);
    };
    vectorised([&] { given.dimensions == 2 ? with(2) : with(given.dimensions); });
}

#include "../../kernels/search/heuristic.cu"
#include "../../kernels/search/polish.cu"
#include "../../kernels/search/solution.cu"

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

KERNEL(score_chains, (1), const Tables *tables, const int *chains, double *scores,
       Criterion criterion, int pairs, int count) {
    const ThresholdObjective<Chains> objective({2 * pairs}, {*tables, criterion},
                                               find_occupied(*tables));
    for (int i = 0; i < count; ++i) scores[i] = objective.score(chains + i * pairs);
}
