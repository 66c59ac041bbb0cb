// Draws any number of classes, a byte for each pixel, at a cost that does not grow with them.
//
// The pairs do not decrease, so a pixel's class is the larger of two: the one that its level
// reaches and the one that its mean reaches. Each is looked up with its value below it, in 16 bits.
#include "../search/solution.cuh"
#include "store.cuh"

struct Drawing {
    u8 values[MAX_CLASSES];
    u32 classes, left_out, mean;
};

template <bool Masked, bool Aligned>
__device__ inline void draw_strip(const Strip &strip, const Solution &solution,
                                  const Drawing &drawing) {
    __shared__ u16 by_level[LEVELS], by_mean[LEVELS], entries[MAX_CLASSES];
    __shared__ int s[MAX_CLASSES], t[MAX_CLASSES];
    const int own = threadIdx.x, pairs = drawing.classes - 1;
    if (own < pairs) s[own] = solution.cuts[own].s, t[own] = solution.cuts[own].t;
    if (own <= pairs)
        entries[own] = own << 8 | (drawing.mean ? mean_level(solution, own, drawing.classes)
                                                : drawing.values[own]);
    __syncthreads();
    int above_s = 0, above_t = 0;
    for (int pair = 0; pair < pairs; ++pair) above_s += own > s[pair], above_t += own > t[pair];
    by_level[own] = entries[above_s];
    by_mean[own] = entries[above_t];
    __syncthreads();

    walk<Masked, Aligned>(strip, !Aligned, [&](const auto &chunk) {
        auto entry = [&](int i) {
            return max(u32(by_level[chunk.level(i)]), u32(by_mean[chunk.mean(i)]));
        };
        u32 words[CHUNK_WORDS];
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) {
            const int i = 4 * word;
            words[word] = __byte_perm(__byte_perm(entry(i), entry(i + 1), 0x40),
                                      __byte_perm(entry(i + 2), entry(i + 3), 0x40), 0x5410);
            if (Masked) {
                const u32 keep = chunk.valid.centre[word] * 0xff;
                words[word] = (words[word] & keep) | (drawing.left_out * EACH_BYTE & ~keep);
            }
        }
        u8 *row = strip.labels + i64(chunk.y - strip.top) * strip.width;
        store_bytes(row, chunk, words);
    });
}

// A block has a thread for each level.
#define DRAW_KERNEL(name, masked, aligned)                                                         \
    extern "C" __global__ void __launch_bounds__(LEVELS, masked ? 2 : 4)                           \
        name(const __grid_constant__ Batch<Strip> batch, const Solution *solutions,                \
             const __grid_constant__ Drawing drawing) {                                            \
        const Strip &strip = batch.strips[blockIdx.y];                                             \
        draw_strip<masked, aligned>(strip, solutions[strip.slot], drawing);                        \
    }

DRAW_KERNEL(draw_aligned, false, true)
DRAW_KERNEL(draw, false, false)
DRAW_KERNEL(draw_masked_aligned, true, true)
DRAW_KERNEL(draw_masked, true, false)
