// The runs of `gpuseg compare`, a block for each: blockIdx.x adds to the seed, and blockIdx.y is
// the slot. The card compiles it once for each optimiser, with -DANY_DIMENSIONS.
#include "../optimisers/drivers.cuh"
#include "objective.cuh"

using Genes = Team<double, ON_CARD ? 2 * (MAX_CLASSES - 1) : MOST_DIMENSIONS, 1>;

// The levels that an image's genes range over, for g and for m.
struct Bounds {
    int lowest[2], highest[2];
};

// The problem as papers set it: every start is random, and a gene is rounded to a level.
struct PlainObjective : Genes {
    Scorer scorer;
    Bounds bounds;
    int pairs;  // With as many genes, and not twice as many, each t is its s.

    __device__ int starts() const { return 0; }
    __device__ double start(int, int) const { return 0; }

    __device__ void decode_axis(int axis, const double *genes, int *levels) const {
        const int lowest = bounds.lowest[axis], span = bounds.highest[axis] - lowest;
        for (int j = 0; j < pairs; ++j)
            insert_after(levels, j, lowest + int(genes[j] * span + 0.5));
    }

    __device__ void decode(const double *point, int *chain) const {
        int means[MAX_CLASSES - 1];
        const bool has_means = dimensions > pairs;
        decode_axis(0, point, chain);
        if (has_means) decode_axis(1, point + pairs, means);
        for (int j = 0; j < pairs; ++j)
            chain[j] = chain[j] * LEVELS + (has_means ? means[j] : chain[j]);
    }

    __device__ double operator()(const double *point) const {
        int chain[MAX_CLASSES - 1];
        decode(point, chain);
        return score_chain(scorer, chain, pairs);
    }
};

// Arrays over the slots, and within each over the runs.
struct RunMemory {
    u8 *populations;
    i64 population_bytes;
    double *traces;  // The best score up to each generation.
    int *chains;     // The best pairs.
};

KERNEL(run_plainly, (LEVELS, 1), const Tables *tables, const Bounds *bounds, RunMemory memory,
       Plan plan, Criterion criterion, int pairs, int dimensions, int first, int last) {
    const i64 run = i64(blockIdx.y) * gridDim.x + blockIdx.x;
    const PlainObjective objective{
        {dimensions}, Scorer(tables[blockIdx.y], criterion), bounds[blockIdx.y], pairs};
    plan.seed += blockIdx.x;
    const auto population =
        run_in_block(objective, plan, 0, memory.populations + run * memory.population_bytes,
                     memory.traces + run * (plan.generations + 1), first, last);
    if (last < plan.generations) return;
    rank(population);
    if (threadIdx.x) return;
    Genes::Point point;
    population.load(population.leader(), point);
    objective.decode(point, memory.chains + run * pairs);
}
