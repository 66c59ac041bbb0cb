// Counter-based random numbers: a draw depends on its key alone, not on what was drawn before.
#pragma once
#include "common.cuh"

struct Draw {
    double first, second;  // Each in [0, 1).
};

// The finaliser of SplitMix64.
__device__ inline u64 mix(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

__device__ inline Draw uniform_pair(u64 seed, u32 generation, u32 individual, u32 gene) {
    constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ull;
    const u64 key = mix(mix(seed + GOLDEN) + generation);
    const u64 bits = mix(key + ((u64(individual) << 32) + gene) * GOLDEN);
    return {u32(bits >> 32) * 0x1p-32, u32(bits) * 0x1p-32};
}
