// Arithmetic on one pixel's value, shared with the compiled CPU loops.
#pragma once
#include "../numbers.cuh"

// BT.601 grey of integers, in a type `Wide` that has 16 bits to spare.
template <class Wide> __device__ inline Wide luma(Wide red, Wide green, Wide blue) {
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

// Truncates, within 0..most; NaN gives 0.
__device__ inline int clamped(double value, int most) {
    return value > 0 ? int(value < most ? value : most) : 0;
}
