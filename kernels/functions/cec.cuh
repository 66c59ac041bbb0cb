// The shifted functions of CEC 2008, without their bias. Each lane works on its own genes, straight
// from registers.
#pragma once
#include "problem.cuh"

// sinpif() but for its sign, in half the instructions: the series, about the nearest whole number.
__device__ inline float unsigned_sinpi(float z) {
    const float r = z - rintf(z), square = r * r;
    auto next = [&](float sum, float factor) {
        return ON_CARD ? fmaf(sum, square, factor) : sum * square + factor;
    };
    const float sum = next(next(next(-0.00737043095f, 0.0821458866f), -0.599264529f), 2.55016404f);
    return r * next(next(sum, -5.16771278f), 3.14159265f);
}

// cosine() takes the unit of Variables::weight: radians on the host, and half turns on the card.
#ifdef ON_HOST
inline double unsigned_sinpi(double z) { return std::sin(3.141592653589793 * z); }
inline double cosine(double angle) { return std::cos(angle); }
inline float cosine(float angle) {
    const float sine = unsigned_sinpi(angle * 0.159154943f);  // Of half the angle.
    return 1 - 2 * (sine * sine);
}
#else
__device__ inline double unsigned_sinpi(double z) { return sinpi(z); }
// Unlike cos(), cospi() has no slow path that needs a stack.
__device__ inline double cosine(double angle) { return cospi(angle); }
__device__ inline float cosine(float angle) { return cospif(angle); }
#endif

template <class Function> struct Shifted {
    __device__ static Outcome outcome(const Variables &variables, const real *point) {
        const real low = variables.low[0], span = variables.span[0];  // The box is a cube.
        Lanes::Point z;
        z[Lanes::GENES - 1] = 0;  // Some lanes have no gene there.
        variables.each_gene(
            [&](int k) { z[k] = low + span * point[k] - __ldg(variables.shift + Lanes::gene(k)); });
        return {Function::value(variables, z), 0};
    }

    template <class Term>
    __device__ static real sum(const Variables &variables, const real *z, Term term) {
        return variables.total([&](int k) { return term(z[k]); }, variables.dimensions);
    }
    __device__ static real squares(const Variables &variables, const real *z) {
        return sum(variables, z, [](real each) { return each * each; });
    }
    // 1 - cos(2 pi z), in a form that stays accurate near the optimum.
    __device__ static real ripple(real z) {
        const real sine = unsigned_sinpi(z);
        return 2 * (sine * sine);
    }
};

struct Sphere : Shifted<Sphere> {
    __device__ static real value(const Variables &variables, const real *z) {
        return squares(variables, z);
    }
};

struct Schwefel : Shifted<Schwefel> {
    __device__ static real value(const Variables &variables, const real *z) {
        real most = 0;
        variables.each_gene([&](int k) { most = max(most, fabs(z[k])); });
        return Lanes::fold(most, [](real one, real other) { return max(one, other); });
    }
};

struct Rosenbrock : Shifted<Rosenbrock> {
    __device__ static real value(const Variables &variables, const real *z) {
        Lanes::Point following;
#pragma unroll
        for (int k = 0; k < variables.per_lane(); ++k) {
            following[k] = z[k + 1 < variables.per_lane() ? k + 1 : k];
            if (Lanes::LANES > 1)  // The last lane's gene is followed by the first lane's next.
                following[k] = __shfl_sync(ALL_LANES, Lanes::lane() ? z[k] : following[k],
                                           (Lanes::lane() + 1) % WARP);
        }
        auto term = [&](int k) {
            // w^2 - w' for w = z + 1, without cancellation.
            const real valley = z[k] * (z[k] + 2) - following[k];
            return 100 * (valley * valley) + z[k] * z[k];
        };
        return variables.total(term, variables.dimensions - 1);
    }
};

struct Rastrigin : Shifted<Rastrigin> {
    __device__ static real value(const Variables &variables, const real *z) {
        return sum(variables, z, [](real each) { return each * each + 10 * ripple(each); });
    }
};

struct Griewank : Shifted<Griewank> {
    __device__ static real value(const Variables &variables, const real *z) {
        Lanes::Point cosines;  // Apart from their product, which the host cannot vectorise.
        variables.each_gene(
            [&](int k) { cosines[k] = cosine(z[k] * __ldg(variables.weight + Lanes::gene(k))); });
        real product = 1;
        variables.each_gene([&](int k) { product *= cosines[k]; });
        product = Lanes::fold(product, [](real one, real other) { return one * other; });
        return squares(variables, z) / 4000 + (1 - product);
    }
};

struct Ackley : Shifted<Ackley> {
    __device__ static real value(const Variables &variables, const real *z) {
        const real radius = sqrt(squares(variables, z) / variables.dimensions);
        const real ripples = sum(variables, z, [](real each) { return ripple(each); });
        return -20 * expm1(real(-0.2) * radius) -
               real(2.718281828459045) * expm1(-ripples / variables.dimensions);
    }
};
