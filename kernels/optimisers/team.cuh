// The threads that share an individual, and how they go over its genes.
#pragma once
#include "../block.cuh"

constexpr int MOST_DIMENSIONS = 1000;

// `Lanes` is 1 (up to 32 dimensions on the card) or WARP. With one lane, point[d] is gene d. With a
// warp, point[k] is gene k * WARP + lane.
//
// The host is told the dimensions at run time, and so is the card with -DANY_DIMENSIONS, which
// compiles sooner and runs more slowly. `Dimensions` is then their limit, and there is one lane.
template <class Gene, int Dimensions, int Lanes> struct Team {
    using Real = Gene;  // double or float
    static constexpr int LANES = Lanes, GENES = (Dimensions + LANES - 1) / LANES;  // In each lane.
    using Point = Real[GENES];

    __device__ static int lane() { return threadIdx.x % LANES; }
    __device__ static int gene(int k) { return k * LANES + lane(); }
    __device__ int per_lane() const { return (dimensions + LANES - 1) / LANES; }

    template <class T, class Combine> __device__ static T fold(T value, Combine combine) {
        return LANES == 1 ? value : warp_reduce(value, combine);
    }
    __device__ static Real sum(Real value) {
        return fold(value, [](Real one, Real other) { return one + other; });
    }
    template <class T> __device__ static T from_first_lane(T value) {
        return LANES == 1 ? value : __shfl_sync(ALL_LANES, value, 0);
    }
    __device__ static void sync() {
        if (LANES > 1) __syncwarp();
    }

    // Both devices have these, the card unrolled so that points stay in registers:
    //   each_gene(visit)        calls visit(k) for each of this lane's genes
    //   each_gene(load, visit)  calls visit(k, load(k)), but may load before earlier visits
    //   total(term, count)      the sum of term(k) over the team's first `count` genes
    //   Flags                   a bool for each of this lane's genes
#if defined(ON_HOST) || defined(ANY_DIMENSIONS)
    static_assert(LANES == 1);
    int dimensions;

    template <class Visit> __device__ void each_gene(Visit visit) const {
        for (int k = 0, end = dimensions; k < end; ++k) visit(k);
    }

    template <class Load, class Visit> __device__ void each_gene(Load load, Visit visit) const {
        each_gene([&](int k) { visit(k, load(k)); });
    }

    template <class Term> __device__ static Real total(Term term, int count) {
        Point terms;
        for (int k = 0; k < count; ++k) terms[k] = term(k);
        return pairwise_sum(terms, count);
    }

    // In NumPy's order, so a built-in function has the bits of the same one written in NumPy.
    __device__ static Real pairwise_sum(const Real *terms, int count) {
        if (const int half = count / 16 * 8; count > 128)
            return pairwise_sum(terms, half) + pairwise_sum(terms + half, count - half);
        Real parts[8] = {};
        for (; count >= 8; count -= 8, terms += 8)
            for (int j = 0; j < 8; ++j) parts[j] += terms[j];
        Real sum = ((parts[0] + parts[1]) + (parts[2] + parts[3])) +
                   ((parts[4] + parts[5]) + (parts[6] + parts[7]));
        for (int j = 0; j < count; ++j) sum += terms[j];
        return sum;
    }

    struct Flags {
        int flags[GENES];
        __device__ void set(int k, bool value) { flags[k] = value; }
        __device__ bool operator[](int k) const { return flags[k]; }
    };
#else
    static_assert(GENES <= 32 && (LANES == 1 || LANES == WARP));
    static constexpr int dimensions = Dimensions;

    __device__ static bool holds(int k) {
        return (k + 1) * LANES <= Dimensions || (k < GENES && gene(k) < Dimensions);
    }

    template <class Visit> __device__ static void each_gene(Visit visit) {
#pragma unroll
        for (int k = 0; k < GENES; ++k)
            if (holds(k)) visit(k);
    }

    // The compiler moves no load ahead of a store, so several genes are loaded at a time.
    template <class Load, class Visit> __device__ static void each_gene(Load load, Visit visit) {
        constexpr int AT_ONCE = 4;
#pragma unroll
        for (int first = 0; first < GENES; first += AT_ONCE) {
            decltype(load(0)) loaded[AT_ONCE];
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j)
                if (holds(first + j)) loaded[j] = load(first + j);
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j)
                if (holds(first + j)) visit(first + j, loaded[j]);
        }
    }

    template <class Term> __device__ static Real total(Term term, int count) {
        Real own = 0;
        each_gene([&](int k) {
            if (count == Dimensions || gene(k) < count) own += term(k);
        });
        return sum(own);
    }

    struct Flags {
        u32 bits = 0;
        __device__ void set(int k, bool value) { bits |= u32(value) << k; }
        __device__ bool operator[](int k) const { return bits >> k & 1; }
    };
#endif
};
