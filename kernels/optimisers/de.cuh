// Storn and Price's differential evolution, DE/rand/1/bin.
#pragma once
#include "population.cuh"

struct De : OptimiserDefaults {
    static constexpr double WEIGHT = 0.5, CROSSOVER = 0.9;

    template <class S, class Real>
    __device__ static void propose(const S &search, int target, Real *trial) {
        const Random random = search.random(target);
        const u64 bits = random(search.dimensions), more = random(search.dimensions + 1);
        // Three other individuals, counted on from the target. With under four, some coincide.
        const int one = below(bits >> 32, search.size - 1);
        int two = below(bits, max(search.size - 2, 0));
        int three = below(more >> 32, max(search.size - 3, 0));
        two += two >= one;
        three += three >= min(one, two);
        three += three >= max(one, two);
        auto genes = [&](int other) { return search.genes((target + 1 + other) % search.size); };
        const auto own = search.genes(target), base = genes(one);
        const auto plus = genes(two), minus = genes(three);

        const int surely_crossed = below(more, search.dimensions);
        search.each_gene([&](int k) {
            const Real mutant = base[k] + Real(WEIGHT) * (plus[k] - minus[k]);
            const Real wall = confine<Real>(mutant, 0, 1);
            const bool crossed = uniform<Real>(random(S::gene(k)) >> 32) < Real(CROSSOVER) ||
                                 S::gene(k) == surely_crossed;
            trial[k] = !crossed ? own[k] : mutant == wall ? mutant : (own[k] + wall) * Real(0.5);
        });
    }
};
