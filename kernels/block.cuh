// For kernels in which the threads of a block work together. The host runs them as they are, with
// one thread to a block and to a warp, so they share out work by blockDim.x or with each_thread().
#pragma once
#ifdef ON_HOST
#include "../loops/search/lone_thread.h"
#endif
#include "common.cuh"

// FIXED declares a member that the card is compiled for, and that the host is told at run time.
#ifdef ON_HOST
constexpr bool ON_CARD = false;
#define KERNEL(...) static void
#define NOT_INLINED
#define FIXED(name, value) int name
#else
constexpr bool ON_CARD = true;
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define NOT_INLINED __noinline__
#define FIXED(name, value) static constexpr int name = value
#endif

constexpr int ABREAST = ON_CARD ? WARP : 1;  // The threads that a warp really has.

// Calls visit(thread) for each thread of the card's block, which has `Threads`.
template <int Threads, class Visit> __device__ inline void each_thread(Visit visit) {
    for (int i = 0; i < (ON_CARD ? 1 : Threads); ++i) visit(int(threadIdx.x) + i);
}

// Every thread of the warp must call this, and gets the result.
template <class T, class Combine> __device__ inline T fold_warp(T value, Combine combine) {
    return ON_CARD ? warp_reduce(value, combine) : value;
}

// The same for the block.
template <class T, class Combine> __device__ inline T fold_block(T value, Combine combine) {
    __shared__ T of_warp[WARP];
    value = fold_warp(value, combine);
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % ABREAST == 0) of_warp[threadIdx.x / ABREAST] = value;
    __syncthreads();
    value = of_warp[0];
#pragma unroll 1
    for (u32 warp = 1; warp < blockDim.x / ABREAST; ++warp) value = combine(value, of_warp[warp]);
    return value;
}
