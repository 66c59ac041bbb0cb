// Draws the classes that clean-up has settled, and counts the pixels that it changed.
#pragma once
#include "../search/solution.cuh"
#include "components.cuh"

constexpr int FILLED = MAX_CLASSES;  // After each class's lost pixels come those of the holes.

struct Drawing {
    u8 values[MAX_CLASSES];
    int classes, left_out, packed, mean;
};

// The whole warp calls this. Bits are mirrored within each eight: the first pixel is the highest.
__device__ inline void store_bit(u8 *packed, int width, int y, int x, int bit) {
    const u32 eight = __brev(__ballot_sync(ALL_LANES, bit) >> x % WARP) >> 24;
    if (x % 8 == 0 && x < width) packed[y * ((width + 7) / 8) + x / 8] = eight;
}

// In shared memory. Every thread must call begin() and end(), and whole warps draw().
struct Painter {
    Counters<FILLED + 1> lost;
    u8 values[MAX_CLASSES];

    __device__ void begin(const Drawing &drawing, const Solution &solution) {
        if (int(threadIdx.x) < drawing.classes)
            values[threadIdx.x] = drawing.mean ? mean_level(solution, threadIdx.x, drawing.classes)
                                               : drawing.values[threadIdx.x];
        lost.clear();
    }

    __device__ void draw(const Drawing &drawing, u8 *mask, int width, int y, int x, int label) {
        const int value = x >= width ? 0 : label == LEFT_OUT ? drawing.left_out : values[label];
        if (drawing.packed)
            store_bit(mask, width, y, x, value);
        else if (x < width)
            mask[y * width + x] = value;
    }

    __device__ void end(u64 *all_lost, int slot) { lost.add_to(all_lost + slot * (FILLED + 1)); }
};
