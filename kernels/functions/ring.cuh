// Several generations of the ring swarm in one launch, in shared memory.
//
// News travels one particle along the ring in a generation. So a block that takes an arc of the
// ring, and as many particles more at each end as there are generations to make, needs nothing from
// any other block. The extra particles are worked out by two blocks alike, and one fewer each time.
#pragma once
#include "../optimisers/pso.cuh"

constexpr int ARC_THREADS = 1024;  // No fewer than the particles that a block holds.

template <class T> struct Arc : T {
    using Real = typename T::Real;
    enum { BEST = 2, ARRAYS };  // After Pso's own.

    struct alignas(16) Particle {
        Random random;
        double fitness;
        int guide;
        Real arrays[ARRAYS][T::dimensions];
    };
    Particle *particles;

    // What Pso::move asks of a search.
    __device__ Random random(int i) const { return particles[i].random; }
    __device__ typename Population<T>::Genes own(int index, int i) const {
        return {particles[i].arrays[index] + T::lane()};
    }

    template <class Genes> __device__ static void copy(const Genes &from, const Genes &to) {
        typename T::Point point;
        T::each_gene([&](int k) { point[k] = from[k]; });
        T::each_gene([&](int k) { to[k] = point[k]; });
    }

    // Takes particles `start` to `start + length - 1` from `search` to generation
    // `result.generation`. Other blocks may read `search` at any time, so `result` lies elsewhere.
    // Both use copy 0 alone.
    template <class Objective>
    __device__ void advance(const Objective &objective, Search<T> search,
                            const Population<T> &result, int start, int length) const {
        const int warp = threadIdx.x / WARP, warps = ARC_THREADS / WARP, size = search.size;
        const int halo = result.generation - search.generation, held = length + 2 * halo;
        auto in_ring = [&](int i) { return (start + i + halo * (size - 1)) % size; };

        for (int i = warp; i < held; i += warps) {
            const int particle = in_ring(i);
            copy(search.own(Pso::POSITION, particle), own(Pso::POSITION, i));
            copy(search.own(Pso::VELOCITY, particle), own(Pso::VELOCITY, i));
            copy(search.array(0, particle), own(BEST, i));
        }
        // A thread also looks after one particle's guide and random numbers.
        const int mine = threadIdx.x, my_particle = in_ring(mine);
        if (mine < held) particles[mine].fitness = search.fitness(my_particle);
        __syncthreads();

        for (int first = 1; first <= halo; ++first, ++search.step) {
            const int end = held - first;
            if (first <= mine && mine < end) {
                int guide = mine;
                if (particles[mine - 1].fitness > particles[guide].fitness) guide = mine - 1;
                if (particles[mine + 1].fitness > particles[guide].fitness) guide = mine + 1;
                particles[mine].guide = guide;
                particles[mine].random = search.random(my_particle);
            }
            __syncthreads();
            u32 improved = 0, turn = 1;
            for (int i = first + warp; i < end; i += warps, turn *= 2) {
                typename T::Point point;
                const double best = particles[i].fitness;
                Pso::move(*this, i, own(BEST, i), own(BEST, particles[i].guide), point);
                const double fitness = search.noted(objective(point));
                if (fitness > best) {
                    improved |= turn;
                    __syncwarp();  // All lanes have read the old fitness.
                    if (T::lane() == 0) particles[i].fitness = fitness;
                }
            }
            __syncthreads();  // Until here, a best position may be some neighbour's guide.
            for (int i = first + warp; improved; i += warps, improved /= 2)
                if (improved % 2) copy(own(Pso::POSITION, i), own(BEST, i));
        }
        __syncthreads();

        for (int i = warp; i < length; i += warps) {
            copy(own(Pso::POSITION, halo + i), result.own(Pso::POSITION, start + i));
            copy(own(Pso::VELOCITY, halo + i), result.own(Pso::VELOCITY, start + i));
            copy(own(BEST, halo + i), result.array(0, start + i));
        }
        if (mine < length)
            result.records(result.generation)[start + mine] = {particles[halo + mine].fitness};
    }
};
