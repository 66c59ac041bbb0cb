// Batches and warp-level helpers that every kernel uses.
#pragma once
#include "numbers.cuh"

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// Strips are described in the launch's parameters, which saves a copy; those hold 4 KB.
constexpr int STRIPS_PER_LAUNCH = 32;

template <class Strip> struct Batch {
    Strip strips[STRIPS_PER_LAUNCH];
};

// Folds one value from each lane; every lane gets the result.
template <class T, class Combine> __device__ inline T warp_reduce(T value, Combine combine) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

__device__ inline void prefetch(const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}
