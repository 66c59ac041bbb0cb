// Minima, maxima and openings on the grid of cells.
#pragma once
#include "sheet.cuh"

constexpr int SOLID_INK = 40, SOLID_BRIGHT = 150;  // As in gpuseg/cpu/prepare/background.py.

constexpr int SLID = 7;  // Windows to a thread. Odd, so that lanes keep to different banks.

// EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
template <bool Lowest> __device__ inline int better(int one, int other) {
    return Lowest ? int(min(u32(one), u32(other))) : max(one, other);
}

// The best within `reach` of each of the places 0 to SLID - 1. What they share is read only once.
template <bool Lowest, class At> __device__ inline void slide_run(int reach, int *best, At at) {
    if (2 * reach + 1 < SLID) {
#pragma unroll
        for (int i = 0; i < SLID; ++i) best[i] = at(i);
        for (int step = 1; step <= reach; ++step)
#pragma unroll
            for (int i = 0; i < SLID; ++i)
                best[i] = better<Lowest>(best[i], better<Lowest>(at(i - step), at(i + step)));
        return;
    }
    best[SLID - 1] = EMPTY;
#pragma unroll 8
    for (int i = SLID - 1 - reach; i <= reach; ++i)
        best[SLID - 1] = better<Lowest>(best[SLID - 1], at(i));
#pragma unroll
    for (int i = SLID - 2; i >= 0; --i) best[i] = better<Lowest>(best[i + 1], at(i - reach));
    int beyond = EMPTY;
#pragma unroll
    for (int i = 1; i < SLID; ++i) {
        beyond = better<Lowest>(beyond, at(i + reach));
        best[i] = better<Lowest>(best[i], beyond);
    }
}

// Gives `visit` each place of `height` rows, and the best of `grid` within `reach` rows of the one
// `shift` below it. A place goes to the same thread whatever the reach.
template <bool Lowest, class Visit>
__device__ inline void slide_down(const Grid &grid, int height, int shift, int reach, Visit visit) {
    for_each_place((height + SLID - 1) / SLID, grid.width, [&](int band, int x) {
        const int top = band * SLID;
        int best[SLID];
        slide_run<Lowest>(reach, best, [&](int i) {
            const int y = top + shift + i;
            return u32(y) < u32(grid.height) ? grid.at(y, x) : EMPTY;
        });
#pragma unroll
        for (int i = 0; i < SLID; ++i)
            if (top + i < height) visit(top + i, x, best[i]);
    });
}

template <bool Lowest>
__device__ inline void slide_down(const Grid &grid, const Grid &made, int shift, int reach) {
    slide_down<Lowest>(grid, made.height, shift, reach,
                       [&](int y, int x, int best) { made.at(y, x) = best; });
}

// The same along the rows. A warp takes a stretch of one through shared memory.
template <bool Lowest>
__device__ inline void slide_across(const Grid &grid, const Grid &made, int shift, int reach) {
    constexpr int STRETCH = SLID * WARP;
    __shared__ int stretches[THREADS / WARP][STRETCH + 2 * (WIDE * MOST_REACH + 1)];
    int *const held = stretches[threadIdx.x / WARP];
    const int lane = threadIdx.x % WARP;
    for_each_run(made.height, (made.width + SLID - 1) / SLID, [&](int y, int place) {
        const int left = place / WARP * STRETCH;
#pragma unroll 4
        for (int i = lane; i < STRETCH + 2 * reach; i += WARP) {
            const int x = left + shift - reach + i;
            held[i] = u32(x) < u32(grid.width) ? grid.at(y, x) : EMPTY;
        }
        __syncwarp();
        int best[SLID];
        slide_run<Lowest>(reach, best, [&](int i) { return held[reach + lane * SLID + i]; });
        __syncwarp();
#pragma unroll
        for (int i = 0; i < SLID; ++i) held[lane * SLID + i] = best[i];
        __syncwarp();
#pragma unroll
        for (int i = lane; i < STRETCH; i += WARP)
            if (left + i < made.width) made.at(y, left + i) = held[i];
        __syncwarp();
    });
}

// The least cell within `reach`, and then the greatest within one more. On a page the window may
// hang over the edge, which makes a black border of any width background.
struct Opening {
    int reach, overhang;
    Grid wide, floor, tall;  // After each of the first three passes; `tall` overwrites `wide`.

    __device__ Opening(const Grid &means, int *room, int reach, bool dark)
        : reach(reach), overhang(dark ? reach : 0) {
        floor = {room, means.width + 2 * overhang, means.height + 2 * overhang};
        wide = {floor.end(), floor.width, means.height};
        tall = {floor.end(), means.width, floor.height};
    }

    __device__ int *end() const { return floor.end() + (floor.end() - floor.cells); }

    __device__ void pass(int number, const Grid &means) const {
        if (number == 0) slide_across<true>(means, wide, -overhang, reach);
        if (number == 1) slide_down<true>(wide, floor, -overhang, reach);
        if (number == 2) slide_across<false>(floor, tall, overhang, reach + 1);
    }

    template <class Visit> __device__ void for_each_result(Visit visit) const {
        slide_down<false>(tall, wide.height, overhang, reach + 1, visit);
    }
};
