// A synchronous constriction swarm. The population holds each particle's best position.
#pragma once
#include "population.cuh"

constexpr double INERTIA = 0.72984, PULL = 1.49618, TOP_SPEED = 0.5;
constexpr double REBOUND = -0.5;  // Without it, in many dimensions some always stick to a wall.

struct Pso : OptimiserDefaults {
    enum { POSITION, VELOCITY };

    template <class S>
    __device__ static void start(const S &search, int particle, const typename S::Real *point) {
        using Real = typename S::Real;
        const Random random = search.random(particle);
        S::each_gene([&](int k) {
            search.own(POSITION, particle)[k] = point[k];
            search.own(VELOCITY, particle)[k] =
                (uniform<Real>(random(S::gene(k))) - point[k]) * Real(0.5);
        });
    }

    // Moves a particle, and leaves its new position in `point` too.
    template <class S, class Best, class Guide>
    __device__ static void move(const S &search, int particle, const Best &best, const Guide &guide,
                                typename S::Real *point) {
        using Real = typename S::Real;
        const Random random = search.random(particle);
        const auto position = search.own(POSITION, particle);
        const auto velocity = search.own(VELOCITY, particle);
        // The compiler moves no load ahead of a store, so several genes are loaded at a time.
        constexpr int AT_ONCE = 4;
#pragma unroll
        for (int first = 0; first < S::GENES; first += AT_ONCE) {
            Real x[AT_ONCE], v[AT_ONCE], p[AT_ONCE], l[AT_ONCE];
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j)
                if (const int k = first + j; S::holds(k))
                    x[j] = position[k], v[j] = velocity[k], p[j] = best[k], l[j] = guide[k];
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j)
                if (const int k = first + j; S::holds(k)) {
                    const u64 bits = random(S::gene(k));
                    const Real pull = uniform<Real>(bits >> 32) * (p[j] - x[j]) +
                                      uniform<Real>(bits) * (l[j] - x[j]);
                    const Real speed = confine<Real>(Real(INERTIA) * v[j] + Real(PULL) * pull,
                                                     -TOP_SPEED, TOP_SPEED);
                    const Real free = x[j] + speed;
                    position[k] = point[k] = confine<Real>(free, 0, 1);
                    velocity[k] = point[k] == free ? speed : speed * Real(REBOUND);
                }
        }
    }

    template <class S> __device__ static void step(const S &search, int particle) {
        const Record own = search.record(particle);
        int guide = particle;
        Record best = own;
        auto consider = [&](int other) {
            const Record record = search.record(other);
            if (record.fitness > best.fitness) best = record, guide = other;
        };
        if (search.plan.topology == GLOBAL) {
            consider(search.leader());
        } else {
            for (int which = 0; which < 2; ++which) consider(search.neighbour(particle, which));
            if (search.plan.topology == VON_NEUMANN)
                for (int which = 2; which < 4; ++which) consider(search.neighbour(particle, which));
        }
        typename S::Point point;
        move(search, particle, search.array(own.copy, particle), search.array(best.copy, guide),
             point);
        const double fitness = search.evaluate(point);
        search.replace_if(fitness > own.fitness, particle, point, fitness);
    }
};
