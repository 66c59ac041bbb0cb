// The score of classes and of chains of threshold pairs.
//
// A pair is the number 256 * s + t, so that the smaller number wins a tie.
#pragma once
#include "criteria.cuh"
#include "tables.cuh"

constexpr double INVALID = -1.0;  // The score of a chain that leaves a class empty.

// What a search leaves for kernels/search/solution.cu.
struct Found {
    double score;
    i64 evaluations;
    int pairs[MAX_CLASSES];
};

struct Candidate {
    double score;
    int pair;
};

__device__ inline Candidate better(Candidate one, Candidate other) {
    const bool wins =
        other.score > one.score || (other.score == one.score && other.pair < one.pair);
    return wins ? other : one;
}

// Every thread of the block must call this, and gets the block's best.
__device__ inline Candidate block_best(Candidate own) {
    __shared__ Candidate of_warp[WARP];
    auto warp_best = [](Candidate best) {
        for (int distance = ABREAST / 2; distance > 0; distance /= 2)
            best = better(best, {__shfl_xor_sync(ALL_LANES, best.score, distance),
                                 __shfl_xor_sync(ALL_LANES, best.pair, distance)});
        return best;
    };
    own = warp_best(own);
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % ABREAST == 0) of_warp[threadIdx.x / ABREAST] = own;
    __syncthreads();
    return warp_best(of_warp[threadIdx.x % ABREAST % (blockDim.x / ABREAST)]);
}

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

    // An empty class spoils any sum that it is part of.
    __device__ double term(const Moments &part) const {
        return part.pixels > 0 ? spread(criterion, part) / part.pixels : -INFINITY;
    }

    // The two classes' centred sums differ only in sign.
    __device__ double two_classes(const Moments &low) const {
        if (low.pixels == 0 || low.pixels == all_pixels) return INVALID;
        const double both = spread(criterion, low);
        return both / (all_pixels - low.pixels) + both / low.pixels;
    }
};
