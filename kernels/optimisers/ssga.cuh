// A steady-state genetic algorithm. Parents come from anywhere, but each breeder has four cells
// of its own to hold the losers' tournament in, so that no two children claim the same cell.
#pragma once
#include "genetics.cuh"

struct Ssga : OptimiserDefaults {
    template <class S>
    __device__ static void propose(const S &search, int breeder, typename S::Real *child) {
        const Random random = search.random(breeder);
        mate(search, random, tournament(search, random, MOTHER_SLOT),
             tournament(search, random, FATHER_SLOT), child);
    }

    template <class S>
    __device__ static void accept(const S &search, int breeder, const typename S::Real *child,
                                  double fitness) {
        const int breeders = search.plan.breeders;
        int loser = breeder;
        for (int cell = breeder + breeders; cell < search.size; cell += breeders)
            if (search.fitness(cell) < search.fitness(loser)) loser = cell;
        for (int cell = breeder; cell < search.size; cell += breeders)
            search.replace_if(cell == loser && fitness >= search.fitness(cell), cell, child,
                              fitness);
    }
};
