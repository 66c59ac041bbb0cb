// The constants and per-pixel arithmetic of preparation, shared with the compiled CPU loops.
#pragma once
#include "../numbers.cuh"

constexpr int FULL = 65535;
constexpr int EMPTY = -1;  // A pixel that is left out, or a cell with no pixel to go by.
constexpr int OCTAVES = 7, RIDGE_BITS = 3, DEPTH_BITS = 8, WIDE = 6, GAMMA_STEPS = 4096;
constexpr int RIDGE_BINS = (17 - RIDGE_BITS) << RIDGE_BITS;
constexpr int DEPTH_BINS = (17 - DEPTH_BITS) << DEPTH_BITS;
constexpr int EDGE_SHIFT = 7, EDGE_BINS = 512, FAINTEST_EDGE = 20 << EDGE_SHIFT;
constexpr int MAGNITUDES = 256, MAGNITUDE_ONE = 64, STRAIGHT = 8;
constexpr int MISSING = 1 << 24;  // Above any sum of 49 levels, so that one sum counts both.

enum SolidMark { NO_SOLID, DOUBTFUL, SURE };

// The median, so that specks vanish; with pixels left out, the others' mean.
__device__ inline int halve(int a, int b, int c, int d) {
    const int low = min(min(a, b), min(c, d)), total = a + b + c + d;
    if (low != EMPTY) return (total - low - max(max(a, b), max(c, d))) >> 1;
    const int missing = (a == EMPTY) + (b == EMPTY) + (c == EMPTY) + (d == EMPTY);
    return missing == 4 ? EMPTY : (total + missing) / (4 - missing);
}

// Blurred, or else sharpened by quarters / 4 of the 3 x 3 mean less the 7 x 7 mean.
__device__ inline int filtered(int own, int small, int large, int blur, int quarters) {
    if (blur) return blur == 1 ? (small + 4) / 9 : (large + 24) / 49;
    constexpr int SCALE = 4 * 9 * 49;
    const int detail = 49 * min(small, 9 * own) - 9 * large;
    return min((max(SCALE * own + quarters * detail, 0) + SCALE / 2) / SCALE, FULL);
}

// The distance from the levels between two grounds, which are known to 8 bits.
__device__ inline int folded(int own, int least, int most) {
    return min(max(max(least - own, own - (most | 255)), 0), FULL);
}
