// The criteria, shared with the compiled CPU loops. The float64 operations are those of
// gpuseg/method/criteria.py, in the same order; with --fmad=false they round alike, so both back
// ends choose the same pairs.
#pragma once

enum Criterion : int { ROBUST, TRACE, MEAN, CRITERIA };

// The pixels of a quadrant or a class, and its centred sums of g and m.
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

// A class's term times its pixel count.
__device__ inline double spread(Criterion criterion, const Moments &part) {
    static_assert(CRITERIA == 3,
                  "each needs a line here, and in exact.cu, polish.cu and exact.cpp");
    return criterion == ROBUST  ? plus_sixteenth(fabs(part.a * part.b), part.a * part.a)
           : criterion == TRACE ? part.a * part.a + part.b * part.b
                                : part.b * part.b;
}
