// `gpuseg optimize`: one optimiser on one problem, named by the macro PROBLEM. blockIdx.y is the
// run. Kernels that take `first` and `last` do that stretch of the work, so that no launch is long.
#include "../optimisers/drivers.cuh"
#include "narrowing.cuh"
#if IN_ARCS
#include "ring.cuh"
#endif

#if defined(GIVEN_SOURCE)
__device__ inline real user_objective(const real *x, Constraints &constraints);
struct User : WholePoint<User> {
    __device__ static real value(const real *x, Constraints &constraints) {
        return user_objective(x, constraints);
    }
};
#elif CONSTRAINED_PROBLEM
#include "mixed.cuh"
#else
#include "cec.cuh"
#endif

using Objective = ProblemObjective<PROBLEM>;

struct Progress {
    Elite elite;
    Window window;
};
static_assert(sizeof(Progress) <= 64 + 32 * DIM, "the host allows it no more");

struct Answer {
    Outcome outcome;
    double x[DIM];
};

struct Runs {
    const Variables *variables;
    char *populations;
    Progress *progresses;
    double *traces;
    u64 population_bytes;
    int ticks, first_run;

    __device__ Objective objective() const { return {*variables, *variables}; }
    __device__ u32 run() const { return first_run + blockIdx.y; }
    __device__ void *memory() const { return populations + blockIdx.y * population_bytes; }
    __device__ Progress &progress() const { return progresses[blockIdx.y]; }
    __device__ double *trace() const {
        return ticks ? traces + size_t(blockIdx.y) * ticks : nullptr;
    }
    __device__ Search<Lanes> search(int step, const Plan &plan) const {
        return search_at<Lanes>(step, *variables, plan, run(), memory(), trace(), true);
    }
    __device__ Population<Lanes> population(int generation, const Plan &plan) const {
        return population_after<Lanes>(generation, *variables, plan, memory());
    }
};

#if NARROWING

KERNEL(THREADS)
play_rounds(Runs runs, Plan plan, int first, int last, int refinements) {
    const Objective objective = runs.objective();
    const Narrowing narrowing{*runs.variables, runs.progress().window, runs.progress().elite};
    for (int round = first; round <= last; ++round) {
        narrowing.play_round(objective, plan, runs.run(), runs.memory(), refinements, round);
        if (runs.ticks && threadIdx.x == 0) runs.trace()[round] = narrowing.best.climber.fitness;
    }
}

#endif
#if !NARROWING || defined(ON_HOST)

constexpr int TEAMS = THREADS / Lanes::LANES;

KERNEL(THREADS) populate_in_grid(Runs runs, Plan plan) {
    populate(runs.objective(), runs.search(0, plan),
             blockIdx.x * TEAMS + threadIdx.x / Lanes::LANES, gridDim.x * TEAMS);
}

#ifndef ON_HOST
// For a synchronous optimiser, a launch for each generation is the barrier between them.
KERNEL(THREADS)
breed_in_grid(Runs runs, Plan plan, int first, int last) {
    const Objective objective = runs.objective();
    const int team = blockIdx.x * TEAMS + threadIdx.x / Lanes::LANES;
    auto search = runs.search(first, plan);
    if constexpr (OPTIMISER::SYNCHRONOUS) {
        // Every other generation goes backwards, and so starts on what the cache still holds.
        const int breeder = first % 2 ? plan.breeders - 1 - team : team;
        if (team < plan.breeders) breed(objective, search, breeder, breeder + 1, 1);
    } else {
        for (; search.step <= last; ++search.step)
            breed(objective, search, team, plan.breeders, gridDim.x * TEAMS);
    }
}
#endif

KERNEL(THREADS)
breed_in_block(Runs runs, Plan plan, int first, int last) {
    if (first == 0) return;  // Never so, but this keeps generation 0's code out of here.
    advance_in_block(runs.objective(), plan, runs.run(), runs.memory(), runs.trace(), first, last);
}

#if IN_ARCS
// Each block takes `length` particles, and leaves them in `results`, a second runs.populations.
KERNEL(ARC_THREADS)
breed_in_arcs(Runs runs, Plan plan, char *results, int length, int first, int last) {
    extern __shared__ uint4 shared[];
    const Objective objective = runs.objective();
    const Arc<Lanes> arc{{}, reinterpret_cast<Arc<Lanes>::Particle *>(shared)};
    const int start = blockIdx.x * length;
    results += blockIdx.y * runs.population_bytes;
    arc.advance(objective, runs.search(first, plan),
                population_after<Lanes>(last, objective, plan, results), start,
                min(length, plan.population - start));
}
#endif

KERNEL(1024)
find_leader(Runs runs, Plan plan, int generation) { rank(runs.population(generation, plan)); }

// After find_leader. Launch with one warp.
KERNEL(WARP) take_leader(Runs runs, Plan plan) {
    const auto population = runs.population(plan.generations, plan);
    const auto genes = population.genes(population.leader());
    Elite &elite = runs.progress().elite;
    for (int gene = threadIdx.x; gene < population.dimensions; gene += ABREAST)
        elite.point[gene] = genes[gene / Lanes::LANES];
    if (threadIdx.x == 0) elite.climber = {population.fitness(population.leader())};
}

#endif

// Climbs for `evaluations`, and notes the fitness after every `per_tick` of them. One warp.
KERNEL(WARP)
polish(Runs runs, i64 evaluations, i64 per_tick, int tick) {
    if (threadIdx.x >= Lanes::LANES) return;
    Elite &elite = runs.progress().elite;
    Climber climber = elite.climber;
    Lanes::Point point;
    runs.variables->each_gene([&](int k) { point[k] = elite.point[Lanes::gene(k)]; });
    for (; evaluations > 0; evaluations -= per_tick, ++tick) {
        climber.climb(runs.objective(), point, min(evaluations, per_tick));
        if (runs.ticks && threadIdx.x == 0) runs.trace()[tick] = climber.fitness;
    }
    Lanes::sync();
    runs.variables->each_gene([&](int k) { elite.point[Lanes::gene(k)] = point[k]; });
    if (threadIdx.x == 0) elite.climber = climber;
}

// One warp.
KERNEL(WARP) answer(Runs runs, Answer *answers) {
    if (threadIdx.x >= Lanes::LANES) return;
    const Elite &elite = runs.progress().elite;
    Lanes::Point point;
    runs.variables->each_gene([&](int k) {
        const int gene = Lanes::gene(k);
        point[k] = elite.point[gene];
        answers[blockIdx.y].x[gene] = runs.variables->decode(gene, point[k]);
    });
    Outcome outcome{-elite.climber.fitness, 0};
    if (runs.variables->constrained) outcome = PROBLEM::outcome(*runs.variables, point);
    if (threadIdx.x == 0) answers[blockIdx.y].outcome = outcome;
}
