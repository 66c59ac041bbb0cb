// The exact search's dynamic programme.
//
// The score adds along the chain of pairs. So the best that c classes above a pair can add is the
// best, over the pairs beyond it, of the band between the two and the best c - 1 classes above
// that.
#pragma once
#include "score.cuh"

constexpr int CELLS = LEVELS * LEVELS;

// A pair that is the smallest to enclose its pixels. No other can win a tie, and in a photograph
// most are not.
struct alignas(32) State {
    Moments moments;
    int pair;
};

__device__ inline bool is_state(const Tables &tables, int s, int t) {
    return tables.pixels(s, t) > max(tables.pixels(s - 1, t), tables.pixels(s, t - 1));
}

// In the order of their pairs. The host's vectors need each field in an array of its own.
struct alignas(32) States {
#ifdef ON_HOST
    double pixels[CELLS], a[CELLS], b[CELLS];
    i64 pairs[CELLS];

    State operator[](int i) const { return {{pixels[i], a[i], b[i]}, int(pairs[i])}; }
    void set(int i, const Moments &moments, int pair) {
        pixels[i] = moments.pixels, a[i] = moments.a, b[i] = moments.b, pairs[i] = pair;
    }
#else
    State all[CELLS];

    __device__ const State &operator[](int i) const { return all[i]; }
    __device__ void set(int i, const Moments &moments, int pair) { all[i] = {moments, pair}; }
#endif
};

struct Programme {
    States states;
    // [c][i]: the most that c + 1 classes above state i can add, or -infinity if none fit.
    double above[MAX_CLASSES - 1][CELLS];
    int states_with_s[LEVELS];
    int count;

    __device__ void enter(int index, const Scorer &scorer, int pair, int layers) {
        const Moments moments = scorer.moments(pair);
        states.set(index, moments, pair);
        above[0][index] = scorer.term(scorer.whole() - moments);
        for (int layer = 1; layer < layers; ++layer) above[layer][index] = -INFINITY;
    }
};
