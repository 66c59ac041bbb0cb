// What the strips of one slot add into, and how its range is cut into levels.
#pragma once
#include "../common.cuh"

constexpr int SAMPLE_STEP = 16;

// Cleared by setting every byte to 0.
struct Histogram {
    u64 counts[LEVELS * LEVELS];  // [g][m]
    // Maxima of ordered(value); the two lows are kept negated, so that all four are maxima.
    u64 lowest, highest, supported_low, supported_high;
    u64 sampled[LEVELS];  // With preparation: the input's levels, on diagonals SAMPLE_STEP apart.
    u32 matched, unused;  // Bit i is set if a pixel has ignored value i.
};

__device__ inline double unordered(u64 key) {
    const u64 bits = key >> 63 ? key ^ 1ull << 63 : ~key;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

struct Range {
    double low, high;

    __device__ double edge(int level) const { return low + (high - low) * ((level + 1) / 256.0); }

    // The number of edges below a value, found by stepping from a guess.
    __device__ int level(double value, int guess = LEVELS / 2) const {
        while (guess > 0 && !(edge(guess - 1) < value)) --guess;
        while (guess < LEVELS - 1 && edge(guess) < value) ++guess;
        return guess;
    }
};

// The user's thresholds, rising. Each takes the place of the next edge, so it is met exactly.
struct Cuts {
    double values[2 * (MAX_CLASSES - 1)];
    int count;
    int has_window;  // A search then reports the range's top for "never", which must repeat.

    __device__ int moving(Range range) const {
        return count - (count && has_window && values[count - 1] == range.edge(LEVELS - 1));
    }

    // The level whose top is one of the values. Values that lie close take neighbouring edges.
    __device__ int level(Range range, double value) const {
        const int moved = moving(range);
        for (int i = 0, level = -1; i < moved; ++i) {
            level = min(max(range.level(values[i]), level + 1), LEVELS - 1 - (moved - i));
            if (values[i] == value) return level;
        }
        return value < range.low ? -1 : range.level(value);
    }
};

// The host passes an empty range when the measured one is to be used.
__device__ inline Range settle_range(Range known, const Histogram &histogram) {
    if (known.low < known.high) return known;
    if (!histogram.highest) return {0.0, 0.0};
    if (histogram.supported_high) {
        const Range supported{-unordered(histogram.supported_low),
                              unordered(histogram.supported_high)};
        if (supported.low < supported.high) return supported;
    }
    return {-unordered(histogram.lowest), unordered(histogram.highest)};
}
