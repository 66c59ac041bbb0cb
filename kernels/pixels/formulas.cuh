// Arithmetic on one pixel's value, shared with the compiled CPU loops.
#pragma once
#include "../numbers.cuh"

// BT.601 grey of integers, in a type `Wide` that has 16 bits to spare.
template <class Wide> __device__ inline Wide luma(Wide red, Wide green, Wide blue) {
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

// Truncates, within 0..most; NaN gives 0.
__device__ inline int clamped(double value, int most) {
    value = value > 0 ? value : 0;
    return int(value < most ? value : most);
}

enum Filter { NONE, SUB, UP, AVERAGE, PAETH };

// All five of PNG's filters without a branch, since each lane of a warp is in another row.
struct Predictor {
    bool is_paeth;
    int left_halves, above_halves, corner_weight;

    __device__ explicit Predictor(int filter)
        : is_paeth(filter == PAETH), left_halves(filter == SUB ? 2 : filter == AVERAGE),
          above_halves(filter == UP ? 2 : filter == AVERAGE), corner_weight(is_paeth ? 3 : 0) {}

    // Paeth's choice follows from where 3 * corner - above - left lies beside the other two.
    // For the other filters `pivot` is never positive, which selects `usual`.
    __device__ int operator()(int left, int above, int corner) const {
        const int low = min(left, above), high = max(left, above);
        const int pivot = corner_weight * corner - above - left;
        const int usual = is_paeth ? high : (left * left_halves + above * above_halves) >> 1;
        const int otherwise = high <= pivot ? low : corner;
        return pivot <= low ? usual : otherwise;
    }
};
