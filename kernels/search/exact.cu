// The exact search: a scan for two classes, and a dynamic programme for more. blockIdx.y is the
// slot.
#include "chain.cuh"
#include "programme.cuh"
#ifndef ON_HOST
#include "layers.cuh"
#endif

KERNEL(LEVELS)
scan(const Tables *all_tables, Found *all_found, Criterion criterion) {
    const Scorer score(all_tables[blockIdx.y], criterion);
    Candidate best{INVALID, 0};
    for (int s = blockIdx.x; s < LEVELS; s += gridDim.x)
        each_thread<LEVELS>([&](int t) {
            const int pair = s * LEVELS + t;
            best = better(best, {score.two_classes(score.moments(pair)), pair});
        });
    best = block_best(best);
    if (threadIdx.x) return;
    Found &found = all_found[blockIdx.y * gridDim.x + blockIdx.x];
    found.score = best.score;
    found.evaluations = CELLS;
    found.pairs[0] = best.pair;
}

// One block for each slot.
KERNEL(1024)
read_chain(const Tables *tables, const Programme *programmes, Found *all_found, int pairs,
           Criterion criterion) {
    const Programme &programme = programmes[blockIdx.y];
    Found &found = all_found[blockIdx.y];
    const i64 count = programme.count;
    auto choice = [&](int j, int i) {
        const State state = programme.states[i];
        return Choice{state.moments, programme.above[pairs - 1 - j][i], state.pair};
    };
    const double score =
        trace_chain({tables[blockIdx.y], criterion}, pairs, count, choice, found.pairs);
    if (threadIdx.x) return;
    found.score = score;
    found.evaluations = (2 * count + (pairs - 1) * count * (count - 1) / 2) / (pairs + 1);
}
