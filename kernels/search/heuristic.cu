// An optimiser's run over thresholds, a block for each slot. The card compiles it once for
// each optimiser (see trials.cuh) and each -DCLASSES=2..16. All larger numbers share one more,
// with -DANY_DIMENSIONS.
#include "../optimisers/drivers.cuh"
#include "objective.cuh"

using Chains = Team<double, ON_CARD ? 2 * (CLASSES - 1) : MOST_DIMENSIONS, 1>;

constexpr int PATCH = 16;
constexpr int PAIR_ROUNDS = 8;

// Memory outside the block, each part as an array over the slots.
struct Scratch {
    u8 *populations;  // Null if they fit in shared memory.
    i64 population_bytes;
    double *scores;  // Null, or each generation's best score,
    int *chains;     // and the last population's pairs.
};

// For two classes the peak is a long, nearly flat ridge. So scan the best pair's row, its column
// and the patch around it, until it stays put. More classes are left to polish.cu.
__device__ inline Candidate polish_pair(const Scorer &score, Candidate best, i64 &evaluations) {
    for (int before = -1, round = 0; round < PAIR_ROUNDS && best.number != before; ++round) {
        before = best.number;
        const int s = before / LEVELS, t = before % LEVELS;
        each_thread<LEVELS>([&](int i) {
            const int near_s = (s + i / PATCH - PATCH / 2) & 255;
            const int near_t = (t + i % PATCH - PATCH / 2) & 255;
            const int pairs[] = {near_s * LEVELS + near_t, s * LEVELS + i, i * LEVELS + t};
            const Moments low[] = {score.moments(pairs[0]), score.moments(pairs[1]),
                                   score.moments(pairs[2])};
#pragma unroll
            for (int k = 0; k < 3; ++k) best = better(best, {score.two_classes(low[k]), pairs[k]});
        });
        best = block_best(best);
        evaluations += 2 * LEVELS + PATCH * PATCH;
    }
    return best;
}

KERNEL(search, (LEVELS, 1), const Tables *all_tables, Found *all_found, Scratch scratch, Plan plan,
       Criterion criterion, int polish, [[maybe_unused]] int classes, int first, int last) {
#if defined(ON_HOST) || defined(ANY_DIMENSIONS)
    const Chains team{2 * (classes - 1)};
#else
    const Chains team{};
#endif
#ifdef ON_HOST
    void *memory = nullptr;
#else
    extern __shared__ uint4 shared[];
    void *memory = shared;
#endif
    __shared__ int best[MAX_CLASSES - 1];
    const i64 slot = blockIdx.y;
    const int pairs = team.dimensions / 2;
    const Scorer scorer(all_tables[slot], criterion);
    const Occupied &occupied = find_occupied(scorer.tables);
    if (occupied.count[0] <= max(pairs, 2)) return;

    const ThresholdObjective<Chains> objective(team, scorer, occupied);
    if (scratch.populations) memory = scratch.populations + slot * scratch.population_bytes;
    double *scores = scratch.scores ? scratch.scores + slot * (plan.generations + 1) : nullptr;
    const auto population = run_in_block(objective, plan, 0, memory, scores, first, last);
    if (last < plan.generations) return;
    rank(population);

    for (int i = threadIdx.x; i < plan.population; i += blockDim.x) {
        const bool leads = i == population.leader();
        if (!leads && !scores) continue;
        Chains::Point point;
        int chain[MAX_CLASSES - 1];
        population.load(i, point);
        objective.decode(point, chain);
#pragma unroll
        for (int j = 0; j < pairs; ++j) {
            if (leads) best[j] = chain[j];
            if (scores) scratch.chains[(slot * plan.population + i) * pairs + j] = chain[j];
        }
    }
    __syncthreads();

    Found &found = all_found[slot];
    const double score = population.fitness(population.leader());
    i64 evaluations = plan.population + i64(plan.generations) * plan.breeders;
    if (pairs == 1 && polish) {
        const Candidate polished = polish_pair(scorer, {score, best[0]}, evaluations);
        if (threadIdx.x) return;
        found.score = polished.score, found.pairs[0] = polished.number;
        found.evaluations = evaluations;
        return;
    }
    for (int j = threadIdx.x / ABREAST; j < pairs; j += blockDim.x / ABREAST)
        found.pairs[j] = tighten(scorer.tables, best[j]);
    if (threadIdx.x == 0) found.score = score, found.evaluations = evaluations;
}
