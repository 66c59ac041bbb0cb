// Which levels of g (axis 0) and of m (axis 1) occur. A level's rank counts those below it.
#pragma once
#include "tables.cuh"

// The pixels at or below a level of one axis.
__device__ inline i64 pixels_up_to(const Tables &tables, int axis, int level) {
    return tables.pixels(axis ? LEVELS - 1 : level, axis ? level : LEVELS - 1);
}

struct Occupied {
    int count[2];
    u8 ranks[2][LEVELS];   // By level.
    u8 levels[2][LEVELS];  // By rank.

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
    __shared__ u32 bits[2][LEVELS / ABREAST];  // Which of a warp's levels occur.
    for (int i = threadIdx.x; i < 2 * LEVELS; i += blockDim.x) {
        const int axis = i / LEVELS, level = i % LEVELS;
        const u32 lanes = __ballot_sync(ALL_LANES, pixels_up_to(tables, axis, level) >
                                                       pixels_up_to(tables, axis, level - 1));
        if (level % ABREAST == 0) bits[axis][level / ABREAST] = lanes;
    }
    __syncthreads();
    const int lane = threadIdx.x % ABREAST;
    for (int axis = threadIdx.x / ABREAST; axis < 2; axis += blockDim.x / ABREAST) {
        int before = 0;
#pragma unroll
        for (int first = 0; first < LEVELS; first += ABREAST) {
            const u32 lanes = bits[axis][first / ABREAST];
            const int rank = before + __popc(lanes & ((1u << lane) - 1));
            occupied.ranks[axis][first + lane] = rank;
            if (lanes >> lane & 1) occupied.levels[axis][rank] = first + lane;
            before += __popc(lanes);
        }
        if (lane == 0) occupied.count[axis] = before;
    }
    __syncthreads();
    return occupied;
}
