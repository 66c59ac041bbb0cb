// The answer for one slot; `Solution` in gpuseg/results.py, field for field.
#pragma once
#include "common.cuh"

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
    double optimum;
    Cut cuts[MAX_CLASSES - 1];
};
