// The searches on the host, for one kind of criterion. The file that includes this says which.
#include "../../kernels/optimisers/drivers.cuh"
#include "../spreading.h"

#define CLASSES MAX_CLASSES

namespace {
#include "../../kernels/search/exact.cu"
#include "../../kernels/search/objective.cuh"
#include "exact.h"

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
#include "../../kernels/search/runs.cu"

KERNEL(score_chains, (1), const Tables *tables, const int *chains, double *scores,
       Criterion criterion, int pairs, int count) {
    const Scorer scorer(*tables, criterion);
    for (int i = 0; i < count; ++i) scores[i] = score_chain(scorer, chains + i * pairs, pairs);
}
}  // namespace
