// A steady-state genetic algorithm. Parents come from anywhere, but each breeder has four cells
// of its own to hold the losers' tournament in, so that no two children claim the same cell.
#pragma once
#include "ga.cuh"

struct Ssga : Ga {
    template <class S, class Real>
    __device__ static void accept(const S &search, int breeder, const Real *child, double fitness) {
        const int breeders = search.plan.breeders;
        int loser = breeder;
        for (int cell = breeder + breeders; cell < search.size; cell += breeders)
            if (search.fitness(cell) < search.fitness(loser)) loser = cell;
        for (int cell = breeder; cell < search.size; cell += breeders)
            search.replace_if(cell == loser && fitness >= search.fitness(cell), cell, child,
                              fitness);
    }
};
