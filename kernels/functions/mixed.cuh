// Five mixed-integer test problems. Their bounds are in gpuseg/optimisation/mixed.py.
#pragma once
#include "problem.cuh"

struct Kocis1 : WholePoint<Kocis1> {
    __device__ static double value(const real *variables, Constraints &require) {
        const double x = variables[0], y = variables[1];
        require.at_least(x * x + y, 1.25);
        require.at_most(x + y, 1.6);
        return 2 * x + y;
    }
};

struct Kocis2 : WholePoint<Kocis2> {
    __device__ static double value(const real *variables, Constraints &require) {
        const double x = variables[0], y = variables[1];
        require.at_most(-x - log(x / 2) + y, 0);
        return -y + 2 * x - log(x / 2);
    }
};

struct Floudas : WholePoint<Floudas> {
    __device__ static double value(const real *variables, Constraints &require) {
        const double x1 = variables[0], x2 = variables[1], y = variables[2];
        require.at_least(exp(x1 - 0.2) + x2, 0);
        require.at_most(x2 + 1.1 * y, -1);
        require.at_most(x1 - 1.2 * y, 0.2);
        return -0.7 * y + 5 * (x1 - 0.5) * (x1 - 0.5) + 0.8;
    }
};

struct Kocis3 : WholePoint<Kocis3> {
    __device__ static double value(const real *variables, Constraints &require) {
        const double x1 = variables[0], x2 = variables[1];
        const double y1 = variables[2], y2 = variables[3], y3 = variables[4];
        require.equal(x1 * x1 + y1, 1.25);
        require.equal(x2 * sqrt(x2) + 1.5 * y2, 3);
        require.at_most(x1 + y1, 1.6);
        require.at_most(1.333 * x2 + y2, 3);
        require.at_most(y3, y1 + y2);
        return 2 * x1 + 3 * x2 + 1.5 * y1 + 2 * y2 - 0.5 * y3;
    }
};

struct PressureVessel : WholePoint<PressureVessel> {
    __device__ static double value(const real *variables, Constraints &require) {
        const double radius = variables[0], length = variables[1];
        const double shell = variables[2] / 16.0, head = variables[3] / 16.0;
        require.at_least(shell, 0.0193 * radius);
        require.at_least(head, 0.00954 * radius);
        require.at_least(3.141592653589793 * radius * radius * (length + 4 * radius / 3), 1296000);
        return 0.6224 * shell * radius * length + 1.7781 * head * radius * radius +
               3.1661 * shell * shell * length + 19.84 * shell * shell * radius;
    }
};
