// Types and constants of the kernels, and of the compiled CPU loops too.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr int LEVELS = 256;
constexpr int MAX_CLASSES = 32;
constexpr int LEFT_OUT = 255;  // In place of a class.

#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

// Maps doubles onto integers above 0 in the same order, for atomicMax.
__device__ inline u64 ordered(double value) {
    i64 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? ~u64(bits) : u64(bits) | 1ull << 63;
}
