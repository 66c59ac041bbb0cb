// The answer for one slot; `Solution` in gpuseg/method/results.py, field for field.
#pragma once
#include "../common.cuh"

// A threshold pair, and the sums over the pixels that are not above it.
struct Cut {
    i64 pixels, grey, mean;
    int s, t;
};

struct Solution {
    double low, high;
    i64 pixels, grey, mean, mean_squares;
    int levels, lowest;
    i64 evaluations;
    double optimum, score, between;
    int spike;
    u32 matched;
    i64 counts[LEVELS];  // Only in the host's copy.
    Cut cuts[MAX_CLASSES - 1];
};

// The mean level of one class, rounded.
__device__ inline u32 mean_level(const Solution &solution, u32 index, u32 classes) {
    const Cut whole{solution.pixels, solution.grey, solution.mean, 0, 0};
    const Cut lower = index ? solution.cuts[index - 1] : Cut{};
    const Cut upper = index + 1 < classes ? solution.cuts[index] : whole;
    const u64 pixels = upper.pixels - lower.pixels;
    return (upper.grey - lower.grey + pixels / 2) / max(pixels, 1ull);
}
