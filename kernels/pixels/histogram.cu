// Adds strips into their slots' 2D histograms.
//
// 65,536 counters do not fit in shared memory, but m is nearly always close to g. So each block
// counts a slanted band: for each g, the `height` means from (g * slope + offset) >> 16 up. The
// rare pairs outside it go straight to global memory. A block must see fewer than 2^32 pixels.
#include "histogram.cuh"
#include "window.cuh"

struct Band {
    int height, slope, offset;

    __device__ int words() const { return (LEVELS - 1) * height + LEVELS; }
    __device__ int first_mean(int g) const { return (g * slope + offset) >> 16; }
    __device__ int cell(int g, int m) const { return g * height + m; }

    // For a mean in 16.16 fixed point, the pair is surely in the band if this is below limit().
    // It is written with 255 - g so that an unsigned dot product can compute it.
    __device__ u32 bias() const { return -(offset + 255 * slope); }
    __device__ u32 depth(u32 g, u32 mean) const { return mean + bias() + (255 - g) * slope; }
    __device__ u32 limit() const { return (height - 1) << 16; }
};

// sum + weight * (byte `index` of word), for a weight below 2^16, in one instruction.
__device__ inline u32 add_scaled_byte(u32 word, int index, u32 weight, u32 sum) {
    const u32 weights = index % 2 ? weight << 16 : weight;
    return index < 2 ? __dp2a_lo(weights, word, sum) : __dp2a_hi(weights, word, sum);
}

// The rounded mean in the upper 16 bits, and anything in the lower.
__device__ inline u32 fixed_mean(u32 sum) {
    if (AREA == 9) return sum * 7282 + 4 * 7282;  // Exact for sums up to 9 * 255.
    return (sum + AREA / 2) / AREA << 16;
}

// Counts a chunk without a branch for each pixel, if all of it is in the band.
template <class Sums>
__device__ inline bool count_in_band(const Sums &sums, int length, Band band, u32 *counters) {
    u32 offsets[CHUNK], deepest = 0;
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) {
        const u32 word = sums.centre[i / 4], mean = fixed_mean(sums.sum(i));
        deepest = max(deepest, add_scaled_byte(~word, i % 4, band.slope, mean) + band.bias());
        // 4 * band.cell(g, m); the outer product takes m from the upper half of `mean`.
        offsets[i] = __dp2a_lo(mean, 4u << 8, add_scaled_byte(word, i % 4, 4 * band.height, 0));
    }
    if (deepest >= band.limit()) return false;
    auto add = [&](int i, u32 count) {
        atomicAdd(reinterpret_cast<u32 *>(reinterpret_cast<u8 *>(counters) + offsets[i]), count);
    };
    // A block waits for the warp at the row's end, so that one must keep in step. The pixels beyond
    // the end all count as the last, and are taken off at once. In small windows they are alike.
    if (length < CHUNK) {
#pragma unroll
        for (int i = 1; i < CHUNK - 1; ++i)
            if (RADIUS > 1 && i >= length) offsets[i] = offsets[CHUNK - 1];
        add(CHUNK - 1, length - CHUNK);
    }
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) add(i, 1);
    return true;
}

template <bool Masked, bool Aligned>
__device__ inline void count_strip(const Strip &strip, Histogram *histograms, Band band) {
    extern __shared__ uint4 shared[];
    u32 *counters = reinterpret_cast<u32 *>(shared);
    u64 *counts = histograms[strip.slot].counts;

    for (int i = threadIdx.x; i < (band.words() + 3) / 4; i += blockDim.x) shared[i] = {0, 0, 0, 0};
    __syncthreads();

    walk<Masked, Aligned>(strip, false, [&](const auto &chunk) {
        bool whole = true;
        if (Masked) {
#pragma unroll
            for (int i = 0; i < CHUNK; ++i) whole &= chunk.counted(i) == AREA;
        }
        if (whole && count_in_band(chunk.levels, chunk.length, band, counters)) return;
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            const bool wanted = i < chunk.length && chunk.counts(i);
            const u32 g = chunk.level(i), m = chunk.mean(i);
            const bool in_band = band.depth(g, m << 16) < band.limit();
            if (wanted && in_band) atomicAdd(&counters[band.cell(g, m)], 1u);
            if (wanted && !in_band) atomicAdd(&counts[g * LEVELS + m], 1ull);
        }
    });
    __syncthreads();

    for (int g = threadIdx.x / WARP; g < LEVELS; g += blockDim.x / WARP) {
        const int first = band.first_mean(g), end = min(first + band.height, LEVELS);
        for (int m = max(first, 0) + threadIdx.x % WARP; m < end; m += WARP)
            if (const u32 found = counters[band.cell(g, m)])
                atomicAdd(&counts[g * LEVELS + m], u64(found));
    }
}

#define COUNT_KERNEL(name, masked, aligned, threads)                                               \
    extern "C" __global__ void __launch_bounds__(threads)                                          \
        name(const __grid_constant__ Batch<Strip> batch, Histogram *histograms, Band band) {       \
        count_strip<masked, aligned>(batch.strips[blockIdx.y], histograms, band);                  \
    }

// As many threads as each form's registers allow; the host launches what is declared here.
COUNT_KERNEL(count_aligned, false, true, 768)
COUNT_KERNEL(count, false, false, 768)
COUNT_KERNEL(count_masked_aligned, true, true, 512)
COUNT_KERNEL(count_masked, true, false, 512)
