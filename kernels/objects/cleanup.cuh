// The rules of clean-up, for the kernels and the compiled loops alike. `around(dy, dx)` gives the
// class or the mark near a pixel, and LEFT_OUT beyond the frame.
#pragma once
#include "../prepare/formulas.cuh"

__device__ inline bool is_object(int found, int background) {
    return found != background && found != LEFT_OUT;
}

template <class Around> __device__ inline bool is_beside(Around around, int kind) {
    const int up = around(-1, 0), down = around(1, 0), left = around(0, -1), right = around(0, 1);
    return (up == kind) | (down == kind) | (left == kind) | (right == kind);
}

// Over a plane's outlines. Cleared by setting every byte to 0.
struct Slopes {
    u64 sum, squares;

    // In hundredths. Sharp outlines weigh more in the mean, so bleed-through barely lowers it.
    __device__ int needed(int least_edge, int sure_slope) const {
        const int mean = sum ? squares / sum : 0;
        return sum ? min(mean * least_edge, sure_slope * 100) : -100;
    }
};

// Each object's sums. The second is 1 more than the slope, so that 0 means no outline.
enum Sum { AREA, STEEPEST };

__device__ inline bool is_removed(u32 area, u32 steepest, u32 least_size, int needed) {
    return (area < least_size) | ((int(steepest) - 1) * 100 < needed);
}

// What a `SolidMark` becomes where the threshold found no paper.
__device__ inline u8 covered_mark(int found) { return found == LEFT_OUT ? LEFT_OUT : NO_SOLID; }

// The outline of a region of marks votes on whether it is a solid: a black border runs along the
// frame, and a shadow or a stain fades out or has writing on it. Light letters outvote the frame.
template <class Around> __device__ inline int solid_vote(Around around) {
    constexpr int SURE_VOTE = 1, DOUBTFUL_VOTE = -2, FRAME_VOTE = -8, LETTER_VOTE = 128;
    return is_beside(around, LEFT_OUT)    ? FRAME_VOTE
           : around(0, 0) == LETTERED     ? LETTER_VOTE
           : !is_beside(around, NO_SOLID) ? 0
           : around(0, 0) == SURE         ? SURE_VOTE
                                          : DOUBTFUL_VOTE;
}

constexpr int MAJORITY = 24;  // So that a crumb between two specks is no solid.
