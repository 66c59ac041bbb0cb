// Which optimiser a plan has, and how proposed points reach the objective.
//
// try_each() takes every `stride`th index from `first` up to `end`. For each it calls
// propose(index, point), and then accept(index, point, fitness). breed_each() does so with the
// optimiser's own two.
#pragma once
#include "population.cuh"

#ifdef ON_HOST
#include "../../loops/spreading.h"

// Some of the indices to try, whose points lie one after another.
template <class Real> struct Trials {
    int first, stride, count, dimensions;
    Real *points;
    const double *fitness;

    template <class Visit> void each(Visit visit) const {
        for (int i = 0; i < count; ++i) visit(first + i * stride, points + i64(i) * dimensions, i);
    }
};

// The optimisers behind one interface, so that the host compiles each once for all objectives.
template <class Real> struct AnyOptimiser {
    using S = Search<Team<Real, MOST_DIMENSIONS, 1>>;
    bool SYNCHRONOUS;
    void (*scatter)(const S &, int, Real *);
    void (*start)(const S &, int, const Real *);
    void (*propose)(const S &, Trials<Real>);
    void (*accept)(const S &, Trials<Real>);

    // One pair of thresholds is by far the commonest problem, so it is compiled by itself.
    template <class Step> static void take(const S &given, Trials<Real> trials, Step step) {
        vectorised([&] {
            auto with = [&](int dimensions) {
                S search = given;
                search.dimensions = dimensions;
                trials.each([&](auto... trial) { step(search, trial...); });
            };
            given.dimensions == 2 ? with(2) : with(given.dimensions);
        });
    }

    template <class One> static void propose_by(const S &search, Trials<Real> trials) {
        take(search, trials, [](const S &own, int breeder, Real *point, int) {
            One::propose(own, breeder, point);
        });
    }

    template <class One> static void accept_by(const S &search, Trials<Real> trials) {
        take(search, trials, [=](const S &own, int breeder, Real *point, int i) {
            One::accept(own, breeder, point, trials.fitness[i]);
        });
    }

    template <class... Each> static const AnyOptimiser *list() {
        static const AnyOptimiser all[] = {
            {Each::SYNCHRONOUS, Each::scatter, Each::start, propose_by<Each>, accept_by<Each>}...};
        return all;
    }
};

// setup.py writes the file that defines these, in the order of gpuseg/optimisation/registry.py.
const AnyOptimiser<double> *every_optimiser(double);
const AnyOptimiser<float> *every_optimiser(float);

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
void try_all(const Objective &objective, const Search<T> &search, int first, int end, int stride,
             Propose propose, Accept accept) {
    constexpr int AT_ONCE = 32;
    const int count = (end - first + stride - 1) / stride;
    if (count <= 0) return;
    std::vector<double> fitness(count);
    auto trials = [&](int from, int most) {
        return Trials<typename T::Real>{first + from * stride,     stride,
                                        min(most, count - from),   search.dimensions,
                                        &search.array(2, from)[0], &fitness[from]};
    };
    for (int i = 0; i < count; i += AT_ONCE) heed_signals(), propose(search, trials(i, AT_ONCE));
    evaluate_all(objective, &search.array(2, 0)[0], count, fitness.data());
    for (double &own : fitness) own = search.noted(own);
    accept(search, trials(0, count));
}

template <class Objective, class T, class Propose, class Accept>
void try_each(const Objective &objective, const Search<T> &search, int first, int end, int stride,
              Propose propose, Accept accept) {
    try_all(
        objective, search, first, end, stride,
        [&](auto &, auto trials) {
            trials.each([&](int at, auto *point, int) { propose(at, point); });
        },
        [&](auto &, auto trials) {
            trials.each([&](int at, auto *point, int i) { accept(at, point, trials.fitness[i]); });
        });
}

template <class Objective, class T>
void breed_each(const Objective &objective, const Search<T> &search, int first, int end,
                int stride) {
    const auto &optimiser = optimiser_of<T>(search.plan);
    try_all(objective, search, first, end, stride, optimiser.propose, optimiser.accept);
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

template <class Objective, class T>
__device__ inline void breed_each(const Objective &objective, const Search<T> &search, int first,
                                  int end, int stride) {
    auto propose = [&](int breeder, auto *point) { OPTIMISER::propose(search, breeder, point); };
    auto accept = [&](int breeder, auto *point, double fitness) {
        OPTIMISER::accept(search, breeder, point, fitness);
    };
    try_each(objective, search, first, end, stride, propose, accept);
}
#endif
