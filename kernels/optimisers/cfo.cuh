// Central Force Optimization, after Formato: each probe falls toward all the fitter ones. Masses
// are fitnesses scaled to [0, 1], so that the objective's units do not matter. Nothing pulls the
// leader, so the best point is never lost.
#pragma once
#include "population.cuh"

struct Cfo : OptimiserDefaults {
    enum { LOW, HIGH };  // The box. Every probe keeps a copy, which saves a barrier.
    static constexpr int SHRINK_EVERY = 20;
    static constexpr double GRAVITY = 2, NEAREST = 0x1p-100;

    // Along lines parallel to the axes, which cross at the run's only random point.
    template <class S>
    __device__ static void scatter(const S &search, int probe, typename S::Real *point) {
        using Real = typename S::Real;
        OptimiserDefaults::scatter(search, 0, point);
        search.each_gene([&](int k) {
            if (S::gene(k) == probe % search.dimensions)
                point[k] = (Real(probe) + Real(0.5)) / Real(search.size);
        });
    }

    template <class S>
    __device__ static void start(const S &search, int probe, const typename S::Real *) {
        search.each_gene(
            [&](int k) { search.own(LOW, probe)[k] = 0, search.own(HIGH, probe)[k] = 1; });
    }

    template <class S>
    __device__ static void add_pulls(const S &search, int probe, const typename S::Real *point,
                                     typename S::Real *pull) {
        using Real = typename S::Real;
        const double top = search.fitness(search.leader());
        double bottom = top;
        for (int other = S::lane(); other < search.size; other += S::LANES)
            if (const double fitness = search.fitness(other); fitness > unfit())
                bottom = min(bottom, fitness);
        bottom = S::fold(bottom, [](double one, double other) { return fmin(one, other); });
        const double own = fmax(search.fitness(probe), bottom), scale = 1 / (top - bottom);

        for (int other = 0; other < search.size; ++other) {
            const Real mass = (search.fitness(other) - own) * scale;
            if (!(mass > 0 && mass < 2)) continue;  // An infinite range gives NaN or infinity.
            const auto there = search.genes(other);
            Real squared = 0;
            search.each_gene(
                [&](int k) { squared += (there[k] - point[k]) * (there[k] - point[k]); });
            const Real strength = mass * mass / (S::sum(squared) + Real(NEAREST));
            search.each_gene([&](int k) { pull[k] += strength * (there[k] - point[k]); });
        }
    }

    template <class S>
    __device__ static void propose(const S &search, int probe, typename S::Real *point) {
        using Real = typename S::Real;
        typename S::Point pull;
        search.each_gene([&](int k) { pull[k] = 0; });
        search.load(probe, point);
        add_pulls(search, probe, point, pull);

        const auto best = search.genes(search.leader());
        const auto lows = search.own(LOW, probe), highs = search.own(HIGH, probe);
        const Real fraction = Real((search.step + 8) % 19 + 1) * Real(0.05);
        search.each_gene([&](int k) {
            Real low = lows[k], high = highs[k];
            if (search.step % SHRINK_EVERY == 0) {
                lows[k] = low = (low + best[k]) * Real(0.5);
                highs[k] = high = (high + best[k]) * Real(0.5);
            }
            const Real moved = point[k] + pull[k] * Real(GRAVITY / search.size);
            const Real inside = confine(point[k], low, high);
            point[k] = moved < low    ? low + fraction * (inside - low)
                       : moved > high ? high - fraction * (high - inside)
                                      : moved;
        });
    }

    template <class S>
    __device__ static void accept(const S &search, int probe, const typename S::Real *point,
                                  double fitness) {
        search.replace_if(probe != search.leader(), probe, point, fitness);
    }
};
