// A generational genetic algorithm with binary tournaments and one elite.
#pragma once
#include "genetics.cuh"

struct Ga : OptimiserDefaults {
    template <class S> __device__ static void step(const S &search, int cell) {
        const Random random = search.random(cell);
        typename S::Point child;
        mate(search, random, tournament(search, random, MOTHER_SLOT),
             tournament(search, random, FATHER_SLOT), child);
        succeed(search, cell, child);
    }
};
