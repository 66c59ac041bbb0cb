// The optimisers behind one interface, so that the host compiles each once for all objectives.
#pragma once
#include "../../kernels/optimisers/population.cuh"
#include "../spreading.h"

template <class Real> struct AnyOptimiser {
    using S = Search<Team<Real, MOST_DIMENSIONS, 1>>;
    bool SYNCHRONOUS;
    void (*scatter)(const S &, int, Real *);
    void (*start)(const S &, int, const Real *);
    void (*propose)(const S &, int, Real *);
    void (*accept)(const S &, int, const Real *, double);

    template <class One> static void with_vectors(const S &search, int breeder, Real *point) {
        vectorised([&] { One::propose(search, breeder, point); });
    }

    template <class... Each> static const AnyOptimiser *list() {
        static const AnyOptimiser all[] = {
            {Each::SYNCHRONOUS, Each::scatter, Each::start, with_vectors<Each>, Each::accept}...};
        return all;
    }
};

// setup.py writes the file that defines these, in the order of gpuseg/optimisation/registry.py.
const AnyOptimiser<double> *every_optimiser(double);
const AnyOptimiser<float> *every_optimiser(float);
