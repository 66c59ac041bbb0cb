// The card's sliding minima and maxima: along the rows in one pass, and down in the next.
#include "slide.cuh"

constexpr int SLID = 7;  // Windows to a thread. Odd, so that lanes keep to different banks.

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

// Each place of `made` gets the best of `grid` within `reach` rows of the one `shift` below it.
template <bool Lowest>
__device__ inline void slide_down(const Grid &grid, const Grid &made, int shift, int reach) {
    for_each_place((made.height + SLID - 1) / SLID, grid.width, [&](int band, int x) {
        const int top = band * SLID;
        int best[SLID];
        slide_run<Lowest>(reach, best, [&](int i) {
            const int y = top + shift + i;
            return u32(y) < u32(grid.height) ? grid.at(y, x) : EMPTY;
        });
#pragma unroll
        for (int i = 0; i < SLID; ++i)
            if (top + i < made.height) made.at(top + i, x) = best[i];
    });
}

// The same along the rows. A warp takes a stretch of one through shared memory.
template <bool Lowest>
__device__ inline void slide_across(const Grid &grid, const Grid &made, int shift, int reach) {
    constexpr int STRETCH = SLID * WARP;
    __shared__ int stretches[THREADS / WARP][STRETCH + 2 * (WIDE * MOST_FINE_REACH + 1)];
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

// Launched for passes 0 and 1, and for openings 2 and 3 as well.
extern "C" __global__ void __launch_bounds__(THREADS)
    slide(const __grid_constant__ Batch<FineStrip> batch, const __grid_constant__ Slides slides,
          int pass) {
    const FineStrip &strip = batch.strips[blockIdx.y];
    int *room = strip.scratch;
#pragma unroll 1
    for (const Slide &slide : slides.each) {
        const bool opens = slide.kind >= OPENING, is_second = pass >= 2;
        if (!slide.radii || (is_second && !opens)) break;
        const Grid first = strip.grid(slide.source), last = strip.grid(slide.target);
        const Window down(strip, slide, first.height), across(strip, slide, first.width);
        const Grid floor{room, first.width + 2 * across.overhang, first.height + 2 * down.overhang};
        const Grid from = is_second ? floor : first, to = opens && !is_second ? floor : last;
        const Grid rows{floor.end(), to.width, from.height};
        const Window window = pass % 2 ? down : across;
        const int shift = is_second ? window.overhang : -window.overhang;
        either(slide.kind != GREATEST && !is_second, [&](auto lowest) {
            constexpr bool LOWEST = decltype(lowest){};
            pass % 2 ? slide_down<LOWEST>(rows, to, shift, window.reach + is_second)
                     : slide_across<LOWEST>(from, rows, shift, window.reach + is_second);
        });
        room += 2 * (floor.end() - floor.cells);
    }
}
