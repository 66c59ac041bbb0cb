// A function to minimise, as an Objective. The macros REAL and DIMENSION_COUNT shape it.
#pragma once
#include "../optimisers/population.cuh"

// These three are what a user's code may rely on.
using real = REAL;
constexpr int DIM = DIMENSION_COUNT;

class Constraints {
  public:
    __device__ void at_most(double value, double limit) { exceed(value - limit); }
    __device__ void at_least(double value, double limit) { exceed(limit - value); }
    __device__ void equal(double value, double wanted) { exceed(fabs(value - wanted) - 1e-4); }
    __device__ double violation() const { return total; }

  private:
    __device__ void exceed(double amount) { total += amount <= 0 ? 0 : amount; }  // Keeps NaN.
    double total = 0;
};

using Lanes = Team<real, DIM, DIM <= 16 ? 1 : ABREAST>;

// Each warp may need a whole point in shared memory.
constexpr int THREADS = !ON_CARD ? 1 : DIM <= 512 ? 256 : 128;

struct Variables : Lanes {
    FIXED(constrained, CONSTRAINED_PROBLEM);
    real low[DIM], span[DIM], high[DIM], whole[DIM], shift[DIM], weight[DIM];

    __device__ real decode(int gene, real place) const {
        const real x = low[gene] + span[gene] * place;
        return min(whole[gene] ? floor(x) : x, high[gene]);
    }
};

struct Outcome {
    double value, violation;
};

// Adapts `value(x, constraints)`, which sees all the variables. In a warp, every lane runs it.
template <class Function> struct WholePoint {
    __device__ static Outcome outcome(const Variables &variables, const real *point) {
        Constraints constraints;
        double value;
        if constexpr (Lanes::LANES == 1) {
            real x[DIM];
            variables.each_gene([&](int k) { x[k] = variables.decode(k, point[k]); });
            value = Function::value(x, constraints);
        } else {
            __shared__ real of_warp[THREADS / ABREAST][DIM];
            real *x = of_warp[threadIdx.x / WARP];
            __syncwarp();  // The last point may still be in use.
            variables.each_gene(
                [&](int k) { x[Lanes::gene(k)] = variables.decode(Lanes::gene(k), point[k]); });
            __syncwarp();
            value = Function::value(x, constraints);
        }
        // Lanes that disagreed would go on to wait for each other at different places.
        return {Lanes::from_first_lane(value), Lanes::from_first_lane(constraints.violation())};
    }
};

template <class Problem> struct ProblemObjective : Lanes {
    const Variables &variables;

    __device__ double operator()(const real *point) const {
        return fitness(Problem::outcome(variables, point));
    }

    // Feasible beats infeasible, then the lower value or violation wins. One number holds that
    // order: values are capped, and violations are scaled, exactly, to lie beyond them.
    __device__ double fitness(Outcome outcome) const {
        const auto [value, violation] = outcome;
        if (!variables.constrained) return -value;
        if (!(value < -unfit())) return unfit();
        return violation == 0 ? -confine(value, -0x1p500, 0x1p500)
                              : -confine(violation, 0x1p-150, 0x1p300) * 0x1p700;
    }

    __device__ int starts() const { return 0; }
    __device__ real start(int, int) const { return 0; }
};
