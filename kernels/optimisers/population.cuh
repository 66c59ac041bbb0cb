// What an optimiser works on. Optimisers maximise over the unit cube.
#pragma once
#include "random.cuh"
#include "team.cuh"

enum Topology : int { VON_NEUMANN, RING, GLOBAL };

// Packed by Plan.arguments() in gpuseg/optimisation/registry.py.
struct Plan {
    u64 seed;
    int population;
    int generations;  // After generation 0, which is the start.
    int breeders;     // Steps, and so evaluations, in each of them.
    int torus_width;
    Topology topology;
    int ranked;     // Whether the optimiser needs to know the fittest individual.
    i64 optimiser;  // Its place in the registry, for the host.
};

__device__ inline double unfit() { return -INFINITY; }  // Under NVRTC that is no constexpr.

template <class Real> __device__ inline Real confine(Real value, Real low, Real high) {
    return value < low ? low : value > high ? high : value;
}

#ifndef ON_HOST
// Two instructions in place of four. No gene is NaN, so the result is the same.
template <> __device__ inline float confine(float value, float low, float high) {
    return fminf(fmaxf(value, low), high);
}
#endif

// An individual has two copies of its genes and overwrites the one that is not being read, so a
// generation needs a single barrier and an individual that stays the same is not copied.
struct alignas(16) Record {
    double fitness;
    int copy;
    u32 version;  // For optimisers that run without barriers.
};

// One run's memory, Plan.memory_bytes() long, as it stands after `generation`: the leader's index,
// two generations' records, two copies of the genes, then the optimiser's own arrays.
template <class T> struct Population : T {
    using Real = typename T::Real;
    static constexpr int COMMON_ARRAYS = ON_CARD ? 2 : 3;  // The host's third holds proposals.
    // On the card, a warp's accesses are consecutive. On the host, an individual's genes are.
    static constexpr bool INTERLEAVED = ON_CARD && T::LANES == 1;

    // A lane's genes of one individual.
    struct Genes {
        Real *first;
        int population;
        __device__ Real &operator[](int k) const {
            return first[k * (INTERLEAVED ? population : T::LANES)];
        }
    };

    void *memory;
    int size, generation;

    __device__ int &leader() const { return *static_cast<int *>(memory); }
    __device__ Record *records(int of_generation) const {
        return static_cast<Record *>(memory) + 1 + (of_generation & 1) * size;
    }
    __device__ Genes array(int index, int individual) const {
        Real *arrays = reinterpret_cast<Real *>(records(1) + size);
        // Whole 32-byte sectors for each warp's row.
        const int row = T::LANES == 1 ? this->dimensions : (this->dimensions + 7) / 8 * 8;
        const size_t within = INTERLEAVED ? individual : size_t(individual) * row + T::lane();
        return {arrays + size_t(index) * size * row + within, size};
    }

    __device__ Record record(int individual) const { return records(generation)[individual]; }
    __device__ double fitness(int individual) const {
        return records(generation)[individual].fitness;
    }
    __device__ Genes genes(int individual) const {
        return array(record(individual).copy, individual);
    }
    __device__ Genes own(int index, int individual) const {
        return array(COMMON_ARRAYS + index, individual);
    }

    // The whole point, for one thread of a one-lane objective; else this lane's part of it.
    __device__ void load(int individual, Real *point) const {
        const Genes stored = genes(individual);
        this->each_gene([&](int k) { point[k] = stored[k]; });
    }
};

// Raises a double by integer atomics: negative ones order the other way round.
__device__ inline void raise_to(double *best, double fitness) {
    if (!(fitness > *static_cast<volatile double *>(best))) return;
#ifdef ON_HOST
    *best = fitness;
#else
    const i64 bits = __double_as_longlong(fitness);
    if (bits >= 0)
        atomicMax(reinterpret_cast<i64 *>(best), bits);
    else
        atomicMin(reinterpret_cast<u64 *>(best), u64(bits));
#endif
}

// One run, making the generation after the one that it reads. In each generation, every
// individual must be either kept or replaced, by one team.
template <class T> struct Search : Population<T> {
    using Real = typename T::Real;

    Plan plan;
    u32 run;
    double *trace;  // Null, or the best fitness that each generation has met.
    bool spans_blocks;
    int step;  // The generation being made.

    __device__ Random random(int individual) const {
        return Random(plan.seed, run, step, individual);
    }

    // Ring: 0 and 1. Von Neumann: 0 to 3, on a torus wound as a helix, so that any size fits.
    __device__ int neighbour(int individual, int which) const {
        const int distance = which < 2 ? 1 : plan.torus_width;
        const int other = individual + (which & 1 ? distance : this->size - distance);
        return other < this->size ? other : other - this->size;
    }

    // Takes note of what an objective gave, and returns it as the fitness.
    __device__ double noted(double fitness) const {
        if (trace && T::lane() == 0) raise_to(trace + step, fitness);
        return fitness == fitness ? fitness : unfit();
    }

    __device__ void keep(int individual) const {
        if (T::lane() == 0) this->records(step)[individual] = this->record(individual);
    }

    __device__ void replace(int individual, const Real *point, double fitness) const {
        const int copy = step ? 1 - this->record(individual).copy : 0;
        const auto stored = this->array(copy, individual);
        this->each_gene([&](int k) { stored[k] = point[k]; });
        if (T::lane() == 0) this->records(step)[individual] = {fitness, copy, 0};
    }

    __device__ void replace_if(bool wanted, int individual, const Real *point,
                               double fitness) const {
        wanted ? replace(individual, point, fitness) : keep(individual);
    }
};

// An optimiser derives from this, and adds `propose(search, breeder, point)`, which fills in a
// point to try. Other breeders may propose theirs before this one's is accepted.
struct OptimiserDefaults {
    static constexpr bool SYNCHRONOUS = true;

    // Chooses where an individual starts.
    template <class S>
    __device__ static void scatter(const S &search, int individual, typename S::Real *point) {
        const Random random = search.random(individual);
        search.each_gene(
            [&](int k) { point[k] = uniform<typename S::Real>(random(S::gene(k)) >> 32); });
    }

    // Fills the optimiser's own arrays.
    template <class S> __device__ static void start(const S &, int, const typename S::Real *) {}

    // Keeps or replaces each individual that this breeder answers for.
    template <class S>
    __device__ static void accept(const S &search, int breeder, const typename S::Real *point,
                                  double fitness) {
        search.replace_if(fitness >= search.fitness(breeder), breeder, point, fitness);
    }
};
