// Runs the optimiser that the macros name (Optimiser.macros in gpuseg/optimisation/registry.py) on
// any objective: see population.cuh.
#pragma once
#include "population.cuh"

#define QUOTED(text) #text
#define HEADER_OF(stem) QUOTED(stem.cuh)
#include HEADER_OF(OPTIMISER_STEM)

using Optimiser = OPTIMISER;

// The search that makes generation `step`. Without barriers there is only one set of records.
template <class Objective>
__device__ inline Search<Objective> search_at(int step, const Objective &objective, Plan plan,
                                              u32 run, void *memory, double *trace,
                                              bool spans_blocks) {
    const int read = Optimiser::SYNCHRONOUS ? step - 1 : 0;
    return {{{}, memory, plan.population, read}, objective, plan, run, trace, spans_blocks, step};
}

template <class Objective>
__device__ inline Population<Objective> population_after(int generation, Plan plan, void *memory) {
    return {{}, memory, plan.population, Optimiser::SYNCHRONOUS ? generation : 0};
}

// A team's share of generation 0.
template <class Objective>
__device__ inline void populate(const Search<Objective> &search, int team, int teams) {
    using T = Team<Objective>;
    for (int individual = team; individual < search.size; individual += teams) {
        typename T::Point point;
        Optimiser::scatter(search, individual, point);
        if (individual < search.objective.starts())
            T::each_gene([&](int k) { point[k] = search.objective.start(individual, T::gene(k)); });
        Optimiser::start(search, individual, point);
        search.replace(individual, point, search.evaluate(point));
    }
}

// A team's share of a later generation.
template <class Objective>
__device__ inline void breed(const Search<Objective> &search, int team, int teams) {
    for (int breeder = team; breeder < search.plan.breeders; breeder += teams)
        Optimiser::step(search, breeder);
}

// Sets leader() to the first of the fittest. The whole block calls this, after a barrier.
template <class Objective> __device__ inline void rank(const Population<Objective> &population) {
    __shared__ double fitness_of_warp[WARP];
    __shared__ int index_of_warp[WARP];
    double best = unfit();
    int index = 0;
    auto consider = [&](double fitness, int other) {
        if (fitness > best || (fitness == best && other < index)) best = fitness, index = other;
    };
    for (int i = threadIdx.x; i < population.size; i += blockDim.x)
        consider(population.fitness(i), i);
    auto across_warp = [&] {
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            consider(__shfl_xor_sync(ALL_LANES, best, distance),
                     __shfl_xor_sync(ALL_LANES, index, distance));
    };
    across_warp();
    if (threadIdx.x % WARP == 0)
        fitness_of_warp[threadIdx.x / WARP] = best, index_of_warp[threadIdx.x / WARP] = index;
    __syncthreads();
    if (threadIdx.x < WARP) {
        if (threadIdx.x < blockDim.x / WARP)
            consider(fitness_of_warp[threadIdx.x], index_of_warp[threadIdx.x]);
        across_warp();
        if (threadIdx.x == 0) population.leader() = index;
    }
    __syncthreads();
}

// Makes generations `first` to `last` with one block, and ends on a barrier.
template <class Objective>
__device__ inline void advance_in_block(const Objective &objective, Plan plan, u32 run,
                                        void *memory, double *trace, int first, int last) {
    const int team = threadIdx.x / Objective::LANES, teams = blockDim.x / Objective::LANES;
    if (first == 0) {
        populate(search_at(first++, objective, plan, run, memory, trace, false), team, teams);
        __syncthreads();
    }
    for (int step = first; step <= last; ++step) {
        const auto search = search_at(step, objective, plan, run, memory, trace, false);
        if (plan.ranked) rank(search);
        breed(search, team, teams);
        if (Optimiser::SYNCHRONOUS || step == last) __syncthreads();
    }
}

// A whole run by one block of any whole number of warps, all of whose threads call this.
//
// `memory` is Plan.memory_bytes() long and 16-byte aligned: shared if that fits, else global.
// `run` picks the random numbers. `trace` is null, or gets the best fitness up to each of the
// generations + 1. Any thread may then read the result's fitness(i) and load(i, point), and
// after rank(result), its leader().
template <class Objective>
__device__ inline Population<Objective> run_in_block(const Objective &objective, Plan plan, u32 run,
                                                     void *memory, double *trace = nullptr) {
    if (trace) {
        for (int i = threadIdx.x; i <= plan.generations; i += blockDim.x) trace[i] = unfit();
        __syncthreads();
    }
    advance_in_block(objective, plan, run, memory, trace, 0, plan.generations);
    if (trace && threadIdx.x == 0) {
        volatile double *best = trace;  // Written by atomics, which pass L1 by.
        for (int i = 1; i <= plan.generations; ++i) best[i] = fmax(best[i - 1], best[i]);
    }
    return population_after<Objective>(plan.generations, plan, memory);
}
