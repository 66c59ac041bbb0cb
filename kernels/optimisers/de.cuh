// Storn and Price's differential evolution: DE/best/1/bin, with the settings that SciPy gives it.
#pragma once
#include "population.cuh"

struct De : OptimiserDefaults {
    static constexpr double LEAST_WEIGHT = 0.5, CROSSOVER = 0.7;

    template <class S, class Real>
    __device__ static void propose(const S &search, int target, Real *trial) {
        const Random random = search.random(target);
        const u64 bits = random(search.dimensions), more = random(search.dimensions + 1);
        // Two other individuals, counted on from the target. With under three, some coincide.
        const int one = below(bits >> 32, search.size - 1);
        const int two = below(bits, max(search.size - 2, 0));
        auto genes = [&](int other) { return search.genes((target + 1 + other) % search.size); };
        const auto own = search.genes(target), best = search.genes(search.leader());
        const auto plus = genes(one), minus = genes(two + (two >= one));

        const Real weight = Real(LEAST_WEIGHT) + Real(1 - LEAST_WEIGHT) * uniform<Real>(more >> 32);
        const int surely_crossed = below(more, search.dimensions);
        search.each_gene([&](int k) {
            const Real mutant = best[k] + weight * (plus[k] - minus[k]);
            const Real wall = confine<Real>(mutant, 0, 1);
            const bool crossed = uniform<Real>(random(S::gene(k)) >> 32) < Real(CROSSOVER) ||
                                 S::gene(k) == surely_crossed;
            trial[k] = !crossed ? own[k] : mutant == wall ? mutant : (own[k] + wall) * Real(0.5);
        });
    }
};
