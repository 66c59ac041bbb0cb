// The exact search: a scan for two classes, and for more the dynamic programme that
// gpuseg/cpu/search/exact.py explains. blockIdx.y is the slot.
#include "chain.cuh"

constexpr int CELLS = LEVELS * LEVELS;
constexpr int GROUP = 256;  // A block takes this many inner states against as many outer ones.
constexpr int THREADS = 128, PER_THREAD = GROUP / THREADS;
constexpr int TRACE_THREADS = 1024;

// A pair that is the smallest to enclose its pixels. No other can win a tie, and in a photograph
// most are not.
struct alignas(32) State {
    Moments moments;
    int pair;
};

struct Programme {
    State states[CELLS];  // In the order of their pairs.
    // [c][i]: the most that c + 1 classes above state i can add, or -infinity if none fit.
    double above[MAX_CLASSES - 1][CELLS];
    int states_with_s[LEVELS];
    int count;
};

extern "C" __global__ void __launch_bounds__(LEVELS)
    scan(const Tables *all_tables, Found *all_found, Criterion criterion) {
    const Scorer score(all_tables[blockIdx.y], criterion);
    Candidate best{INVALID, 0};
    for (int pair = blockIdx.x * LEVELS + threadIdx.x; pair < CELLS; pair += gridDim.x * LEVELS)
        best = better(best, {score.two_classes(score.moments(pair)), pair});
    best = block_best(best);
    if (threadIdx.x) return;
    Found &found = all_found[blockIdx.y * gridDim.x + blockIdx.x];
    found.score = best.score;
    found.evaluations = CELLS;
    found.pairs[0] = best.pair;
}

__device__ inline bool is_state(const Tables &tables, int s, int t) {
    return tables.pixels(s, t) > max(tables.pixels(s - 1, t), tables.pixels(s, t - 1));
}

// This and the next take a block for each s, and a thread for each t.
extern "C" __global__ void __launch_bounds__(LEVELS)
    count_states(const Tables *tables, Programme *programmes) {
    const int count = __syncthreads_count(is_state(tables[blockIdx.y], blockIdx.x, threadIdx.x));
    if (threadIdx.x == 0) programmes[blockIdx.y].states_with_s[blockIdx.x] = count;
}

extern "C" __global__ void __launch_bounds__(LEVELS)
    list_states(const Tables *tables, Programme *programmes, int pairs, Criterion criterion) {
    __shared__ int in_earlier_rows[LEVELS / WARP], in_warp[LEVELS / WARP];
    Programme &programme = programmes[blockIdx.y];
    const int s = blockIdx.x, t = threadIdx.x, warp = t / WARP;
    const bool wanted = is_state(tables[blockIdx.y], s, t);
    const u32 lanes = __ballot_sync(ALL_LANES, wanted);
    in_earlier_rows[warp] = warp_reduce(t < s ? programme.states_with_s[t] : 0,
                                        [](int one, int other) { return one + other; });
    in_warp[warp] = __popc(lanes);
    __syncthreads();
    int index = __popc(lanes & ((1u << t % WARP) - 1));
    for (int i = 0; i < LEVELS / WARP; ++i)
        index += in_earlier_rows[i] + (i < warp ? in_warp[i] : 0);
    if (s * LEVELS + t == CELLS - 1) programme.count = index + wanted;
    if (!wanted) return;

    const Scorer scorer(tables[blockIdx.y], criterion);
    const Moments moments = scorer.moments(s * LEVELS + t);
    programme.states[index] = {moments, s * LEVELS + t};
    programme.above[0][index] = scorer.term(scorer.whole() - moments);
    for (int layer = 1; layer < pairs; ++layer) programme.above[layer][index] = -INFINITY;
}

// With s and t in separate halves of a word, one subtraction compares both.
constexpr u32 NO_BORROW = 0x01000100u;
__device__ inline u32 halves(int pair) { return __byte_perm(pair, 0, 0x4140); }

struct alignas(16) Outer {
    Moments moments;
    double above;
};

__shared__ Outer outers[GROUP];
__shared__ u32 places[GROUP];

// An inner state's best sum so far.
struct Record {
    Moments moments;
    u32 place;
    double best, bar;

    __device__ void set(double sum) {
        best = sum;
        bar = sum * (1 - 0x1p-48);  // Lower by more than any rounding in the test against it.
    }
};

// Each group of inner states meets the states from its own first one on, in slices. A slice takes
// every n-th of them, so the first slices already find nearly the best sums, and from then on
// hardly a band needs its division.
template <Criterion criterion> __device__ inline void add_layer(Programme &programme, int layer) {
    const int count = programme.count, groups = (count + GROUP - 1) / GROUP;
    double *sums = programme.above[layer];

    // Group g has groups - g slices. The blocks share that triangle evenly, slice by slice.
    for (int slice = 0, group = blockIdx.x;; group += gridDim.x) {
        for (; slice < groups && group >= groups - slice; ++slice) group -= groups - slice;
        if (slice == groups) return;

        Record records[PER_THREAD];
        double known[PER_THREAD];
        auto inner_index = [&](int k) { return group * GROUP + k * THREADS + int(threadIdx.x); };
        __syncthreads();
#pragma unroll
        for (int k = 0; k < PER_THREAD; ++k) {
            // Beyond the list the last state repeats: it holds every pixel, so it adds nothing.
            const int own = k * THREADS + threadIdx.x, inner = min(inner_index(k), count - 1);
            const int outer = min(group * GROUP + slice + own * (groups - group), count - 1);
            outers[own] = {programme.states[outer].moments, programme.above[layer - 1][outer]};
            places[own] = halves(programme.states[outer].pair) | NO_BORROW;
            records[k].moments = programme.states[inner].moments;
            records[k].place = halves(programme.states[inner].pair);
            // Other blocks raise this meanwhile. Whichever sum is read, some chain reaches it.
            records[k].set(known[k] = *const_cast<volatile double *>(sums + inner));
        }
        __syncthreads();

#pragma unroll 4
        for (int i = 0; i < GROUP; ++i) {
            const Outer outer = outers[i];
            double pixels[PER_THREAD], spreads[PER_THREAD];
            bool promising[PER_THREAD], any = false;
#pragma unroll
            for (int k = 0; k < PER_THREAD; ++k) {
                const Moments band = outer.moments - records[k].moments;
                pixels[k] = band.pixels;
                spreads[k] = spread(criterion, band);
                // spread / pixels + above > bar. An empty band gives 0 or NaN, and fails.
                promising[k] = (fma(outer.above - records[k].bar, pixels[k], spreads[k]) > 0) &
                               (((places[i] - records[k].place) & NO_BORROW) == NO_BORROW);
                any |= promising[k];
            }
            if (!any) continue;
#pragma unroll
            for (int k = 0; k < PER_THREAD; ++k)
                if (promising[k])
                    records[k].set(fmax(records[k].best, spreads[k] / pixels[k] + outer.above));
        }

        // Sums are never negative, so their bits are in order, and above those of -infinity.
#pragma unroll
        for (int k = 0; k < PER_THREAD; ++k)
            if (records[k].best > known[k])
                atomicMax(reinterpret_cast<i64 *>(sums + inner_index(k)),
                          __double_as_longlong(records[k].best));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 6)
    add_class(Programme *programmes, int layer, Criterion criterion) {
    Programme &programme = programmes[blockIdx.y];
    if (criterion == ROBUST) add_layer<ROBUST>(programme, layer);
    if (criterion == TRACE) add_layer<TRACE>(programme, layer);
    if (criterion == MEAN) add_layer<MEAN>(programme, layer);
}

// One block for each slot.
extern "C" __global__ void __launch_bounds__(TRACE_THREADS)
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
