// What an optimiser works on. Optimisers maximise over the unit cube, and see an Objective as:
//
//   using Real = double;               the type of a gene: double or float
//   static constexpr int DIMENSIONS;
//   static constexpr int LANES;        threads to an individual: 1 (up to 32 dimensions) or WARP
//   double operator()(const Real *point) const;   the fitness; NaN counts as -infinity
//   int starts() const;                           how many individuals have a given start
//   Real start(int individual, int gene) const;
//
// With one lane, point[d] is gene d. With a warp, point[k] is gene k * WARP + lane, all lanes
// call together, and all must get the fitness.
#pragma once
#include "random.cuh"

enum Topology : int { VON_NEUMANN, RING, GLOBAL };

// Packed by Plan.arguments() in gpuseg/optimisation/registry.py.
struct Plan {
    u64 seed;
    int population;
    int generations;  // After generation 0, which is the start.
    int breeders;     // Steps, and so evaluations, in each of them.
    int torus_width;
    Topology topology;
    int ranked;  // Whether the optimiser needs to know the fittest individual.
};

__device__ inline double unfit() { return -INFINITY; }  // Under NVRTC that is no constexpr.

template <class Real> __device__ inline Real confine(Real value, Real low, Real high) {
    return value < low ? low : value > high ? high : value;
}

// Two instructions in place of four. No gene is NaN, so the result is the same.
template <> __device__ inline float confine(float value, float low, float high) {
    return fminf(fmaxf(value, low), high);
}

// The threads that share an individual.
template <class Objective> struct Team {
    using Real = typename Objective::Real;
    static constexpr int DIMENSIONS = Objective::DIMENSIONS, LANES = Objective::LANES;
    static constexpr int GENES = (DIMENSIONS + LANES - 1) / LANES;  // In each lane.
    static_assert(GENES <= 32 && (LANES == 1 || LANES == WARP));
    using Point = Real[GENES];

    __device__ static int lane() { return threadIdx.x % LANES; }
    __device__ static int gene(int k) { return k * LANES + lane(); }
    __device__ static bool holds(int k) {
        return (k + 1) * LANES <= DIMENSIONS || (k < GENES && gene(k) < DIMENSIONS);
    }

    // Calls visit(k) for each of this lane's genes; unrolled, so that points stay in registers.
    template <class Visit> __device__ static void each_gene(Visit visit) {
#pragma unroll
        for (int k = 0; k < GENES; ++k)
            if (holds(k)) visit(k);
    }

    template <class T, class Combine> __device__ static T fold(T value, Combine combine) {
        return LANES == 1 ? value : warp_reduce(value, combine);
    }
    __device__ static Real sum(Real value) {
        return fold(value, [](Real one, Real other) { return one + other; });
    }
    template <class T> __device__ static T from_first_lane(T value) {
        return LANES == 1 ? value : __shfl_sync(ALL_LANES, value, 0);
    }
    __device__ static void sync() {
        if (LANES > 1) __syncwarp();
    }
};

// An individual has two copies of its genes and overwrites the one that is not being read, so a
// generation needs a single barrier and an individual that stays the same is not copied.
struct alignas(16) Record {
    double fitness;
    int copy;
    u32 version;  // For optimisers that run without barriers.
};

// One run's memory, Plan.memory_bytes() long, as it stands after `generation`: the leader's index,
// two generations' records, two copies of the genes, then the optimiser's own arrays.
template <class Objective> struct Population : Team<Objective> {
    using T = Team<Objective>;
    using Real = typename T::Real;
    // Whole 32-byte sectors for each warp's row.
    static constexpr int ROW = T::LANES == 1 ? T::DIMENSIONS : (T::DIMENSIONS + 7) / 8 * 8;

    // A lane's genes of one individual. Either way, a warp's accesses are consecutive.
    struct Genes {
        Real *first;
        int population;
        __device__ Real &operator[](int k) const {
            return first[T::LANES == 1 ? k * population : k * WARP];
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
        const size_t within = T::LANES == 1 ? individual : size_t(individual) * ROW + T::lane();
        return {arrays + size_t(index) * size * ROW + within, size};
    }

    __device__ Record record(int individual) const { return records(generation)[individual]; }
    __device__ double fitness(int individual) const {
        return records(generation)[individual].fitness;
    }
    __device__ Genes genes(int individual) const {
        return array(record(individual).copy, individual);
    }
    __device__ Genes own(int index, int individual) const { return array(2 + index, individual); }

    // The whole point, for one thread of a one-lane objective; else this lane's part of it.
    __device__ void load(int individual, Real *point) const {
        const Genes stored = genes(individual);
        T::each_gene([&](int k) { point[k] = stored[k]; });
    }
};

// Raises a double by integer atomics: negative ones order the other way round.
__device__ inline void raise_to(double *best, double fitness) {
    if (!(fitness > *static_cast<volatile double *>(best))) return;
    const i64 bits = __double_as_longlong(fitness);
    if (bits >= 0)
        atomicMax(reinterpret_cast<i64 *>(best), bits);
    else
        atomicMin(reinterpret_cast<u64 *>(best), u64(bits));
}

// One run, making the generation after the one that it reads. In each generation, every
// individual must be either kept or replaced, by one team.
template <class Objective> struct Search : Population<Objective> {
    using T = Team<Objective>;
    using Real = typename T::Real;

    const Objective &objective;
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

    __device__ double evaluate(const Real *point) const {
        const double fitness = objective(point);
        if (trace && T::lane() == 0) raise_to(trace + step, fitness);
        return fitness == fitness ? fitness : unfit();
    }

    __device__ void keep(int individual) const {
        if (T::lane() == 0) this->records(step)[individual] = this->record(individual);
    }

    __device__ void replace(int individual, const Real *point, double fitness) const {
        const int copy = step ? 1 - this->record(individual).copy : 0;
        const auto stored = this->array(copy, individual);
        T::each_gene([&](int k) { stored[k] = point[k]; });
        if (T::lane() == 0) this->records(step)[individual] = {fitness, copy, 0};
    }

    __device__ void replace_if(bool wanted, int individual, const Real *point,
                               double fitness) const {
        wanted ? replace(individual, point, fitness) : keep(individual);
    }
};

// An optimiser derives from this, and adds `step(search, breeder)`.
struct OptimiserDefaults {
    static constexpr bool SYNCHRONOUS = true;

    // Chooses where an individual starts.
    template <class S>
    __device__ static void scatter(const S &search, int individual, typename S::Real *point) {
        const Random random = search.random(individual);
        S::each_gene(
            [&](int k) { point[k] = uniform<typename S::Real>(random(S::gene(k)) >> 32); });
    }

    // Fills the optimiser's own arrays.
    template <class S> __device__ static void start(const S &, int, const typename S::Real *) {}
};
