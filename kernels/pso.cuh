// A synchronous constriction swarm on a von Neumann torus, maximising over the unit cube.
// One block flies one swarm from start to finish, a thread to a particle.
#pragma once
#include "random.cuh"

constexpr int MAX_PARTICLES = 1024;
constexpr double INERTIA = 0.72984, PULL = 1.49618, TOP_SPEED = 0.5;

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
