// Counter-based random numbers: a draw depends on its key alone, not on what was drawn before.
#pragma once
#include "../block.cuh"

// The finaliser of SplitMix64.
__device__ inline u64 mix(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

// The draws of one individual in one generation. Slots below the dimension belong to its genes.
struct Random {
    static constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ull;
    u64 base;

    __device__ Random(u64 seed, u32 run, u32 generation, u32 individual)
        : base(mix(mix(seed + GOLDEN) + (u64(run) << 32) + generation) +
               (u64(individual) << 32) * GOLDEN) {}

    __device__ u64 operator()(u32 slot) const { return mix(base + slot * GOLDEN); }
};

// In [0, 1), from as many of the leading bits as `Real` holds exactly.
template <class Real> __device__ inline Real uniform(u32 bits) {
    return sizeof(Real) == 8 ? Real(bits) * Real(0x1p-32) : Real(bits >> 8) * Real(0x1p-24);
}

__device__ inline int below(u32 bits, int limit) { return u64(bits) * u32(limit) >> 32; }
