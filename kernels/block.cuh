// For kernels in which the threads of a block work together. The host runs them as they are, with
// one thread to a block and to a warp, so they share out work by blockDim.x or with each_thread().
#pragma once
#ifdef ON_HOST
#include "steps/host_block.cuh"
#endif
#include "common.cuh"

// KERNEL takes a name, the card's launch bounds in brackets, and the parameters.
// FIXED declares a member that the card is compiled for, and that the host is told at run time.
#ifdef ON_HOST
constexpr bool ON_CARD = false;
#define NOT_INLINED
#define FIXED(name, value) int name
#else
constexpr bool ON_CARD = true;
#define KERNEL(name, bounds, ...)                                                                  \
    extern "C" __global__ void __launch_bounds__ bounds name(__VA_ARGS__)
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

// The same for the block. `filler` may be combined in any number of times.
template <class T, class Combine>
__device__ inline T fold_block(T value, T filler, Combine combine) {
    __shared__ T of_warp[ABREAST];
    const u32 lane = threadIdx.x % ABREAST;
    value = fold_warp(value, combine);
    __syncthreads();  // An earlier call may still be reading.
    if (lane == 0) of_warp[threadIdx.x / ABREAST] = value;
    __syncthreads();
    return fold_warp(lane < blockDim.x / ABREAST ? of_warp[lane] : filler, combine);
}

// Of two with the same score, the smaller number wins.
struct Candidate {
    double score;
    int number;
};

__device__ inline Candidate better(Candidate one, Candidate other) {
    const bool wins =
        other.score > one.score || (other.score == one.score && other.number < one.number);
    return wins ? other : one;
}

__device__ inline Candidate __shfl_xor_sync(u32 lanes, Candidate own, int distance) {
    return {__shfl_xor_sync(lanes, own.score, distance),
            __shfl_xor_sync(lanes, own.number, distance)};
}

// Every thread of the block must call this, and gets the block's best.
__device__ inline Candidate block_best(Candidate own) {
    return fold_block(own, own, [](Candidate one, Candidate other) { return better(one, other); });
}
