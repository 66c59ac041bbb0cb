// How the host fills the exact search's Programme: from the last state back, so that a band's term
// is worked out once for all the layers.
#pragma once
#include "../../kernels/search/occupied.cuh"
#include "../../kernels/search/programme.cuh"

constexpr int RUN = 512, LANES = 16;

// Returns how many there are.
static int list_states(const Tables *tables, Programme *programme, int layers,
                       Criterion criterion) {
    const Scorer scorer(*tables, criterion);
    int &count = programme->count = 0;
    if (find_occupied(*tables).count[0] <= layers) return 0;
    for (int pair = 0; pair < CELLS; ++pair)
        if (is_state(*tables, pair / LEVELS, pair % LEVELS))
            programme->enter(count++, scorer, pair, layers);
    return count;
}

// Raises `above[:][inner]` by the bands from that state to those from `first` to `end`.
template <Criterion Kind>
static void reach_out(const Scorer scorer, Programme &programme, int layers, i64 inner, i64 first,
                      i64 end) {
    const States &states = programme.states;
    const Moments own = states[inner].moments;
    const i64 own_t = states.pairs[inner] % LEVELS;
    double terms[RUN];
    for (; first < end; first += RUN) {
        const int count = int(min(end - first, i64(RUN))), whole = count / LANES * LANES;
        const double *pixels = states.pixels + first, *a = states.a + first, *b = states.b + first;
        const i64 *pairs = states.pairs + first;
        // A later state has no smaller s, so it encloses an earlier one unless its t is smaller.
        for (int i = 0; i < count; ++i) {
            const Moments band = Moments{pixels[i], a[i], b[i]} - own;
            const double term = scorer.term(Kind, band);
            terms[i] = term + ((pairs[i] & (LEVELS - 1)) >= own_t ? 0.0 : -INFINITY);
        }
        // `max` passes over a NaN on its right.
        for (int layer = 1; layer < layers; ++layer) {
            const double *beyond = programme.above[layer - 1] + first;
            double best[LANES];
            std::fill(best, best + LANES, programme.above[layer][inner]);
            for (int i = 0; i < whole; i += LANES)
#ifndef __clang__  // With this, Clang takes three times as long.
#pragma GCC unroll 1
#endif
                for (int lane = 0; lane < LANES; ++lane)
                    best[lane] = max(best[lane], terms[i + lane] + beyond[i + lane]);
            double most = best[0];  // `std::max_element` would cost the search 15% more.
            for (int lane = 1; lane < LANES; ++lane) most = max(most, best[lane]);
            for (int i = whole; i < count; ++i) most = max(most, terms[i] + beyond[i]);
            programme.above[layer][inner] = most;
        }
    }
}

// Settles the states from `start` to `stop`, when all beyond them are settled.
static void fill_layers(const Tables *tables, Programme *programme, int layers, Criterion criterion,
                        i64 start, i64 stop) {
    const Scorer scorer(*tables, criterion);
    const i64 count = programme->count;
    auto reach = [&](i64 inner, i64 first, i64 end) {
        with_criterion(criterion, [&](auto known) {
            reach_out<decltype(known)::VALUE>(scorer, *programme, layers, inner, first, end);
        });
    };
    // The states beyond `stop` are settled, so threads can share them. The rest go in order.
    Turns turns{stop - start};
    on_free_cores((stop - start) * (count - stop) * layers, [&] {
        for (i64 turn; turns.take(turn);) reach(start + turn, stop, count);
    });
    vectorised([&] {
        for (i64 inner = stop - 1; inner >= start; --inner) reach(inner, inner + 1, stop);
    });
}

static const bool exports_the_programme = export_loop<list_states>("list_states" VARIANT) &&
                                          export_loop<fill_layers>("fill_layers" VARIANT);
