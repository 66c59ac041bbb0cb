// A generational genetic algorithm with binary tournaments and one elite.
#pragma once
#include "genetics.cuh"

struct Ga : Generational {
    template <class S>
    __device__ static void propose(const S &search, int cell, typename S::Real *child) {
        const Random random = search.random(cell);
        mate(search, random, tournament(search, random, MOTHER_SLOT),
             tournament(search, random, FATHER_SLOT), child);
    }
};
