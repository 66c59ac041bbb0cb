// Adaptive resolution for mixed-integer problems, after Munawar et al. A round is a short run in a
// window, with the last elite among its starts, and a climb from its leader. Each variable's window
// then shrinks around the elite, faster as the population's entropy along it falls. When rounds
// stop gaining, the search has collapsed and restarts: one time in four in the whole box, and
// otherwise with one integer of the best point changed, since the reals must move along with it.
#pragma once
#include "../optimisers/drivers.cuh"
#include "climber.cuh"
#include "problem.cuh"

// A run's best point so far.
struct Elite {
    Climber climber;
    real point[DIM];
};

struct Window {
    double last_fitness;
    int stalled, seeded;
    real low[DIM], width[DIM], elite[DIM];

    __device__ real outside(int gene, real place) const {
        return min(low[gene] + width[gene] * place, real(1));
    }
};

template <class Objective> struct WindowedObjective : Lanes {
    const Objective &objective;
    const Window &window;

    __device__ void place(const real *point, real *outside) const {
        each_gene([&](int k) { outside[k] = window.outside(gene(k), point[k]); });
    }

    __device__ double operator()(const real *point) const {
        Point outside;
        place(point, outside);
        return objective(outside);
    }

    __device__ int starts() const { return window.seeded; }
    __device__ real start(int, int gene) const {
        return confine<real>((window.elite[gene] - window.low[gene]) / window.width[gene], 0, 1);
    }
};

struct Narrowing {
    static constexpr int BINS = 16, PATIENCE = 2;
    static constexpr double NARROWEST = 0x1p-20, LEAST_INTEGERS = 3;
    static constexpr double REFINING_RADIUS = 0x1p-6, LEAST_GAIN = 1e-4;
    static constexpr u64 ROUND_STRIDE = 0xD1B54A32D192ED03ull;

    const Variables &variables;
    Window &window;
    Elite &best;

    __device__ void open() const {
        for (int gene = threadIdx.x; gene < variables.dimensions; gene += blockDim.x)
            window.low[gene] = 0, window.width[gene] = 1;
        if (threadIdx.x == 0) window.last_fitness = unfit(), window.stalled = window.seeded = 0;
    }

    // Opens the real variables only, and holds the integers one step away from the best point's.
    __device__ void open_beside_best(u64 bits) const {
        int integers = 0;
        for (int gene = 0; gene < variables.dimensions; ++gene)
            integers += variables.whole[gene] != 0;
        int to_skip = below(bits >> 32, integers);
        for (int gene = 0; gene < variables.dimensions; ++gene) {
            if (!variables.whole[gene]) continue;
            const real values = variables.span[gene];
            real value = min(floor(best.point[gene] * values), values - 1);
            if (to_skip-- == 0) value += value == 0 || (bits & 1 && value < values - 1) ? 1 : -1;
            window.low[gene] = min(value, values - 1) / values;
            window.width[gene] = 1 / values;
        }
    }

    // The bins that the population fills, in effect: e to its collision entropy.
    template <class P> __device__ static double filled_bins(const P &population, int gene) {
        int counts[BINS] = {};
        for (int i = 0; i < population.size; ++i) {
            // Thread `gene` is in the lane that holds that gene.
            const int bin = min(int(population.genes(i)[gene / Lanes::LANES] * BINS), BINS - 1);
#pragma unroll
            for (int each = 0; each < BINS; ++each) counts[each] += each == bin;
        }
        double collisions = 0;
#pragma unroll
        for (int each = 0; each < BINS; ++each) collisions += double(counts[each]) * counts[each];
        return double(population.size) * population.size / collisions;
    }

    template <class P> __device__ void narrow(const P &population) const {
        for (int gene = threadIdx.x; gene < variables.dimensions; gene += blockDim.x) {
            const real kept = filled_bins(population, gene) / BINS;
            const real least = variables.whole[gene] ? real(LEAST_INTEGERS) / variables.span[gene]
                                                     : real(NARROWEST);
            const real width = min(max(window.width[gene] * kept, least), real(1));
            window.width[gene] = width;
            window.low[gene] = confine<real>(window.elite[gene] - width * real(0.5), 0, 1 - width);
        }
    }

    template <class Objective, class P>
    __device__ void refine(const Objective &windowed, const P &population, int refinements,
                           bool first) const {
        Lanes::Point point;
        population.load(population.leader(), point);
        Climber climber{population.fitness(population.leader()), REFINING_RADIUS};
        climber.climb(windowed, point, refinements);
        const double reached = climber.fitness;
        const bool record = first || reached > best.climber.fitness;
        variables.each_gene([&](int k) {
            const int gene = Lanes::gene(k);
            window.elite[gene] = window.outside(gene, point[k]);
            if (record) best.point[gene] = window.elite[gene];
        });
        Lanes::sync();
        if (threadIdx.x == 0) {
            if (record) best.climber = {reached};
            const bool gained = reached - window.last_fitness > LEAST_GAIN * fabs(reached);
            window.stalled = gained ? 0 : window.stalled + 1;
            window.last_fitness = reached, window.seeded = 1;
        }
    }

    // The whole block calls this. It ends on a barrier.
    template <class Objective>
    __device__ void play_round(const Objective &objective, Plan plan, u32 run, void *memory,
                               int refinements, int round) const {
        if (round == 0) open();
        __syncthreads();
        plan.seed += round * ROUND_STRIDE;
        const WindowedObjective<Objective> windowed{variables, objective, window};
        const auto population =
            run_in_block(windowed, plan, run, memory, nullptr, 0, plan.generations);
        rank(population);
        if (threadIdx.x < Lanes::LANES) refine(windowed, population, refinements, round == 0);
        __syncthreads();
        const bool collapsed = window.stalled >= PATIENCE;
        __syncthreads();
        collapsed ? open() : narrow(population);
        __syncthreads();
        const u64 bits = Random(plan.seed, run, 0, plan.population)(0);
        if (collapsed && (bits >> 1) % 4 && threadIdx.x == 0) open_beside_best(bits);
        __syncthreads();
    }
};
