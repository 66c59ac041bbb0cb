// What the decoders of JPEG and LZW share. Their input is a file's bytes, and so may be anything.
#pragma once
#include "../common.cuh"

constexpr u32 NOWHERE = 0xffffffffu;

// The first bytes of an upload.
struct Status {
    u32 is_refused;
    u32 counter;       // The codec's own.
    u32 has_previews;  // Of a JPEG: the reader has accounted for the pictures that follow it.
    u32 unused;
};

// Leaves an image to the library. Only the first call crosses the bus to the host's flag.
template <class Image> __device__ inline void refuse(const Image &image) {
    if (atomicMax(&image.upload->status.is_refused, 1u) == 0) *image.refused = 1;
}

// The same answer for the whole block, even while another block is refusing the image.
template <class Image> __device__ inline bool is_refused(const Image &image) {
    return __syncthreads_or(threadIdx.x == 0 && image.upload->status.is_refused);
}

// The sum over this lane and those before it.
template <class T> __device__ inline T warp_running_sum(T value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % WARP >= distance) value += earlier;
    }
    return value;
}

template <class T> struct Sums {
    T before, all;  // Over the threads before this one, and over the block.
};

// This and `block_min` are barriers, which every thread of the block must reach.
template <int THREADS, class T> __device__ inline Sums<T> block_sums(T value) {
    __shared__ T of_warps[THREADS / WARP];
    const T running = warp_running_sum(value);
    if (threadIdx.x % WARP == WARP - 1) of_warps[threadIdx.x / WARP] = running;
    __syncthreads();
    Sums<T> sums = {running - value, 0};
#pragma unroll
    for (int warp = 0; warp < THREADS / WARP; ++warp) {
        if (warp < threadIdx.x / WARP) sums.before += of_warps[warp];
        sums.all += of_warps[warp];
    }
    __syncthreads();
    return sums;
}

template <int THREADS> __device__ inline u32 block_min(u32 value) {
    __shared__ u32 of_warps[THREADS / WARP];
    value = warp_reduce(value, [](u32 one, u32 other) { return min(one, other); });
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < THREADS / WARP; ++warp) value = min(value, of_warps[warp]);
    __syncthreads();
    return value;
}

// The sum of `term(0)` to `term(count - 1)`, for every thread of the block.
template <int THREADS, class T, class Term> __device__ inline T block_total(u32 count, Term term) {
    T sum = 0;
    for (u32 index = threadIdx.x; index < count; index += THREADS) sum += term(index);
    return block_sums<THREADS>(sum).all;
}
