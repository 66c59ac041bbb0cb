// The criteria. Neither device fuses a product with a sum, so they round alike and choose the same
// pairs.
//
// The searches are compiled once for the variances, and once with -DENTROPY for the entropies.
#pragma once
#include "../block.cuh"

enum Criterion : int { ROBUST, TRACE, MEAN, KAPUR, CROSS_ENTROPY, TSALLIS, CRITERIA };

constexpr double INVALID = -1.0;  // The score of a chain that leaves a class empty.

#ifdef ENTROPY
constexpr int FIRST_CRITERION = KAPUR, LAST_CRITERION = TSALLIS;
#else
constexpr int FIRST_CRITERION = ROBUST, LAST_CRITERION = MEAN;
#endif

// The pixels of a quadrant or a class, and its sums of g and m about the image's means, times the
// image's pixel count. A class lies between two quadrants, and has the difference of theirs.
// The entropies have other sums in `a` and `b`: see weights.cu.
struct Moments {
    double pixels, a, b;

    __device__ Moments operator-(const Moments &inner) const {
        return {pixels - inner.pixels, a - inner.a, b - inner.b};
    }
};

// Dividing by 16 is exact, so fusing it changes no bit. Not every CPU can fuse.
__device__ inline double plus_sixteenth(double sum, double value) {
#ifdef __CUDA_ARCH__
    return fma(value, 0.0625, sum);
#else
    return sum + value * 0.0625;
#endif
}

// A class's term times its pixel count. Terms come out times the cube of the image's pixel count.
// Scaled so, each needs one division, and partitions that mirror each other tie exactly.
__device__ inline double spread(Criterion criterion, const Moments &part) {
    static_assert(KAPUR == 3, "each needs a line here");
    return criterion == ROBUST  ? plus_sixteenth(fabs(part.a * part.b), part.a * part.a)
           : criterion == TRACE ? part.a * part.a + part.b * part.b
                                : part.b * part.b;
}

template <Criterion Value> struct Constant {
    static constexpr Criterion VALUE = Value;
};

// Calls work(Constant<criterion>()), so that a hot loop is compiled for each criterion.
template <int First = FIRST_CRITERION, class Work>
__device__ inline void with_criterion(Criterion criterion, Work work) {
    if (criterion == First) work(Constant<Criterion(First)>());
    if constexpr (First < LAST_CRITERION) with_criterion<First + 1>(criterion, work);
}
