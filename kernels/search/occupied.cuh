// Which levels of g (axis 0) and of m (axis 1) occur. A level's rank counts those below it.
#pragma once
#include "tables.cuh"

// The pixels at or below a level of one axis.
__device__ inline i64 pixels_up_to(const Tables &tables, int axis, int level) {
    return tables.pixels(axis ? LEVELS - 1 : level, axis ? level : LEVELS - 1);
}

struct Occupied {
    u32 bits[2][LEVELS / WARP];
    int count[2];
    u8 levels[2][LEVELS];  // By rank.

    __device__ bool has(int axis, int level) const {
        return bits[axis][level / WARP] >> level % WARP & 1;
    }

    __device__ int rank(int axis, int level) const {
        int below = 0;
#pragma unroll
        for (int word = 0; word < LEVELS / WARP; ++word)
            below +=
                __popc(bits[axis][word] & __funnelshift_lc(~0u, 0, max(level - word * WARP, 0)));
        return below;
    }

    // Ranks beyond either end stand for that end.
    __device__ int level(int axis, int rank) const {
        return levels[axis][max(min(rank, count[axis] - 1), 0)];
    }

    __device__ int pair(int s_rank, int t_rank) const {
        return level(0, s_rank) * LEVELS + level(1, t_rank);
    }
};

// Every thread of the block must call this, once.
__device__ inline const Occupied &find_occupied(const Tables &tables) {
    __shared__ Occupied occupied;
    for (int i = threadIdx.x; i < 2 * LEVELS; i += blockDim.x) {
        const int axis = i / LEVELS, level = i % LEVELS;
        const u32 lanes = __ballot_sync(ALL_LANES, pixels_up_to(tables, axis, level) >
                                                       pixels_up_to(tables, axis, level - 1));
        if (level % WARP == 0) occupied.bits[axis][level / WARP] = lanes;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * LEVELS; i += blockDim.x) {
        const int axis = i / LEVELS, level = i % LEVELS, rank = occupied.rank(axis, level);
        const bool occurs = occupied.has(axis, level);
        if (occurs) occupied.levels[axis][rank] = level;
        if (level == LEVELS - 1) occupied.count[axis] = rank + occurs;
    }
    __syncthreads();
    return occupied;
}
