// The local search that follows an optimiser, for three classes or more. A block for each slot.
//
// Each round offers every pair some choices, itself among them, and takes the best chain through
// them by a small dynamic programme. So all pairs move at once, along the ridges that couple them.
#include "chain.cuh"
#include "occupied.cuh"

#ifndef CLASSES  // The most that it has room for. Shared memory is taken from the cache.
#define CLASSES 16
#endif

constexpr int CHOICES = 128;
constexpr int PARTS = ON_CARD ? 4 : 1;  // Threads that share an inner choice.
constexpr int THREADS = CHOICES * PARTS;
constexpr int CHAIN_ROUNDS = 16;
constexpr int SIDE = 11;

enum Move : int { ALONG_CHAIN, BETWEEN_NEIGHBOURS, FAR_PATCH, NEAR_PATCH, MOVES };

// One axis of choice `index` for the pair at corners[own]. `corners` is the chain with both ends of
// the axis, as ranks among the occupied levels.
__device__ inline int offer(Move move, const int *corners, int classes, int own, int axis,
                            int index) {
    if (move == ALONG_CHAIN) {  // On the line through all pairs, so one can pass to another class.
        const int per_class = CHOICES / classes, below = index / per_class;
        if (below >= classes) return corners[own];
        return corners[below] +
               (corners[below + 1] - corners[below]) * (index % per_class) / per_class;
    }
    if (index >= SIDE * SIDE) return corners[own];
    const int step = axis ? index % SIDE : index / SIDE, offset = step - SIDE / 2;
    if (move == BETWEEN_NEIGHBOURS)
        return corners[own - 1] + (corners[own + 1] - corners[own - 1]) * step / (SIDE - 1);
    if (move == NEAR_PATCH) return corners[own] + offset;
    const int distance = 0x201009050200ull >> 8 * abs(offset) & 255;  // 0, 2, 5, 9, 16, 32
    return corners[own] + (offset < 0 ? -distance : distance);
}

struct Layers {
    u16 pairs[CLASSES - 1][CHOICES];
    double above[CLASSES - 1][CHOICES];
    Moments moments[2][CHOICES];  // Of the layer being filled, and of the one above it.
};

// Fills `above` from the top pair down, and ends on a barrier.
template <Criterion criterion>
__device__ inline void fill(Layers &layers, const Scorer &scorer, int pairs) {
    for (int j = pairs - 1; j >= 0; --j) {
        each_thread<THREADS>([&](int thread) {
            const int inner = thread / PARTS, part = thread % PARTS;
            const int pair = layers.pairs[j][inner];
            const Moments moments = scorer.moments(pair);
            double best = -INFINITY;
            if (j == pairs - 1) {
                best = scorer.term(scorer.whole() - moments);
            } else {
                for (int outer = part; outer < CHOICES; outer += PARTS) {
                    const Moments band = layers.moments[~j & 1][outer] - moments;
                    if (band.pixels > 0 && encloses(layers.pairs[j + 1][outer], pair))
                        best = max(best, scorer.term(criterion, band) + layers.above[j + 1][outer]);
                }
            }
            for (int distance = 1; distance < PARTS; distance *= 2)
                best = max(best, __shfl_xor_sync(ALL_LANES, best, distance));
            if (part == 0) layers.above[j][inner] = best, layers.moments[j & 1][inner] = moments;
        });
        __syncthreads();
    }
}

KERNEL(polish, (THREADS, 1), const Tables *all_tables, Found *all_found, int classes,
       Criterion criterion) {
    __shared__ Layers layers;
    __shared__ int corners[2][MAX_CLASSES + 1], chain[MAX_CLASSES], kept[MAX_CLASSES];
    const Scorer scorer(all_tables[blockIdx.y], criterion);
    const Occupied &occupied = find_occupied(scorer.tables);
    if (occupied.count[0] < classes) return;

    Found &found = all_found[blockIdx.y];
    const int pairs = classes - 1;
    for (int axis = threadIdx.x; axis < 2; axis += blockDim.x)
        corners[axis][0] = 0, corners[axis][classes] = occupied.count[axis] - 1;
    // Pairs that are kept are tight, and so lie on occupied levels.
    auto keep = [&](int j, int pair) {
        kept[j] = pair;
        corners[0][j + 1] = occupied.ranks[0][pair / LEVELS];
        corners[1][j + 1] = occupied.ranks[1][pair % LEVELS];
    };
    for (int j = threadIdx.x; j < pairs; j += blockDim.x) keep(j, found.pairs[j]);
    __syncthreads();

    auto choice = [&](int j, int i) {
        return Choice{scorer.moments(layers.pairs[j][i]), layers.above[j][i], layers.pairs[j][i]};
    };
    double score = INVALID;
    int rounds = 0;
    for (int idle = 0; rounds < CHAIN_ROUNDS && idle < MOVES; ++rounds) {
        const Move move = Move(rounds % MOVES);
        for (int i = threadIdx.x; i < pairs * CHOICES; i += blockDim.x) {
            const int j = i / CHOICES, index = i % CHOICES;
            layers.pairs[j][index] =
                occupied.pair(offer(move, corners[0], classes, j + 1, 0, index),
                              offer(move, corners[1], classes, j + 1, 1, index));
        }
        __syncthreads();
        with_criterion(criterion,
                       [&](auto known) { fill<decltype(known)::VALUE>(layers, scorer, pairs); });
        score = trace_chain(scorer, pairs, CHOICES, choice, chain);
        __syncthreads();

        bool moved = false;
        for (int j = threadIdx.x / ABREAST; j < pairs; j += blockDim.x / ABREAST) {
            const int pair = tighten(scorer.tables, chain[j]);
            if (threadIdx.x % ABREAST == 0 && pair != kept[j]) keep(j, pair), moved = true;
        }
        idle = __syncthreads_count(moved) ? 0 : idle + 1;
    }

    for (int j = threadIdx.x; j < pairs; j += blockDim.x) found.pairs[j] = kept[j];
    if (threadIdx.x) return;
    found.score = score;
    found.evaluations += rounds * (2 * CHOICES + (classes - 2) * CHOICES * CHOICES) / classes;
}
