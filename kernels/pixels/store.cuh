// Writes one chunk of labels, as bytes or as bits.
#pragma once
#include "window.cuh"

constexpr u32 EACH_BYTE = 0x01010101u;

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
