// Lets the host compile the kernels' per-pixel arithmetic, so that this is written only once.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define __device__

// By value, which a vectoriser sees through more easily than std::min's references.
template <class T> inline T min(T a, T b) { return b < a ? b : a; }
template <class T> inline T max(T a, T b) { return a < b ? b : a; }
using std::abs;
using std::fabs;

#include "../kernels/numbers.cuh"

inline u64 little_endian(u64 word) {
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(word);
#else
    return word;
#endif
}

// Eight bytes at any address, the first lowest.
inline u64 load_word(const u8 *bytes) {
    u64 word;
    std::memcpy(&word, bytes, sizeof word);
    return little_endian(word);
}

// The highest bit of each of 16 bytes, the first lowest.
inline u32 top_bits(const u8 *bytes) {
#ifdef __SSE2__
    return _mm_movemask_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i *>(bytes)));
#else
    auto of_word = [](u64 word) { return (word & 0x8080808080808080) * 0x2040810204081 >> 56; };
    return u32(of_word(load_word(bytes)) | of_word(load_word(bytes + 8)) << 8);
#endif
}

// Calls `visit(i)` for each byte whose highest bit is set. There must be room for 64 more.
template <class Visit> inline void for_each_flagged(u8 *flags, int count, Visit visit) {
    std::memset(flags + count, 0, 64);
    for (int first = 0; first < count; first += 64) {
        u64 bits = 0;
        for (int i = 0; i < 64; i += 16) bits |= u64(top_bits(flags + first + i)) << i;
        for (; bits; bits &= bits - 1) visit(first + __builtin_ctzll(bits));
    }
}

inline void store_word(u8 *bytes, u64 word) {
    word = little_endian(word);
    std::memcpy(bytes, &word, sizeof word);
}
