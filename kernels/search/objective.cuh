// Chains of threshold pairs as an optimiser sees them: points of the unit cube.
//
// The first half of a point's genes are the s of its pairs, in any order, and the second half the
// t. Each gene is spread evenly over the levels that occur on its axis.
#pragma once
#include "../optimisers/team.cuh"
#include "occupied.cuh"
#include "score.cuh"

// A step of an insertion sort without branches, which keeps the values in registers.
__device__ inline void insert_after(int *sorted, int count, int value) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
        const int lower = min(sorted[i], value);
        value = max(sorted[i], value);
        sorted[i] = lower;
    }
    sorted[count] = value;
}

// From the top class down, as the dynamic programme adds them.
__device__ inline double score_chain(const Scorer &scorer, const int *chain, int pairs) {
    Moments cuts[MAX_CLASSES - 1];  // All loaded first, since no load moves ahead of a division.
#pragma unroll
    for (int j = 0; j < pairs; ++j) cuts[j] = scorer.moments(chain[j]);
    double sum = scorer.term(scorer.whole() - cuts[pairs - 1]);
#pragma unroll
    for (int j = pairs - 1; j > 0; --j) sum += scorer.term(cuts[j] - cuts[j - 1]);
    return sum + scorer.term(cuts[0]);
}

template <class T> struct ThresholdObjective : T {
    Scorer scorer;
    const Occupied &occupied;
    const int *quantiles;  // As ranks, gene by gene.

    __device__ int pairs() const { return this->dimensions / 2; }
    __device__ int classes() const { return pairs() + 1; }

    // Every thread of the block must construct it, once.
    __device__ ThresholdObjective(const T &team, const Scorer &scorer, const Occupied &occupied)
        : T(team), scorer(scorer), occupied(occupied) {
        __shared__ int ranks[2 * (MAX_CLASSES - 1)];
        const i64 pixels = scorer.tables.whole().pixels;
        for (int i = threadIdx.x; i < 2 * LEVELS; i += blockDim.x) {
            const int axis = i / LEVELS, level = i % LEVELS;
            const i64 before = pixels_up_to(scorer.tables, axis, level - 1) * classes();
            const i64 after = pixels_up_to(scorer.tables, axis, level) * classes();
#pragma unroll 1
            for (int j = 0; j < pairs(); ++j)
                if (before < (j + 1) * pixels && (j + 1) * pixels <= after)
                    ranks[axis * pairs() + j] = occupied.ranks[axis][level];
        }
        __syncthreads();
        quantiles = ranks;
    }

    // Two chains at the quantiles. The first cuts only g, at distinct levels, so it is valid if any
    // chain is.
    __device__ int starts() const { return 2; }

    __device__ double start(int individual, int gene) const {
        const int count = occupied.count[gene / pairs()];
        int rank = -1;
        if (gene >= pairs()) {
            rank = individual ? quantiles[gene] : count - 1;
        } else {
#pragma unroll 1
            for (int j = 0; j <= gene; ++j)
                rank = min(max(quantiles[j], rank + 1), count - classes() + j);
        }
        return (rank + 0.5) / count;
    }

    __device__ void decode(const double *point, int *chain) const {
        int ranks[2][MAX_CLASSES - 1];
#pragma unroll
        for (int axis = 0; axis < 2; ++axis)
#pragma unroll
            for (int j = 0; j < pairs(); ++j)
                insert_after(ranks[axis], j, point[axis * pairs() + j] * occupied.count[axis]);
#pragma unroll
        for (int j = 0; j < pairs(); ++j) chain[j] = occupied.pair(ranks[0][j], ranks[1][j]);
    }

    __device__ double operator()(const double *point) const {
        int chain[MAX_CLASSES - 1];
        decode(point, chain);
        return score_chain(scorer, chain, pairs());
    }
};
