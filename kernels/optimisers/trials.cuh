// Which optimiser a plan has, and how proposed points reach the objective.
//
// try_each() takes every `stride`th index from `first` up to `end`. For each it calls
// propose(index, point), and then accept(index, point, fitness).
#pragma once
#include "population.cuh"

#ifdef ON_HOST
#include "../../loops/search/blocks.h"
#include "../../loops/search/optimisers.h"

template <class T> const auto &optimiser_of(const Plan &plan) {
    return every_optimiser(typename T::Real())[plan.optimiser];
}

// An objective may have its own form of this, if it is quicker on many points at once.
template <class Objective, class Real>
void evaluate_all(const Objective &objective, const Real *points, int count, double *fitness) {
    for (int i = 0; i < count; ++i) {
        if (i % 1024 == 1023) heed_signals();
        fitness[i] = objective(points + i64(i) * objective.dimensions);
    }
}

// All are proposed before any is accepted, so that a Python function gets them in one array.
template <class Objective, class T, class Propose, class Accept>
void try_each(const Objective &objective, const Search<T> &search, int first, int end, int stride,
              Propose propose, Accept accept) {
    const int count = (end - first + stride - 1) / stride;
    auto point = [&](int i) { return &search.array(2, i)[0]; };
    for (int i = 0; i < count; ++i) {
        if (i % 32 == 0) heed_signals();
        propose(first + i * stride, point(i));
    }
    std::vector<double> fitness(count);
    if (count) evaluate_all(objective, point(0), count, fitness.data());
    for (int i = 0; i < count; ++i) accept(first + i * stride, point(i), search.noted(fitness[i]));
}

#else
// The macros are Optimiser.macros in gpuseg/optimisation/registry.py.
#define QUOTED(text) #text
#define HEADER_OF(stem) QUOTED(stem.cuh)
#include HEADER_OF(OPTIMISER_STEM)

template <class T> __device__ inline OPTIMISER optimiser_of(const Plan &) { return {}; }

template <class Objective, class T, class Propose, class Accept>
__device__ inline void try_each(const Objective &objective, const Search<T> &search, int first,
                                int end, int stride, Propose propose, Accept accept) {
    for (int index = first; index < end; index += stride) {
        typename T::Point point;
        propose(index, point);
        accept(index, point, search.noted(objective(point)));
    }
}
#endif
