// The last step of a dynamic programme over pairs: reading off the best chain.
#pragma once
#include "score.cuh"

constexpr double TIE = 0x1p-46;  // As in gpuseg/method/results.py.

// One of the pairs that a chain may take, and the most that can be added above it.
struct Choice {
    Moments moments;
    double above;
    int pair;
};

__device__ inline bool encloses(int outer, int inner) {
    return outer >= inner && (outer & 255) >= (inner & 255);
}

// Returns the best score, and leaves in `chain` the smallest of the chains that tie for it, first
// pair first. `choice(j, i)` is choice i of `choices` for pair j. Every thread of the block must
// call this; one writes the chain, and does so after the last barrier.
template <class Choose>
__device__ inline double trace_chain(const Scorer &scorer, int pairs, int choices, Choose choice,
                                     int *chain) {
    double best = 0;
    Moments lower{};
    for (int j = 0, previous = 0; j < pairs; ++j) {
        auto score = [&](const Choice &next) {
            return encloses(next.pair, previous) ? scorer.term(next.moments - lower) + next.above
                                                 : -INFINITY;
        };
        double own_top = -INFINITY;
        for (int i = threadIdx.x; i < choices; i += blockDim.x)
            own_top = max(own_top, score(choice(j, i)));
        const double top = block_best({own_top, 0}).score;
        if (j == 0) best = top;

        const double enough = top - best * TIE;
        int smallest = LEVELS * LEVELS - 1;
        if (own_top >= enough)
            for (int i = threadIdx.x; i < choices; i += blockDim.x) {
                const Choice next = choice(j, i);
                if (score(next) >= enough) smallest = min(smallest, next.pair);
            }
        previous = block_best({0.0, smallest}).pair;
        lower = scorer.moments(previous);
        if (threadIdx.x == 0) chain[j] = previous;
    }
    return best;
}
