// The score of threshold pairs. The float64 operations are those of gpuseg/criteria.py, in the
// same order; with --fmad=false they round alike, so both back ends choose the same pair.
#pragma once
#include "tables.cuh"

enum Criterion : int { ROBUST, TRACE, MEAN };

constexpr double INVALID = -1.0;  // The score of a pair that leaves a class empty.

struct Candidate {
    double score;
    int pair;  // 256 * s + t, so that the smaller number wins a tie.
    int evaluations;
};

__device__ inline Candidate better(Candidate one, Candidate other) {
    const bool wins =
        other.score > one.score || (other.score == one.score && other.pair < one.pair);
    return wins ? other : one;
}

// Every thread of the block must call this, and gets the block's best.
__device__ inline Candidate block_best(Candidate own) {
    __shared__ Candidate of_warp[WARP];
    auto warp_best = [](Candidate best) {
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            best = better(best, {__shfl_xor_sync(ALL_LANES, best.score, distance),
                                 __shfl_xor_sync(ALL_LANES, best.pair, distance), 0});
        return best;
    };
    own = warp_best(own);
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    return warp_best(of_warp[threadIdx.x % WARP % (blockDim.x / WARP)]);
}

struct PairScore {
    const Tables &tables;
    Criterion criterion;
    double all_pixels, all_grey, all_mean;

    __device__ PairScore(const Tables &tables, Criterion criterion)
        : tables(tables), criterion(criterion), all_pixels(tables.whole().pixels),
          all_grey(tables.whole().grey), all_mean(tables.whole().mean) {}

    __device__ double class_term(double pixels, double grey, double mean) const {
        const double a = grey * all_pixels - all_grey * pixels;
        const double b = mean * all_pixels - all_mean * pixels;
        const double spread = criterion == ROBUST  ? fabs(a * b) + a * a * 0.0625
                              : criterion == TRACE ? a * a + b * b
                                                   : b * b;
        return spread / pixels;
    }

    __device__ Candidate operator()(int pair) const {
        const Sums low = tables.quadrant[pair / LEVELS][pair % LEVELS];
        const double pixels = low.pixels, grey = low.grey, mean = low.mean;
        if (pixels == 0 || pixels == all_pixels) return {INVALID, pair, 0};
        const double high = class_term(all_pixels - pixels, all_grey - grey, all_mean - mean);
        return {class_term(pixels, grey, mean) + high, pair, 0};
    }
};

// Pairs as an optimiser sees them: points of the unit square, spread over the occupied levels.
struct ThresholdObjective {
    static constexpr int DIMENSIONS = 2;
    PairScore score_pair;
    Occupied occupied;

    __device__ int decode(const double *point) const {
        auto level = [&](int axis) {
            const int span = max(occupied.last[axis] - occupied.first[axis] + 1, 1);
            return (occupied.first[axis] + min(int(point[axis] * span), span - 1)) % LEVELS;
        };
        return level(0) * LEVELS + level(1);
    }

    __device__ double operator()(const double *point) const {
        return score_pair(decode(point)).score;
    }

    // The darkest level against the rest: valid whenever any pair is.
    __device__ double safe_point(int axis) const { return axis; }
};
