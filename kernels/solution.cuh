// The answer for one slot; `Solution` in gpuseg/results.py, field for field.
#pragma once
#include "common.cuh"

struct Solution {
    double low, high;
    i64 low_pixels, low_grey, low_mean;
    i64 pixels, grey, mean, mean_squares;
    int s, t, levels, lowest;
    i64 evaluations;
};
