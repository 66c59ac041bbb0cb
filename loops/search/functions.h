// The kernels of `gpuseg optimize` on the host, for every problem, in the precision REAL.
#include "../../kernels/optimisers/drivers.cuh"

#define DIMENSION_COUNT MOST_DIMENSIONS
#define NARROWING 1

namespace {
#include "../../kernels/functions/cec.cuh"
#include "../../kernels/functions/mixed.cuh"

// Packed in gpuseg/cpu/solver.py.
struct PROBLEM : Variables {
    PyObject *function;  // Null, or turns as many rows of `x` as it is told into `outcomes`.
    real *x;
    Outcome *outcomes;
    i64 built_in;  // Otherwise its place among FUNCTIONS and MIXED_PROBLEMS.

    const Outcome *call(const real *points, i64 count) const {
        for (i64 row = 0; row < count * dimensions; row += dimensions)
            each_gene([&](int k) { x[row + k] = decode(k, points[row + k]); });
        in_python([&] {
            PyObject *result = PyObject_CallFunction(function, "L", count);
            Py_DecRef(result);
            return result != nullptr;
        });
        return outcomes;
    }

    template <class... Each> Outcome one_of(const real *point) const {
        Outcome found{};
        i64 place = 0;
        vectorised(
            [&] { ((found = place++ == built_in ? Each::outcome(*this, point) : found), ...); });
        return found;
    }

    static Outcome outcome(const Variables &variables, const real *point) {
        const auto &problem = static_cast<const PROBLEM &>(variables);
        if (problem.function) return *problem.call(point, 1);
        return problem.one_of<Sphere, Schwefel, Rosenbrock, Rastrigin, Griewank, Ackley, Kocis1,
                              Kocis2, Floudas, Kocis3, PressureVessel>(point);
    }
};

#include "../../kernels/functions/optimize.cu"

void evaluate_all(const Objective &objective, const real *points, int count, double *fitness) {
    const auto &problem = static_cast<const PROBLEM &>(objective.variables);
    if (!problem.function) return ::evaluate_all<Objective>(objective, points, count, fitness);
    const Outcome *outcomes = problem.call(points, count);
    for (int i = 0; i < count; ++i) fitness[i] = objective.fitness(outcomes[i]);
}

void evaluate_all(const WindowedObjective<Objective> &windowed, const real *points, int count,
                  double *fitness) {
    std::vector<real> outside(i64(count) * windowed.dimensions);
    for (size_t row = 0; row < outside.size(); row += windowed.dimensions)
        windowed.place(points + row, &outside[row]);
    evaluate_all(windowed.objective, outside.data(), count, fitness);
}

const bool exported_kernels[] = {
    BLOCK_KERNEL(play_rounds, VARIANT),    BLOCK_KERNEL(populate_in_grid, VARIANT),
    BLOCK_KERNEL(breed_in_block, VARIANT), BLOCK_KERNEL(find_leader, VARIANT),
    BLOCK_KERNEL(take_leader, VARIANT),    BLOCK_KERNEL(polish, VARIANT),
    BLOCK_KERNEL(answer, VARIANT)};
}  // namespace
