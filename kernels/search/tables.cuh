// Summed-area tables of one histogram.
#pragma once
#include "../block.cuh"

// Sums over a set of pixels. One look-up is one 32-byte sector.
struct alignas(32) Sums {
    i64 pixels, grey, mean, mean_squares;

    __device__ static Sums of(i64 count, int g, int m) {
        return {count, count * g, count * m, count * (m * m)};
    }

    __device__ Sums operator+(const Sums &other) const {
        return {pixels + other.pixels, grey + other.grey, mean + other.mean,
                mean_squares + other.mean_squares};
    }
};

struct Tables {
    Sums quadrant[LEVELS][LEVELS];  // [s][t]: over g <= s and m <= t.
    double unit, power;             // Only in those of weights.cu.

    __device__ const Sums &whole() const { return quadrant[LEVELS - 1][LEVELS - 1]; }
    __device__ i64 pixels(int s, int t) const { return s < 0 || t < 0 ? 0 : quadrant[s][t].pixels; }
};

// The smallest pair (256 * s + t) that encloses the same pixels. A whole warp calls this.
__device__ inline int tighten(const Tables &tables, int pair) {
    const int s = pair / LEVELS, t = pair % LEVELS;
    const i64 enclosed = tables.quadrant[s][t].pixels;
    int smaller = 0;
#pragma unroll
    for (int first = 0; first < LEVELS; first += ABREAST) {
        const int level = first + threadIdx.x % ABREAST;
        smaller += (tables.quadrant[level][t].pixels < enclosed) * LEVELS +
                   (tables.quadrant[s][level].pixels < enclosed);
    }
    return fold_warp(smaller, [](int one, int other) { return one + other; });
}
