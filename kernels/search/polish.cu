// The local search that follows an optimiser, for three classes or more. A block for each slot.
//
// Each round offers every pair some choices, itself among them, and takes the best chain through
// them by a small dynamic programme. So all pairs move at once, along the ridges that couple them.
#include "chain.cuh"
#include "occupied.cuh"

constexpr int CHOICES = 128;
constexpr int PARTS = 4;  // Threads that share an inner choice.
constexpr int THREADS = CHOICES * PARTS;
constexpr int CHAIN_ROUNDS = 16;
constexpr int SIDE = 11;
static_assert(THREADS >= (MAX_CLASSES - 1) * WARP, "each pair is tightened by its own warp");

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
    u16 pairs[MAX_CLASSES - 1][CHOICES];
    double above[MAX_CLASSES - 1][CHOICES];
    Moments moments[2][CHOICES];  // Of the layer being filled, and of the one above it.
};

// Fills `above` from the top pair down, and ends on a barrier.
template <Criterion criterion>
__device__ inline void fill(Layers &layers, const Scorer &scorer, int pairs) {
    const int inner = threadIdx.x / PARTS, part = threadIdx.x % PARTS;
    for (int j = pairs - 1; j >= 0; --j) {
        const int pair = layers.pairs[j][inner];
        const Moments moments = scorer.moments(pair);
        double best = -INFINITY;
        if (j == pairs - 1) {
            best = scorer.term(scorer.whole() - moments);
        } else {
            for (int outer = part; outer < CHOICES; outer += PARTS) {
                const Moments band = layers.moments[~j & 1][outer] - moments;
                if (band.pixels > 0 && encloses(layers.pairs[j + 1][outer], pair))
                    best = fmax(best,
                                spread(criterion, band) / band.pixels + layers.above[j + 1][outer]);
            }
        }
        for (int distance = 1; distance < PARTS; distance *= 2)
            best = fmax(best, __shfl_xor_sync(ALL_LANES, best, distance));
        if (part == 0) layers.above[j][inner] = best, layers.moments[j & 1][inner] = moments;
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    polish(const Tables *all_tables, Found *all_found, int classes, Criterion criterion) {
    __shared__ Layers layers;
    __shared__ int corners[2][MAX_CLASSES + 1], chain[MAX_CLASSES];
    const Scorer scorer(all_tables[blockIdx.y], criterion);
    const Occupied &occupied = find_occupied(scorer.tables);
    if (occupied.count[0] < classes) return;

    // Warp j keeps pair j, which is tight and so lies on occupied levels.
    Found &found = all_found[blockIdx.y];
    const int pairs = classes - 1, warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    int kept = warp < pairs ? found.pairs[warp] : 0;
    if (threadIdx.x < 2) corners[lane][0] = 0, corners[lane][classes] = occupied.count[lane] - 1;

    auto choice = [&](int j, int i) {
        return Choice{scorer.moments(layers.pairs[j][i]), layers.above[j][i], layers.pairs[j][i]};
    };
    double score = INVALID;
    int rounds = 0;
    for (int idle = 0; rounds < CHAIN_ROUNDS && idle < MOVES; ++rounds) {
        if (warp < pairs && lane < 2)
            corners[lane][warp + 1] = occupied.rank(lane, lane ? kept % LEVELS : kept / LEVELS);
        __syncthreads();
        const Move move = Move(rounds % MOVES);
        for (int i = threadIdx.x; i < pairs * CHOICES; i += THREADS) {
            const int j = i / CHOICES, index = i % CHOICES;
            layers.pairs[j][index] =
                occupied.pair(offer(move, corners[0], classes, j + 1, 0, index),
                              offer(move, corners[1], classes, j + 1, 1, index));
        }
        __syncthreads();
        if (criterion == ROBUST) fill<ROBUST>(layers, scorer, pairs);
        if (criterion == TRACE) fill<TRACE>(layers, scorer, pairs);
        if (criterion == MEAN) fill<MEAN>(layers, scorer, pairs);
        score = trace_chain(scorer, pairs, CHOICES, choice, chain);
        __syncthreads();

        const int before = kept;
        if (warp < pairs) kept = tighten(scorer.tables, chain[warp]);
        idle = __syncthreads_count(kept != before) ? 0 : idle + 1;
    }

    if (warp < pairs && lane == 0) found.pairs[warp] = kept;
    if (threadIdx.x) return;
    found.score = score;
    found.evaluations += rounds * (2 * CHOICES + (classes - 2) * CHOICES * CHOICES) / classes;
}
