// Writes one chunk of labels, as bytes or as bits.
#pragma once
#include "window.cuh"

// Unless `Aligned`, this needs a linked walk. Loose bytes are slow to store, so each lane writes
// the aligned 16 that begin 1 to 16 bytes before its chunk, and takes those from the lane before.
template <bool Masked, bool Aligned>
__device__ inline void store_bytes(u8 *row, const Chunk<Masked, Aligned> &chunk,
                                   const u32 (&words)[CHUNK_WORDS]) {
    u8 *target = row + chunk.x;
    if constexpr (Aligned) {
        *reinterpret_cast<uint4 *>(target) = {words[0], words[1], words[2], words[3]};
    } else {
        const int skipped = -reinterpret_cast<u64>(target) % CHUNK, taken = CHUNK - skipped;
        u32 run[2 * CHUNK_WORDS];
#pragma unroll
        for (int i = 0; i < CHUNK_WORDS; ++i)
            run[i] = __shfl_up_sync(ALL_LANES, words[i], 1), run[CHUNK_WORDS + i] = words[i];
        // Registers cannot be indexed, so the run moves down in three steps.
#pragma unroll
        for (int i = 0; i < CHUNK_WORDS + 2; ++i) run[i] = skipped & 8 ? run[i + 2] : run[i];
#pragma unroll
        for (int i = 0; i < CHUNK_WORDS + 1; ++i) run[i] = skipped & 4 ? run[i + 1] : run[i];
#pragma unroll
        for (int i = 0; i < CHUNK_WORDS; ++i)
            run[i] = __funnelshift_r(run[i], run[i + 1], 8 * skipped);

        target -= taken;
        const int first = taken - chunk.x, end = taken + chunk.length;  // The row's own bytes.
        if (first <= 0 && end >= CHUNK) {
            *reinterpret_cast<uint4 *>(target) = {run[0], run[1], run[2], run[3]};
        } else if (end > 0) {
#pragma unroll
            for (int i = 0; i < CHUNK; ++i)
                if (first <= i && i < end) target[i] = byte_of(run[i / 4], i % 4);
        }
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
