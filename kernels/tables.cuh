// Summed-area tables of one histogram.
#pragma once
#include "common.cuh"

// Sums over a set of pixels. One look-up is one 32-byte sector.
struct alignas(32) Sums {
    i64 pixels, grey, mean, mean_squares;

    __device__ Sums operator+(const Sums &other) const {
        return {pixels + other.pixels, grey + other.grey, mean + other.mean,
                mean_squares + other.mean_squares};
    }
};

struct Tables {
    Sums quadrant[LEVELS][LEVELS];  // [s][t]: over g <= s and m <= t.

    __device__ const Sums &whole() const { return quadrant[LEVELS - 1][LEVELS - 1]; }
    __device__ i64 pixels(int s, int t) const { return s < 0 || t < 0 ? 0 : quadrant[s][t].pixels; }
};

// Which levels of g (axis 0) and of m (axis 1) occur.
struct Occupied {
    int first[2], last[2], distinct[2];
};

// Every thread of the block must call this, once.
__device__ inline const Occupied &find_occupied(const Tables &tables) {
    __shared__ Occupied occupied;
    if (threadIdx.x == 0) occupied = {{LEVELS, LEVELS}, {-1, -1}, {0, 0}};
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * LEVELS; i += blockDim.x) {
        const int axis = i / LEVELS, level = i % LEVELS, all = LEVELS - 1;
        const bool occurs = axis ? tables.pixels(all, level) > tables.pixels(all, level - 1)
                                 : tables.pixels(level, all) > tables.pixels(level - 1, all);
        const u32 lanes = __ballot_sync(ALL_LANES, occurs);
        if (lanes && threadIdx.x % WARP == 0) {
            atomicMin(&occupied.first[axis], level + __ffs(lanes) - 1);
            atomicMax(&occupied.last[axis], level + WARP - 1 - __clz(lanes));
            atomicAdd(&occupied.distinct[axis], __popc(lanes));
        }
    }
    __syncthreads();
    return occupied;
}
