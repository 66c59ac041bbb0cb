// What the entropy criteria add to a search: their own tables, and the solution's score by those.
// One block for each slot.
//
// A table's `grey` and `mean` hold, for cross entropy, the sums of the levels counted from 1. For
// the others they are the high and low words of a fixed-point sum of each cell's weight. Sums of
// integers come out the same in any order, and a class's is exactly the difference of two.
#include "../pixels/histogram.cuh"
#include "score.cuh"
#include "solution.cuh"

// Of a cell that has pixels.
__device__ inline double weight_of(double count, Criterion criterion, double power) {
    return criterion == TSALLIS ? exponential(power * logarithm(count)) : count * logarithm(count);
}

KERNEL(weigh, (LEVELS), const Histogram *histograms, Tables *all_tables, double power,
       Criterion criterion) {
    const u64 *counts = histograms[blockIdx.y].counts;
    Tables &tables = all_tables[blockIdx.y];
    auto weight = [&](i64 count) { return weight_of(count, criterion, power); };

    // The finest unit that keeps the sum of all high words within a double's 53 bits.
    i64 most = 2, rough_sum = 0;
    for (int i = threadIdx.x; i < LEVELS * LEVELS; i += blockDim.x)
        most = max(most, i64(counts[i]));
    most = fold_block(most, most, [](i64 one, i64 other) { return max(one, other); });
    const double rough_unit = two_to(exponent_above(weight(most)) - 30);
    for (int i = threadIdx.x; i < LEVELS * LEVELS; i += blockDim.x)
        if (counts[i]) rough_sum += i64(weight(counts[i]) / rough_unit) + 1;
    rough_sum = fold_block(rough_sum, 0ll, [](i64 one, i64 other) { return one + other; }) + 1;
    const double unit = two_to(exponent_above(rough_sum * rough_unit) - 53);
    if (threadIdx.x == 0) tables.unit = unit, tables.power = power;

    each_thread<LEVELS>([&](int g) {
        Sums row{};
        for (int m = 0; m < LEVELS; ++m) {
            if (const i64 count = counts[g * LEVELS + m]; count && criterion == CROSS_ENTROPY) {
                row = row + Sums{count, count * (g + 1), count * (m + 1), 0};
            } else if (count) {
                const double units = weight(count) / unit;
                const i64 high = i64(units), low = i64((units - high) * LOW_WORD + 0.5);
                row = row + Sums{count, high, high || low ? low : 1, 0};  // No cell may vanish.
            }
            tables.quadrant[g][m] = row;
        }
    });
    __syncthreads();
    for (int g = 1; g < LEVELS; ++g)
        each_thread<LEVELS>([&](int m) {
            tables.quadrant[g][m] = tables.quadrant[g][m] + tables.quadrant[g - 1][m];
        });
}

// As `add_terms` in solution.cu, after which it runs.
KERNEL(rescore, (WARP), const Tables *tables, Solution *solutions, Solution *host_solutions,
       int classes, Criterion criterion) {
    if (threadIdx.x) return;
    const Scorer scorer(tables[blockIdx.y], criterion);
    const Cut *cuts = solutions[blockIdx.y].cuts;
    double score = 0;
    Moments upper = scorer.whole();
    for (int j = classes - 2; j >= -1; --j) {
        const bool is_empty = j < 0 || cuts[j].s < 0;
        const Moments lower = is_empty ? Moments{} : scorer.moments(cuts[j].s * LEVELS + cuts[j].t);
        if (upper.pixels > lower.pixels) score += scorer.term(upper - lower);
        upper = lower;
    }
    solutions[blockIdx.y].score = host_solutions[blockIdx.y].score = score;
}
