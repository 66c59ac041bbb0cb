// Draws two classes, as a byte or a bit for each pixel, from the threshold that its slot holds.
#include "../search/solution.cuh"
#include "store.cuh"

constexpr int THREADS = 256;

struct Drawing {
    u32 low, high, left_out, packed;
};

template <bool Masked, bool Aligned>
__device__ inline void draw_strip(const Strip &strip, const Solution *solutions, Drawing drawing) {
    // A threshold of -1 has t = -1 too, and that alone puts every pixel in the high class.
    const u32 s = max(solutions[strip.slot].cuts[0].s, 0) * EACH_BYTE;
    const int above_t = solutions[strip.slot].cuts[0].t + 1;
    const i64 pitch = drawing.packed ? (strip.width + 7) / 8 : strip.width;

    walk<Masked, Aligned>(strip, !Aligned && !drawing.packed, [&](const auto &chunk) {
        u32 words[CHUNK_WORDS];
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) {
            u32 high = __vsetgtu4(chunk.levels.centre[word], s);
            if constexpr (WINDOW == 3 && !Masked) {
                high |= chunk.levels.reach(word, above_t * AREA - AREA / 2);
            } else {
#pragma unroll
                for (int byte = 0; byte < 4; ++byte) {
                    const int i = 4 * word + byte, counted = chunk.counted(i);
                    if (int(chunk.levels.sum(i)) >= above_t * counted - counted / 2)
                        high |= 1u << 8 * byte;
                }
            }
            words[word] = high * (drawing.low ^ drawing.high) ^ drawing.low * EACH_BYTE;
            if (Masked) {
                const u32 keep = chunk.valid.centre[word] * 0xff;
                words[word] = (words[word] & keep) | (drawing.left_out * EACH_BYTE & ~keep);
            }
        }
        u8 *row = strip.labels + (chunk.y - strip.top) * pitch;
        if (drawing.packed)
            store_bits(row + chunk.x / 8, words, chunk.length);
        else
            store_bytes(row, chunk, words);
    });
}

#define DRAW_KERNEL(name, masked, aligned)                                                         \
    extern "C" __global__ void __launch_bounds__(THREADS, masked ? 2 : 4) name(                    \
        const __grid_constant__ Batch<Strip> batch, const Solution *solutions, Drawing drawing) {  \
        draw_strip<masked, aligned>(batch.strips[blockIdx.y], solutions, drawing);                 \
    }

DRAW_KERNEL(draw_aligned, false, true)
DRAW_KERNEL(draw, false, false)
DRAW_KERNEL(draw_masked_aligned, true, true)
DRAW_KERNEL(draw_masked, true, false)
