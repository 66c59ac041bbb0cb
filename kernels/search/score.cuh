// The score of classes and of chains of threshold pairs.
//
// A pair is the number 256 * s + t, so that the smaller number wins a tie.
#pragma once
#include "criteria.cuh"
#include "tables.cuh"

// What a search leaves for kernels/search/solution.cu.
struct Found {
    double score;
    i64 evaluations;
    int pairs[MAX_CLASSES];
};

#ifdef ENTROPY
#include "entropy.cuh"
#else
struct Scorer {
    const Tables &tables;
    Criterion criterion;
    double all_pixels, all_grey, all_mean;

    __device__ Scorer(const Tables &tables, Criterion criterion)
        : tables(tables), criterion(criterion), all_pixels(tables.whole().pixels),
          all_grey(tables.whole().grey), all_mean(tables.whole().mean) {}

    __device__ Moments whole() const { return {all_pixels, 0.0, 0.0}; }

    __device__ Moments moments(int pair) const {
        const Sums sums = tables.quadrant[u32(pair) / LEVELS][u32(pair) % LEVELS];
        return moments(sums);
    }

    __device__ Moments moments(const Sums &sums) const {
        const double pixels = sums.pixels, grey = sums.grey, mean = sums.mean;
        return {pixels, grey * all_pixels - all_grey * pixels,
                mean * all_pixels - all_mean * pixels};
    }

    // For a class that has pixels.
    __device__ double term(Criterion kind, const Moments &part) const {
        return spread(kind, part) / part.pixels;
    }

    // An empty class spoils any sum that it is part of.
    __device__ double term(const Moments &part) const {
        return part.pixels > 0 ? term(criterion, part) : -INFINITY;
    }

    // The two classes' centred sums differ only in sign.
    __device__ double two_classes(const Moments &low) const {
        if (low.pixels == 0 || low.pixels == all_pixels) return INVALID;
        const double both = spread(criterion, low);
        return both / (all_pixels - low.pixels) + both / low.pixels;
    }
};
#endif
