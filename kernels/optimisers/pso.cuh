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
        search.each_gene([&](int k) {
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
        struct Gene {
            Real x, v, p, l;
        };
        auto load = [&](int k) { return Gene{position[k], velocity[k], best[k], guide[k]}; };
        search.each_gene(load, [&](int k, Gene gene) {
            const auto [x, v, p, l] = gene;
            const u64 bits = random(S::gene(k));
            const Real pull = uniform<Real>(bits >> 32) * (p - x) + uniform<Real>(bits) * (l - x);
            const Real speed =
                confine<Real>(Real(INERTIA) * v + Real(PULL) * pull, -TOP_SPEED, TOP_SPEED);
            const Real free = x + speed, held = confine<Real>(free, 0, 1);
            position[k] = point[k] = held;
            velocity[k] = held == free ? speed : speed * Real(REBOUND);
        });
    }

    template <class S>
    __device__ static void propose(const S &search, int particle, typename S::Real *point) {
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
        move(search, particle, search.array(own.copy, particle), search.array(best.copy, guide),
             point);
    }

    template <class S>
    __device__ static void accept(const S &search, int particle, const typename S::Real *point,
                                  double fitness) {
        search.replace_if(fitness > search.fitness(particle), particle, point, fitness);
    }
};
