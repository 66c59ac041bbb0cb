// The dynamic programme of the exact search.
#include "../binding.h"
#include "../spreading.h"

#include "../../kernels/search/criteria.cuh"

constexpr int RUN = 512, LANES = 16;

// Raises `above[:, inner]` by the bands from that state to those from `first` to `end`.
template <Criterion Kind>
static void reach_out(View<const i64> states, View<const double> moments, View<double> above,
                      i64 inner, i64 first, i64 end) {
    const Moments own{moments[0][inner], moments[1][inner], moments[2][inner]};
    const i64 own_t = states.item(inner) % LEVELS;
    double terms[RUN];
    for (; first < end; first += RUN) {
        const int count = int(min(end - first, i64(RUN))), whole = count / LANES * LANES;
        const double *pixels = moments[0] + first, *a = moments[1] + first, *b = moments[2] + first;
        const i64 *pairs = states[first];
        // A later state has no smaller s, so it encloses an earlier one unless its t is smaller.
        for (int i = 0; i < count; ++i) {
            const Moments band = Moments{pixels[i], a[i], b[i]} - own;
            const double term = spread(Kind, band) / band.pixels;
            terms[i] = term + ((pairs[i] & (LEVELS - 1)) >= own_t ? 0.0 : -INFINITY);
        }
        // `max` passes over a NaN on its right.
        for (i64 layer = 1; layer < above.height; ++layer) {
            const double *beyond = above[layer - 1] + first;
            double best[LANES];
            std::fill(best, best + LANES, above[layer][inner]);
            for (int i = 0; i < whole; i += LANES)
#pragma GCC unroll 1
                for (int lane = 0; lane < LANES; ++lane)
                    best[lane] = max(best[lane], terms[i + lane] + beyond[i + lane]);
            for (int i = whole; i < count; ++i) best[0] = max(best[0], terms[i] + beyond[i]);
            above[layer][inner] = *std::max_element(best, best + LANES);
        }
    }
}

static void fill_layers(int criterion, View<const i64> states, View<const double> moments,
                        i64 start, i64 stop, View<double> above) {
    const i64 count = states.height;
    require(moments.height == 3 && moments.width == count && above.width == count);
    require(states.stride == sizeof(i64) && start >= 0 && stop <= count && criterion < CRITERIA);
    auto reach = [&](i64 inner, i64 first, i64 end) {
        if (criterion == ROBUST) reach_out<ROBUST>(states, moments, above, inner, first, end);
        if (criterion == TRACE) reach_out<TRACE>(states, moments, above, inner, first, end);
        if (criterion == MEAN) reach_out<MEAN>(states, moments, above, inner, first, end);
    };
    // The states beyond `stop` are settled, so threads can share them. The rest go in order.
    Turns turns{stop - start};
    on_free_cores((stop - start) * (count - stop) * above.height, [&] {
        for (i64 turn; turns.take(turn);) reach(start + turn, stop, count);
    });
    vectorised([&] {
        for (i64 inner = stop - 1; inner >= start; --inner) reach(inner, inner + 1, stop);
    });
}

EXPORT(fill_layers, fill_layers);
