// Lets the host compile the kernels' per-pixel arithmetic, so that this is written only once.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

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

inline void store_word(u8 *bytes, u64 word) {
    word = little_endian(word);
    std::memcpy(bytes, &word, sizeof word);
}
