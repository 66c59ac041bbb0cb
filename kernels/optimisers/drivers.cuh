// Runs an optimiser on an objective, which derives from a Team and has:
//
//   double operator()(const Real *point) const;   the fitness; NaN counts as -infinity
//   int starts() const;                           how many individuals have a given start
//   Real start(int individual, int gene) const;
//
// All lanes of a team call it together, and all must get the fitness.
#pragma once
#include "trials.cuh"

template <class T>
__device__ inline Population<T> population_after(int generation, const T &team, const Plan &plan,
                                                 void *memory) {
    // Without barriers there is only one set of records.
    return {team, memory, plan.population, optimiser_of<T>(plan).SYNCHRONOUS ? generation : 0};
}

// The search that makes generation `step`.
template <class T>
__device__ inline Search<T> search_at(int step, const T &team, const Plan &plan, u32 run,
                                      void *memory, double *trace, bool spans_blocks) {
    return {population_after(step - 1, team, plan, memory), plan, run, trace, spans_blocks, step};
}

// A team's share of generation 0.
template <class Objective, class T>
__device__ inline void populate(const Objective &objective, const Search<T> &search, int team,
                                int teams) {
    const auto &optimiser = optimiser_of<T>(search.plan);
    auto propose = [&](int individual, auto *point) {
        optimiser.scatter(search, individual, point);
        if (individual < objective.starts())
            search.each_gene([&](int k) { point[k] = objective.start(individual, T::gene(k)); });
        optimiser.start(search, individual, point);
    };
    try_each(objective, search, team, search.size, teams, propose,
             [&](int individual, auto *point, double fitness) {
                 search.replace(individual, point, fitness);
             });
}

// A team's share of a later generation: every `stride`th breeder from `first` up to `end`.
template <class Objective, class T>
__device__ inline void breed(const Objective &objective, const Search<T> &search, int first,
                             int end, int stride) {
    const auto &optimiser = optimiser_of<T>(search.plan);
    // The host has no races, so it imitates them: interleaved groups take turns.
    const int groups = ON_CARD || optimiser.SYNCHRONOUS ? 1 : 3;
    for (int group = 0; group < groups; ++group)
        breed_each(objective, search, first + group, end, stride * groups);
}

// Sets leader() to the first of the fittest. The whole block calls this, after a barrier.
template <class T> __device__ inline void rank(const Population<T> &population) {
    Candidate best{unfit(), 0};
    for (int i = threadIdx.x; i < population.size; i += blockDim.x)
        best = better(best, {population.fitness(i), i});
    best = block_best(best);
    if (threadIdx.x == 0) population.leader() = best.number;
    __syncthreads();
}

// Makes generations `first` to `last` with one block, and ends on a barrier.
template <class Objective>
__device__ inline void advance_in_block(const Objective &objective, Plan plan, u32 run,
                                        void *memory, double *trace, int first, int last) {
    using T = typename Objective::Team;
    const int team = threadIdx.x / T::LANES, teams = blockDim.x / T::LANES;
    if (first == 0) {
        populate(objective, search_at<T>(first++, objective, plan, run, memory, trace, false), team,
                 teams);
        __syncthreads();
    }
    for (int step = first; step <= last; ++step) {
        const auto search = search_at<T>(step, objective, plan, run, memory, trace, false);
        if (plan.ranked) rank(search);
        breed(objective, search, team, plan.breeders, teams);
        if (optimiser_of<T>(plan).SYNCHRONOUS || step == last) __syncthreads();
    }
}

// Generations `first` to `last` of a run, by one block of any whole number of warps, all of whose
// threads call this. Only global memory lasts from one such stretch to the next.
//
// `memory` is Plan.memory_bytes() long and 16-byte aligned: shared if that fits, else global.
// `run` picks the random numbers. `trace` is null, or gets the best fitness up to each of the
// generations + 1. Any thread may then read the result's fitness(i) and load(i, point), and
// after rank(result), its leader().
template <class Objective>
__device__ inline auto run_in_block(const Objective &objective, Plan plan, u32 run, void *memory,
                                    double *trace, int first, int last) {
    if (trace && first == 0) {
        for (int i = threadIdx.x; i <= plan.generations; i += blockDim.x) trace[i] = unfit();
        __syncthreads();
    }
    advance_in_block(objective, plan, run, memory, trace, first, last);
    if (trace && last == plan.generations && threadIdx.x == 0) {
        volatile double *best = trace;  // Written by atomics, which pass L1 by.
        for (int i = 1; i <= plan.generations; ++i) best[i] = fmax(best[i - 1], best[i]);
    }
    return population_after<typename Objective::Team>(last, objective, plan, memory);
}
