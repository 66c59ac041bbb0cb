// The rule for a dot or line of one pixel that stands far out.
#pragma once
#include "../numbers.cuh"

constexpr int LONE = 4;  // In spreads of the neighbours. Noise gets that far in 2 pixels of 100.

template <class T> __device__ inline void order(T &low, T &high) {
    const T least = min(low, high);
    high = max(low, high), low = least;
}

template <class T> __device__ inline void order(T &a, T &b, T &c, T &d) {
    order(a, b), order(c, d), order(a, c), order(b, d), order(b, c);
}

// Of a pixel's eight neighbours `at(dy, dx)`, two at either end are passed over, as a line runs
// through two. A pixel far beyond the rest becomes the nearest of them.
template <class T, class At> __device__ inline T despeckled(T own, At at) {
    T a = at(-1, -1), b = at(-1, 0), c = at(-1, 1), d = at(0, -1);
    T e = at(1, -1), f = at(1, 0), g = at(1, 1), h = at(0, 1);
    order(a, b, c, d), order(e, f, g, h);
    // The third from either end, of the two ordered halves together.
    const T low = min(min(c, g), min(max(a, f), max(b, e)));
    const T high = max(max(b, f), max(min(d, g), min(c, h)));
    const T nearest = min(max(own, low), high);
    const T distance = max(own, nearest) - min(own, nearest);
    return LONE * T(high - low) < distance ? nearest : own;
}
