// The generational genetic algorithm over Gray-coded bit strings. A gene is stored as the middle
// of the interval that its bits name, from which they are recovered exactly.
#pragma once
#include "genetics.cuh"

struct GaBinary : Generational {
    static constexpr int BITS = 20, STEPS = 1 << BITS;

    template <class Real> __device__ static u32 encode(Real gene) {
        const u32 step = min(int(gene * Real(STEPS)), STEPS - 1);
        return step ^ step >> 1;
    }

    template <class Real> __device__ static Real decode(u32 gray) {
        for (int shift = 1; shift < BITS; shift *= 2) gray ^= gray >> shift;
        return (Real(gray) + Real(0.5)) * Real(1.0 / STEPS);
    }

    template <class S>
    __device__ static void propose(const S &search, int cell, typename S::Real *child) {
        const Random random = search.random(cell);
        const auto mothers = search.genes(tournament(search, random, MOTHER_SLOT));
        const auto fathers = search.genes(tournament(search, random, FATHER_SLOT));
        const int length = search.dimensions * BITS;
        const u64 crossover = random(search.dimensions + CROSSOVER_SLOT);
        const int cut = u32(crossover) < CROSSOVER_BELOW ? below(crossover >> 32, length) : length;

        search.each_gene([&](int k) {
            const u32 paternal = (1u << confine((S::gene(k) + 1) * BITS - cut, 0, BITS)) - 1;
            const u32 gray = (encode(mothers[k]) & ~paternal) | (encode(fathers[k]) & paternal);
            const u64 bits = random(S::gene(k));
            const u32 flip = u32(mutates(search, bits)) << below(bits >> 32, BITS);
            child[k] = decode<typename S::Real>(gray ^ flip);
        });
    }
};
