// How the card fills a Programme. The host's way is in loops/search/exact.h.
#pragma once
#include "programme.cuh"

constexpr int GROUP = 256;  // A block takes this many inner states against as many outer ones.
constexpr int THREADS = 128, PER_THREAD = GROUP / THREADS;

// This and the next take a block for each s, and a thread for each t.
KERNEL(count_states, (LEVELS), const Tables *tables, Programme *programmes) {
    const int count = __syncthreads_count(is_state(tables[blockIdx.y], blockIdx.x, threadIdx.x));
    if (threadIdx.x == 0) programmes[blockIdx.y].states_with_s[blockIdx.x] = count;
}

KERNEL(list_states, (LEVELS), const Tables *tables, Programme *programmes, int pairs,
       Criterion criterion) {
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
    if (wanted) programme.enter(index, {tables[blockIdx.y], criterion}, s * LEVELS + t, pairs);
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
template <Criterion criterion>
__device__ inline void add_layer(const Tables &tables, Programme &programme, int layer) {
    const int count = programme.count, groups = (count + GROUP - 1) / GROUP;
    double *sums = programme.above[layer];
    [[maybe_unused]] const Scorer scorer(tables, criterion);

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
#ifdef ENTROPY
#pragma unroll
            for (int k = 0; k < PER_THREAD; ++k) {
                const Moments band = outer.moments - records[k].moments;
                if (band.pixels > 0 && ((places[i] - records[k].place) & NO_BORROW) == NO_BORROW)
                    records[k].set(
                        fmax(records[k].best, scorer.term(criterion, band) + outer.above));
            }
#else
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
#endif
        }

        // Sums are never negative, so their bits are in order, and above those of -infinity.
#pragma unroll
        for (int k = 0; k < PER_THREAD; ++k)
            if (records[k].best > known[k])
                atomicMax(reinterpret_cast<i64 *>(sums + inner_index(k)),
                          __double_as_longlong(records[k].best));
    }
}

KERNEL(add_class, (THREADS, 6), const Tables *tables, Programme *programmes, int layer,
       Criterion criterion) {
    Programme &programme = programmes[blockIdx.y];
    with_criterion(criterion, [&](auto known) {
        add_layer<decltype(known)::VALUE>(tables[blockIdx.y], programme, layer);
    });
}
