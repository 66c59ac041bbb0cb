// A strip on its way through preparation; gpuseg/method/preparation.py explains the terms.
#pragma once
#include "../stage.cuh"
#include "formulas.cuh"

// Cleared by setting every byte to 0.
struct Statistics {
    double low, high;
    u64 lowest_from_full, highest, light, light_squares;
    u64 noise[RIDGE_BINS], ridges[OCTAVES * 2 * RIDGE_BINS], contrasts[CONTRAST_BINS];
    u64 pixels, valleys[OCTAVES * 2 * RIDGE_BINS], dark_cells;
    u64 edges[3 * EDGE_BINS], grain[EDGE_BINS];
};

// Exact below 2 ** (bits + 1), and then like a small float.
__device__ inline int bin_of(int value, int bits) {
    const int shift = top_bit(value | 1 << bits) - bits;
    return (shift << bits) + (value >> shift);
}

// A row may be read up to GRID_MARGIN cells beyond either end, which spares a branch.
constexpr int GRID_MARGIN = 2 * MOST_REACH;

struct Grid {
    int *cells;
    int width, height;

    __device__ int *row(int y) const { return cells + i64(y) * width; }
    __device__ int &at(int y, int x) const { return row(y)[x]; }
    __device__ int *end() const { return row(height); }
    __device__ Grid from(Patch patch) const { return {&at(patch.top, patch.left), width, height}; }
};

// The means are needed only until there are peaks, so later grids take their room.
enum GridIndex { MEANS, BACKGROUND, PEAKS, SPARE, RANGES = MEANS, EDGES = SPARE };

struct FineStrip {
    u16 *fine;        // These three have `pitch` pixels to a row.
    const u8 *valid;  // Null if every pixel counts.
    u16 *contrast;
    u8 *solids;  // A `SolidMark` for each pixel, `width` to a row; null if there are none.
    int *grids;
    int *scratch;  // For the card's slides.
    int pitch, width, height, top, rows, slot;
    // From the parameters.
    int cell, reach, darkest_paper, typical, low, high;
    int paper, strong_edge, ink_edge, lift;
    u8 blur, quarters, rim, peak_reach;
    bool negative, mixed, spotless, bold;

    __device__ i64 place(int y, int x) const { return i64(y) * pitch + x; }
    __device__ bool owns(int y) const { return u32(y - top) < u32(rows); }

    // Fine levels are turned by this whenever they are read.
    __device__ int turn() const { return negative ? FULL : 0; }

    // A row of `plane` from column `left` on, with `gap` for each pixel that is left out.
    template <class HasGaps>
    __device__ auto row(const u16 *plane, HasGaps, int y, int left, int turn = 0,
                        int gap = EMPTY) const {
        const u8 *const counts = HasGaps{} ? valid + place(y, left) : nullptr;
        return [=, values = plane + place(y, left)](int x) {
            const int value = values[x] ^ turn;
            return HasGaps{} ? gap ^ ((value ^ gap) & -counts[x]) : value;
        };
    }

    __device__ int in_cells(int pixels) const { return quotient(u32(pixels), cell); }

    __device__ Grid grid(int index) const {
        const int across = (width + cell - 1) / cell, down = (height + cell - 1) / cell;
        return {grids + i64(index) * across * down, across, down};
    }
};
static_assert(sizeof(Batch<FineStrip>) <= 4000, "before CUDA 12.1, all arguments must fit in 4 KB");

// The fine level that has so many per cent of the typical paper's brightness.
__device__ inline int level_at(const FineStrip &strip, int percent) {
    return FULL - strip.paper * percent / 100;
}

// The excess over the background as a share of the paper's brightness. Below the darkest paper the
// divisor grows again, or the noise in a black border would be ink.
template <class MayBeBorder>
__device__ inline int ink_contrast(int value, int background, int darkest, MayBeBorder) {
    const int paper = max(FULL - background, 1);
    const int divisor = MayBeBorder{} ? max(paper, quotient(darkest * darkest, paper)) : paper;
    return scaled(max(value - background, 0), FULL, divisor);
}
