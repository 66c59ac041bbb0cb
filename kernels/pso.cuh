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

constexpr int MAX_PARTICLES = 1024;

struct Swarm {
    u64 seed;
    int particles, steps, torus_width, unused;
};

__device__ inline double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

// Leaves the thread's best position in `best`. Threads beyond the swarm repeat a particle.
template <class Objective>
__device__ double fly(const Objective &objective, Swarm swarm, double *best) {
    constexpr int D = Objective::DIMENSIONS;
    __shared__ double shown_best[D][MAX_PARTICLES], shown_score[MAX_PARTICLES];
    const int own = threadIdx.x % swarm.particles;
    const int offsets[] = {-1, 1, -swarm.torus_width, swarm.torus_width};
    int neighbours[4];
    for (int i = 0; i < 4; ++i)
        neighbours[i] = (own + offsets[i] + swarm.particles) % swarm.particles;

    double position[D], velocity[D];
    for (int d = 0; d < D; ++d) {
        const Draw draw = uniform_pair(swarm.seed, 0, own, d);
        best[d] = position[d] = own ? draw.first : objective.safe_point(d);
        velocity[d] = (draw.second - position[d]) * 0.5;
    }
    double best_score = objective(position);

    for (int step = 1; step <= swarm.steps; ++step) {
        __syncthreads();
        shown_score[threadIdx.x] = best_score;
        for (int d = 0; d < D; ++d) shown_best[d][threadIdx.x] = best[d];
        __syncthreads();

        int leader = own;
        double leader_score = best_score;
        for (const int neighbour : neighbours)
            if (shown_score[neighbour] > leader_score)
                leader_score = shown_score[leader = neighbour];
        for (int d = 0; d < D; ++d) {
            const Draw draw = uniform_pair(swarm.seed, step, own, d);
            const double pull = draw.first * (best[d] - position[d]) +
                                draw.second * (shown_best[d][leader] - position[d]);
            velocity[d] = clamp(INERTIA * velocity[d] + PULL * pull, -TOP_SPEED, TOP_SPEED);
            position[d] = clamp(position[d] + velocity[d], 0.0, 1.0);
        }
        const double score = objective(position);
        if (score > best_score) {
            best_score = score;
            for (int d = 0; d < D; ++d) best[d] = position[d];
        }
    }
    return best_score;
}
