// Takes away the dots and lines of one pixel that stand far out, such as a camera's hot ones.
#include "held.cuh"

constexpr int LONE = 4;  // In spreads of the neighbours. Noise gets that far in 2 pixels of 100.

template <class T> __device__ inline void order(T &low, T &high) {
    const T least = min(low, high);
    high = max(low, high), low = least;
}

template <class T> __device__ inline void order(T &a, T &b, T &c, T &d) {
    order(a, b), order(c, d), order(a, c), order(b, d), order(b, c);
}

// Of a pixel's eight neighbours, two at either end are passed over, as a line runs through two. A
// pixel far beyond the rest becomes the nearest of them. The centre stands in for each neighbour
// that is left out.
template <class T, class HasGaps>
__device__ inline void clean(const FineStrip &strip, Patch patch, Held<T, 1> &held, HasGaps gaps) {
    held.load(
        patch, strip.height, strip.width,
        [&](int y) { return strip.row(strip.contrast, gaps, y, 0); }, Mirrored{});
    each(patch.rows, patch.columns, [&](int y, int x) {
        const T own = held.at(y, x);
        auto at = [&](int dy, int dx) {
            const T value = held.at(y + dy, x + dx);
            return HasGaps{} && value == T(EMPTY) ? own : value;
        };
        T a = at(-1, -1), b = at(-1, 0), c = at(-1, 1), d = at(0, -1);
        T e = at(1, -1), f = at(1, 0), g = at(1, 1), h = at(0, 1);
        order(a, b, c, d), order(e, f, g, h);
        // The third from either end, of the two ordered halves together.
        const T low = min(min(c, g), min(max(a, f), max(b, e)));
        const T high = max(max(b, f), max(min(d, g), min(c, h)));
        const T nearest = min(max(own, low), high);
        const T distance = max(own, nearest) - min(own, nearest);
        strip.fine[strip.place(patch.top + y, patch.left) + x] =
            u16(LONE * T(high - low) < distance ? nearest : own);
    });
}

// Reads the fine levels from where the contrasts will go.
STAGE(despeckle, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ union {
        Held<int, 1> with_gaps;
        Held<u16, 1> whole;  // A vector holds twice as many of these.
    } held;
    for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
        strip.valid ? clean(strip, patch, held.with_gaps, Known<true>{})
                    : clean(strip, patch, held.whole, Known<false>{});
    });
}
