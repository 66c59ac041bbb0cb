// Draws each pixel's class, as a byte or a bit, from the threshold that its slot holds.
#include "solution.cuh"
#include "window.cuh"

constexpr int THREADS = 256;
constexpr u32 EACH_BYTE = 0x01010101u;

struct Drawing {
    u32 low, high, left_out, packed;
};

template <bool Aligned>
__device__ inline void store_bytes(u8 *target, const u32 (&words)[CHUNK_WORDS], int length) {
    const u64 address = reinterpret_cast<u64>(target);
    if (length < CHUNK) {
#pragma unroll
        for (int i = 0; i < CHUNK; ++i)
            if (i < length) target[i] = byte_of(words[i / 4], i % 4);
    } else if (Aligned) {
        *reinterpret_cast<uint4 *>(target) = {words[0], words[1], words[2], words[3]};
    } else {
        // Three whole words fit, after 1 to 4 loose bytes and before the remaining 3 to 0.
        const int head = 4 - address % 4;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const bool before = i < head;
            target[before ? i : 12 + i] = byte_of(before ? words[0] : words[3], i);
        }
#pragma unroll
        for (int i = 0; i < 3; ++i)
            reinterpret_cast<u32 *>(target + head)[i] =
                __funnelshift_rc(words[i], words[i + 1], 8 * head);
    }
}

// Each byte of `words` is 0 or 1. Bits past the row's end are stored as 0.
__device__ inline void store_bits(u8 *target, const u32 (&words)[CHUNK_WORDS], int length) {
    auto nibble = [&](int word) { return words[word] * 0x08040201u >> 24; };
    const u32 bits = (nibble(0) << 12 | nibble(1) << 8 | nibble(2) << 4 | nibble(3)) &
                     0xffffu << (CHUNK - length);
    target[0] = bits >> 8;
    if (length > 8) target[1] = bits;
}

template <bool Masked, bool Aligned>
__device__ inline void label_tile(const Tile &tile, const Solution *solutions, Drawing drawing) {
    // A threshold of -1 has t = -1 too, and that alone puts every pixel in the high class.
    const u32 s = max(solutions[tile.slot].s, 0) * EACH_BYTE;
    const int above_t = solutions[tile.slot].t + 1;
    const i64 pitch = drawing.packed ? (tile.width + 7) / 8 : tile.width;

    walk<Masked, Aligned>(tile, [&](const auto &chunk) {
        u32 words[CHUNK_WORDS];
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) {
            u32 high = __vsetgtu4(chunk.levels.centre[word], s);
#pragma unroll
            for (int byte = 0; byte < 4; ++byte) {
                const int i = 4 * word + byte, counted = chunk.counted(i);
                if (int(chunk.levels.sum(i)) >= above_t * counted - counted / 2)
                    high |= 1u << 8 * byte;
            }
            words[word] = high * (drawing.low ^ drawing.high) ^ drawing.low * EACH_BYTE;
            if (Masked) {
                const u32 keep = chunk.valid.centre[word] * 0xff;
                words[word] = (words[word] & keep) | (drawing.left_out * EACH_BYTE & ~keep);
            }
        }
        u8 *row = tile.labels + (chunk.y - tile.top) * pitch;
        if (drawing.packed)
            store_bits(row + chunk.x / 8, words, chunk.length);
        else
            store_bytes<Aligned>(row + chunk.x, words, chunk.length);
    });
}

#define LABEL_KERNEL(name, masked, aligned)                                                        \
    extern "C" __global__ void __launch_bounds__(THREADS, masked ? 2 : 4) name(                    \
        const __grid_constant__ Batch<Tile> batch, const Solution *solutions, Drawing drawing) {   \
        label_tile<masked, aligned>(batch.tiles[blockIdx.y], solutions, drawing);                  \
    }

LABEL_KERNEL(label_aligned, false, true)
LABEL_KERNEL(label, false, false)
LABEL_KERNEL(label_masked_aligned, true, true)
LABEL_KERNEL(label_masked, true, false)
