// The shifted functions of CEC 2008, in the forms of gpuseg/optimisation/cec.py. Each lane works on
// its own genes, straight from registers.
#pragma once
#include "problem.cuh"

// sinpif() but for its sign, in half the instructions: the series, about the nearest whole number.
__device__ inline float unsigned_sinpi(float z) {
    const float r = z - rintf(z), square = r * r;
    float sum = fmaf(-0.00737043095f, square, 0.0821458866f);
    sum = fmaf(fmaf(sum, square, -0.599264529f), square, 2.55016404f);
    return r * fmaf(fmaf(sum, square, -5.16771278f), square, 3.14159265f);
}

template <class Function> struct Shifted {
    static constexpr bool CONSTRAINED = false;

    __device__ static Outcome outcome(const Variables &variables, const real *point) {
        const real low = variables.low[0], span = variables.span[0];  // The box is a cube.
        Lanes::Point z = {};
        Lanes::each_gene(
            [&](int k) { z[k] = low + span * point[k] - __ldg(variables.shift + Lanes::gene(k)); });
        return {Function::value(variables, z), 0};
    }

    template <class Term> __device__ static real sum(const real *z, Term term) {
        real total = 0;
        Lanes::each_gene([&](int k) { total += term(z[k]); });
        return Lanes::sum(total);
    }
    __device__ static real squares(const real *z) {
        return sum(z, [](real each) { return each * each; });
    }
    __device__ static real ripple(real z) {
        const real sine = sizeof(real) == 8 ? sinpi(double(z)) : unsigned_sinpi(z);
        return 2 * (sine * sine);
    }
};

struct Sphere : Shifted<Sphere> {
    __device__ static real value(const Variables &, const real *z) { return squares(z); }
};

struct Schwefel : Shifted<Schwefel> {
    __device__ static real value(const Variables &, const real *z) {
        real most = 0;
        Lanes::each_gene([&](int k) { most = fmax(most, fabs(z[k])); });
        return Lanes::fold(most, [](real one, real other) { return fmax(one, other); });
    }
};

struct Rosenbrock : Shifted<Rosenbrock> {
    __device__ static real value(const Variables &, const real *z) {
        real total = 0;
#pragma unroll
        for (int k = 0; k < Lanes::GENES; ++k) {
            real following = z[k + 1 < Lanes::GENES ? k + 1 : k];
            if (Lanes::LANES > 1)  // The last lane's gene is followed by the first lane's next.
                following = __shfl_sync(ALL_LANES, Lanes::lane() ? z[k] : following,
                                        (Lanes::lane() + 1) % WARP);
            const real valley = z[k] * (z[k] + 2) - following;
            if (Lanes::gene(k) + 1 < DIM) total += 100 * (valley * valley) + z[k] * z[k];
        }
        return Lanes::sum(total);
    }
};

struct Rastrigin : Shifted<Rastrigin> {
    __device__ static real value(const Variables &, const real *z) {
        return sum(z, [](real each) { return each * each + 10 * ripple(each); });
    }
};

struct Griewank : Shifted<Griewank> {
    __device__ static real value(const Variables &variables, const real *z) {
        real product = 1;
        Lanes::each_gene([&](int k) {
            // Unlike cos(), cospi() has no slow path that needs a stack.
            const real turns = z[k] * __ldg(variables.weight + Lanes::gene(k));
            product *= sizeof(real) == 8 ? cospi(double(turns)) : cospif(turns);
        });
        product = Lanes::fold(product, [](real one, real other) { return one * other; });
        return squares(z) / 4000 + (1 - product);
    }
};

struct Ackley : Shifted<Ackley> {
    __device__ static real value(const Variables &, const real *z) {
        const real radius = sqrt(squares(z) / DIM);
        const real ripples = sum(z, [](real each) { return ripple(each); });
        return -20 * expm1(real(-0.2) * radius) - real(2.718281828459045) * expm1(-ripples / DIM);
    }
};
