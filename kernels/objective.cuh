#pragma once
#include "score.cuh"

// Pairs as an optimiser sees them: points of the unit square, spread over the occupied levels.
struct ThresholdObjective {
    static constexpr int DIMENSIONS = 2;
    Scorer score_pair;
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
