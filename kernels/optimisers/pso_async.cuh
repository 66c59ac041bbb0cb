// The swarm without barriers: a particle follows whatever its neighbours have published by then.
// A best position's version is odd while it is being written. A reader that keeps meeting a change
// follows its own best, which nobody else writes, so that no particle waits for another.
#pragma once
#include "pso.cuh"

struct PsoAsync : Pso {
    static constexpr bool SYNCHRONOUS = false;
    static constexpr int ATTEMPTS = 3;

    // Volatile accesses pass L1 by, which is not coherent between multiprocessors.
    template <class T> __device__ static volatile T &live(T &value) { return value; }

    template <class S> __device__ static void fence(const S &search) {
#ifdef __CUDA_ARCH__
        // All that the versions need; __threadfence() is the slower, sequentially consistent kind.
        if (search.spans_blocks)
            asm volatile("fence.acq_rel.gpu;" ::: "memory");
        else
            asm volatile("fence.acq_rel.cta;" ::: "memory");
#elif !defined(ON_HOST)
        __threadfence();
#endif
    }

    template <class S>
    __device__ static bool read_whole(const S &search, int particle, typename S::Real *point) {
        u32 &version = search.records(0)[particle].version;
        const u32 before = live(version);
        fence(search);
        search.each_gene([&](int k) { point[k] = live(search.array(0, particle)[k]); });
        fence(search);
        const u32 agreed = S::from_first_lane(before);
        const int whole = before % 2 == 0 && before == agreed && live(version) == before;
        return S::fold(whole, [](int one, int other) { return one & other; });
    }

    template <class S>
    __device__ static void publish(const S &search, int particle, const typename S::Real *point,
                                   double fitness) {
        Record &record = search.records(0)[particle];
        if (S::lane() == 0) live(record.version) = 2 * search.step - 1;
        S::sync();
        fence(search);
        search.each_gene([&](int k) { live(search.array(0, particle)[k]) = point[k]; });
        fence(search);
        S::sync();
        if (S::lane() == 0) live(record.fitness) = fitness, live(record.version) = 2 * search.step;
    }

    template <class S> __device__ static double own_fitness(const S &search, int particle) {
        return S::from_first_lane(double(live(search.records(0)[particle].fitness)));
    }

    template <class S>
    __device__ static void propose(const S &search, int particle, typename S::Real *point) {
        Record *records = search.records(0);
        int guide = particle;
        double best = own_fitness(search, particle);
        for (int which = 0; which < (search.plan.topology == RING ? 2 : 4); ++which) {
            const int other = search.neighbour(particle, which);
            const double fitness = live(records[other].fitness);
            if (fitness > best) best = fitness, guide = other;
        }
        guide = S::from_first_lane(guide);

        const auto own_best = search.array(0, particle);
        // A particle that guides itself reads like the others, or it would run far ahead of them.
#pragma unroll 1
        for (int attempt = 1; !read_whole(search, guide, point); ++attempt)
            if (attempt == ATTEMPTS) guide = particle;
        move(search, particle, own_best, point, point);
    }

    template <class S>
    __device__ static void accept(const S &search, int particle, const typename S::Real *point,
                                  double fitness) {
        if (fitness > own_fitness(search, particle)) publish(search, particle, point, fitness);
    }
};
