// A tile on its way through preparation and the sieve; gpuseg/method/recipes.py explains the terms.
#pragma once
#include "../common.cuh"
#include "formulas.cuh"

constexpr int THREADS = 256;
constexpr int MOST_REACH = 8, GROUND_REACH = 3, GROUND_SLACK = 2;

// Cleared by setting every byte to 0.
struct Statistics {
    double low, high;
    u64 lowest_from_full, highest, light, light_squares;
    u64 noise[RIDGE_BINS], ridges[OCTAVES * 2 * RIDGE_BINS], depths[DEPTH_BINS];
    u64 pixels, valleys[OCTAVES * 2 * RIDGE_BINS], dark_cells;
    u64 edges[3 * EDGE_BINS], grain[EDGE_BINS];
    u64 magnitudes[MAGNITUDES];
    double limit;  // The range is cut at this magnitude, unless it is 0.
};

// Exact below 2 ** (bits + 1), and then like a small float.
__device__ inline int bin_of(int value, int bits) {
    const int shift = max(0, 31 - __clz(value | 1) - bits);
    return (shift << bits) + (value >> shift);
}

// A block's histogram in shared memory. Every thread must call clear() and add_to().
template <int Bins> struct Counters {
    u32 counts[Bins];

    __device__ void clear() {
        for (int i = threadIdx.x; i < Bins; i += THREADS) counts[i] = 0;
        __syncthreads();
    }

    __device__ void count(int bin, u32 times = 1) { atomicAdd(&counts[bin], times); }

    __device__ void add_to(u64 *totals) {
        __syncthreads();
        for (int i = threadIdx.x; i < Bins; i += THREADS)
            if (counts[i]) atomicAdd(&totals[i], u64(counts[i]));
    }
};

struct Grid {
    int *cells;
    int width, height;

    __device__ int &at(int y, int x) const { return cells[i64(y) * width + x]; }
    __device__ int *end() const { return cells + i64(height) * width; }
};

struct Sheet {
    u16 *fine;        // These four have `pitch` pixels to a row.
    const u8 *valid;  // Null if every pixel counts.
    u16 *depth;
    u8 *levels;
    u8 *solids;    // A `SolidMark` for each pixel, `width` to a row; null if there are none.
    int *scratch;  // For the survey's pyramid, or the grids.
    int pitch, width, height, top, rows, slot;
    // From the recipe.
    int cell, reach, blur, darkest_paper, contrast, low, high;
    int paper, strong_edge, ink_edge, lift;
    u8 quarters;
    bool negative, mixed, spotless;

    __device__ i64 place(int y, int x) const { return i64(y) * pitch + x; }
    __device__ bool counts(i64 place) const { return !valid || valid[place]; }
    __device__ bool owns(int y) const { return u32(y - top) < u32(rows); }

    __device__ int fine_at(int y, int x) const {
        return counts(place(y, x)) ? fine[place(y, x)] ^ (negative ? FULL : 0) : EMPTY;
    }

    // Whether all of a square of pixels exists and counts.
    __device__ bool is_plain_block(int y, int x, int side) const {
        return !valid && (y | x) >= 0 && y + side <= height && x + side <= width;
    }

    // Two pixels that count, from an even `x` on.
    __device__ u32 fine_pair(int y, int x) const {
        return *reinterpret_cast<const u32 *>(fine + place(y, x)) ^ (negative ? ~0u : 0);
    }

    // A page's cells are nearly always 2, which spares a division.
    __device__ u32 in_cells(u32 pixels) const {
        if (cell == 2) return pixels / 2;
        return pixels / u32(cell);
    }

    // The grids of cell means, background and peaks, and then room for their making,
    // which a page's ranges and edges take over.
    __device__ Grid grid(int index) const {
        const int across = (width + cell - 1) / cell, down = (height + cell - 1) / cell;
        return {scratch + i64(index) * across * down, across, down};
    }
};
static_assert(sizeof(Batch<Sheet>) <= 4000, "before CUDA 12.1, all arguments must fit in 4 KB");

enum GridIndex { MEANS, BACKGROUND, PEAKS, SPARE, RANGES = SPARE, EDGES };

// The excess over the background; for ink, as a share of the paper's brightness.
__device__ inline int depth_over(int value, int background, const Sheet &sheet, bool dark) {
    const u32 excess = max(value - background, 0);
    if (!dark) return excess;
    // Below the darkest paper the divisor grows again, or the noise in a black border would be ink.
    const u32 paper = max(FULL - background, 1), darkest = sheet.darkest_paper;
    return excess * FULL / (paper < darkest ? darkest * darkest / paper : paper);
}

// Shares height x width places among the warps of grid row blockIdx.y, 32 adjacent ones at a time.
// All lanes of a warp call `visit`, so x may lie beyond the width.
template <class Visit> __device__ inline void for_each_run(int height, int width, Visit visit) {
    if (height <= 0 || width <= 0) return;
    const u32 across = (width + WARP - 1) / WARP, warps = gridDim.x * (THREADS / WARP);
    const u32 first = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    const u32 down_step = warps / across, across_step = warps % across;
    for (u32 y = first / across, run = first % across; y < u32(height); y += down_step) {
        visit(int(y), int(run * WARP + threadIdx.x % WARP));
        if ((run += across_step) >= across) run -= across, ++y;
    }
}

template <class Visit> __device__ inline void for_each_place(int height, int width, Visit visit) {
    for_each_run(height, width, [&](int y, int x) {
        if (x < width) visit(y, x);
    });
}
