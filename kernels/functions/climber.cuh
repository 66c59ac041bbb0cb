// The coordinate search of MTS (Tseng and Chen): try -radius, then +radius / 2, on each axis, and
// halve the radius after a sweep with no gain. Each trial follows from the last, so one team
// climbs.
#pragma once
#include "../optimisers/population.cuh"

struct Climber {
    static constexpr double WIDEST = 0.4;

    double fitness, radius = WIDEST;
    int axis = 0;
    bool upward = false, gained = false;

    template <class Objective>
    __device__ void climb(const Objective &objective, typename Objective::Real *point,
                          i64 evaluations) {
        using T = typename Objective::Team;
        using Real = typename T::Real;
#pragma unroll 1
        for (; evaluations > 0; --evaluations) {
            const Real step = upward ? radius / 2 : -radius;
            typename T::Point trial;
            objective.each_gene([&](int k) {
                trial[k] = T::gene(k) == axis ? confine<Real>(point[k] + step, 0, 1) : point[k];
            });
            const double reached = objective(trial);
            const bool better = reached > fitness;
            if (better) {
                fitness = reached, gained = true;
                objective.each_gene([&](int k) { point[k] = trial[k]; });
            }
            upward = !(better || upward);
            if (!upward && ++axis == objective.dimensions) {
                constexpr double NARROWEST = sizeof(Real) == 8 ? 1e-15 : 1e-8;
                if (!gained) radius = radius / 2 >= NARROWEST ? radius / 2 : WIDEST;
                axis = 0, gained = false;
            }
        }
    }
};
