// A cellular genetic algorithm: each cell of a torus mates with the fitter of two neighbours.
#pragma once
#include "genetics.cuh"

struct Cga : OptimiserDefaults {
    template <class S>
    __device__ static void propose(const S &search, int cell, typename S::Real *child) {
        const Random random = search.random(cell);
        const u64 bits = random(search.dimensions + FATHER_SLOT);
        const int one = below(bits >> 32, 4), other = (one + 1 + below(bits, 3)) % 4;
        const int father =
            fitter(search, search.neighbour(cell, one), search.neighbour(cell, other));
        mate(search, random, cell, father, child);
    }
};
