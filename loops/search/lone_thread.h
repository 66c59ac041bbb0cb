// CUDA's words for a block of one thread; see kernels/block.cuh.
#pragma once
#include "../portable.h"

#define __shared__ static thread_local
#define __grid_constant__

struct Index {
    u32 x, y;
};
constexpr Index threadIdx{0, 0}, blockDim{1, 1};
inline thread_local Index blockIdx, gridDim;

inline void __syncthreads() {}
inline void __syncwarp() {}
inline int __syncthreads_count(bool vote) { return vote; }
inline u32 __ballot_sync(u32, bool vote) { return vote; }
inline int __popc(u32 bits) { return __builtin_popcount(bits); }
template <class T> T __shfl_sync(u32, T value, int) { return value; }
template <class T> T __shfl_xor_sync(u32, T value, int) { return value; }
template <class T> T __ldg(const T *address) { return *address; }
using std::expm1, std::floor, std::sqrt;  // For float too, as on the card.
