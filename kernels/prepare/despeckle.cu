// Takes away the dots and lines of one pixel that stand far out, such as a camera's hot ones.
#include "held.cuh"

#include "despeckle.cuh"

// The centre stands in for each neighbour that is left out.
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
        strip.fine[strip.place(patch.top + y, patch.left) + x] = u16(despeckled(own, at));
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
