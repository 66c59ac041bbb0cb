// The Scorer of the entropy criteria, which reads the tables that weights.cu makes.
//
// Like the variances, each is a sum of one term for each class, which is never negative.
#pragma once
#include "criteria.cuh"
#include "logarithm.cuh"
#include "tables.cuh"

constexpr double LOW_WORD = 0x1p36;  // A table's worth of these still adds up exactly in a double.

struct Scorer {
    const Tables &tables;
    Criterion criterion;
    Moments all;
    double unit, power, per_power, per_a, per_b;

    __device__ Scorer(const Tables &tables, Criterion criterion)
        : tables(tables), criterion(criterion), all(moments(LEVELS * LEVELS - 1)),
          unit(tables.unit), power(tables.power), per_power(1 / (1 - tables.power)),
          per_a(all.pixels / all.a), per_b(all.pixels / all.b) {}

    __device__ Moments whole() const { return all; }

    __device__ Moments moments(int pair) const {
        const Sums sums = tables.quadrant[u32(pair) / LEVELS][u32(pair) % LEVELS];
        return {double(sums.pixels), double(sums.grey), double(sums.mean)};
    }

    // For a class that has pixels.
    __device__ double term(Criterion kind, const Moments &part) const {
        const double pixels = part.pixels, weight = (part.a + part.b * (1 / LOW_WORD)) * unit;
        double found;
        if (kind == KAPUR) {
            found = logarithm(pixels) - weight / pixels;
        } else if (kind == TSALLIS) {
            // Renyi's entropy. Tsallis's of all the classes rises with the sum of these.
            found = (logarithm(weight) - power * logarithm(pixels)) * per_power;
        } else {
            // How much cross entropy the class's own mean saves, from its ratio to the image's.
            // Over all classes `1 - ratio` adds nothing, but it keeps each term above 0.
            auto saved = [](double ratio) { return ratio * logarithm(ratio) + (1 - ratio); };
            const double each = 1 / pixels;
            found = pixels *
                    (saved(part.a * each * per_a) * all.a + saved(part.b * each * per_b) * all.b);
        }
        return found > 0 ? found : 0.0;
    }

    __device__ double term(const Moments &part) const {
        return part.pixels > 0 ? term(criterion, part) : -INFINITY;
    }

    __device__ double two_classes(const Moments &low) const {
        if (low.pixels == 0 || low.pixels == all.pixels) return INVALID;
        return term(all - low) + term(low);
    }
};
