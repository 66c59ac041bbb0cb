// Selection, crossover and mutation, shared by the genetic algorithms.
//
// Both operators need a root of a uniform number. The n-th root is distributed as the largest of
// n uniform numbers, which, unlike pow(), comes out the same on every machine.
#pragma once
#include "population.cuh"

constexpr u32 CROSSOVER_BELOW = 0.9 * 0x1p32;

// An individual's random slots, counted from the end of its genes'.
enum Slot : int { MOTHER_SLOT, FATHER_SLOT, CROSSOVER_SLOT, MUTATION_SLOTS };

template <class S> __device__ inline int fitter(const S &search, int one, int other) {
    return search.fitness(other) > search.fitness(one) ? other : one;
}

template <class S> __device__ inline int tournament(const S &search, Random random, Slot slot) {
    const u64 bits = random(search.dimensions + slot);
    return fitter(search, below(bits >> 32, search.size), below(bits, search.size));
}

// True for one gene of a point, on average, by the low 24 of its bits.
template <class S> __device__ inline bool mutates(const S &search, u64 bits) {
    return (u32(bits) & 0xffffff) < 0x1000000u / search.dimensions;
}

// The size of a polynomial mutation of index 20: the least of 21 numbers, of 21 bits each.
template <class Real> __device__ NOT_INLINED Real mutation_size(Random random, u32 first_slot) {
    constexpr u32 ALL = (1 << 21) - 1;
    u32 least = ALL;
    for (int i = 0; i < 7; ++i) {
        const u64 bits = random(first_slot + i);
        least = min(min(least, u32(bits) & ALL), min(u32(bits >> 21) & ALL, u32(bits >> 42) & ALL));
    }
    return (Real(least) + Real(0.5)) * Real(0x1p-21);
}

// Simulated binary crossover of index 2 on half of the genes, then polynomial mutation.
// A gene's bits: 0-23 mutation, 24 its sign, 25 crossed, 26 which side, 27 outward, 28-63 spread.
template <class S>
__device__ inline void mate(const S &search, Random random, int mother, int father,
                            typename S::Real *child) {
    using Real = typename S::Real;
    const auto mothers = search.genes(mother), fathers = search.genes(father);
    const bool crossing = u32(random(search.dimensions + CROSSOVER_SLOT)) < CROSSOVER_BELOW;
    typename S::Flags mutants, upward;
    search.each_gene([&](int k) {
        const u64 bits = random(S::gene(k));
        const u32 most = max(max(u32(bits >> 28) & 4095, u32(bits >> 40) & 4095), u32(bits >> 52));
        const Real root = (Real(most) + Real(0.5)) * Real(0x1p-12), inverse = Real(1) / root;
        const Real spread = bits >> 27 & 1 ? inverse : root;
        const Real one = mothers[k], other = fathers[k];
        const Real offset = spread * (bits >> 26 & 1 ? one - other : other - one);
        child[k] = crossing && bits >> 25 & 1 ? (one + other + offset) * Real(0.5) : one;
        mutants.set(k, mutates(search, bits));
        upward.set(k, bits >> 24 & 1);
    });
    search.each_gene([&](int k) {
        if (mutants[k]) {
            const Real size =
                mutation_size<Real>(random, search.dimensions + MUTATION_SLOTS + 7 * S::gene(k));
            child[k] += upward[k] ? size : -size;
        }
        child[k] = confine<Real>(child[k], 0, 1);
    });
}

// Children take every cell, but the leader gives way only to one that is not worse.
struct Generational : OptimiserDefaults {
    template <class S>
    __device__ static void accept(const S &search, int cell, const typename S::Real *child,
                                  double fitness) {
        search.replace_if(cell != search.leader() || fitness >= search.fitness(cell), cell, child,
                          fitness);
    }
};
