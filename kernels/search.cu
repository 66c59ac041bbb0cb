// The searches. Each block leaves one candidate; blockIdx.y is the slot.
#include "objective.cuh"
#include "pso.cuh"

constexpr int PATCH = 16;
constexpr int POLISH_PAIRS = 2 * LEVELS + PATCH * PATCH;
constexpr int POLISH_ROUNDS = 8;

// The peak is a long, nearly flat ridge, so scan the best pair's row, its column and the patch
// around it, until it stays put.
__device__ inline Candidate polish(const Scorer &score, Candidate best, i64 &evaluations) {
    int rounds = 0;
    for (int before = -1; rounds < POLISH_ROUNDS && best.pair != before; ++rounds) {
        before = best.pair;
        const int s = before / LEVELS, t = before % LEVELS;
        for (int i = threadIdx.x; i < LEVELS; i += blockDim.x) {
            const int near_s = (s + i / PATCH - PATCH / 2) & 255,
                      near_t = (t + i % PATCH - PATCH / 2) & 255;
            best = better(better(best, score(near_s * LEVELS + near_t)),
                          better(score(s * LEVELS + i), score(i * LEVELS + t)));
        }
        best = block_best(best);
    }
    evaluations += rounds * POLISH_PAIRS;
    return best;
}

// Launch with one block for each slot, and the particles rounded up to whole warps.
extern "C" __global__ void __launch_bounds__(MAX_PARTICLES)
    pso(const Tables *all_tables, Found *found, Swarm swarm, Criterion criterion) {
    const Tables &tables = all_tables[blockIdx.y];
    const ThresholdObjective objective{{tables, criterion}, find_occupied(tables)};
    double point[ThresholdObjective::DIMENSIONS];
    const double score = fly(objective, swarm, point);
    i64 evaluations = swarm.particles * (swarm.steps + 1);
    const Candidate best =
        polish(objective.score_pair, block_best({score, objective.decode(point)}), evaluations);
    if (threadIdx.x == 0) found[blockIdx.y] = {best.score, evaluations, {best.pair}};
}
