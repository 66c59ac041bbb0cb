// A stage is written once, and compiled for the card and for the host.
//
//     STAGE(invert, FineStrip, int white) {
//         const FineStrip strip = work.strip();
//         for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
//             each(patch.rows, patch.columns, [&](int y, int x) { ... });
//         });
//     }
//
// A block of the card, or one thread of the host, runs the body and takes some of the patches. It
// works on a patch in steps such as `each`. Within a step the places come in no order, and all of
// a step is done before the next begins. Steps hand over through `__shared__` variables.
//
// The host makes vectors of each step's rows. That fails without a word if a place branches,
// divides integers, or finds its own row by clamping or division; `gpuseg bench stages` shows it.
#pragma once
#ifdef ON_HOST
#include "steps/host.cuh"
#else
#include "steps/card.cuh"
#endif

struct Patch {
    int top, left, rows, columns;
};

// Covers `height` x `width` places with patches, and visits those that fall to this worker.
template <class Strip, class Visit>
__device__ inline void for_each_patch(const Work<Strip> &work, int height, int width, Visit visit,
                                      int rows = ROWS, int columns = COLUMNS) {
    if (height <= 0 || width <= 0) return;
    const u32 across = (width - 1) / columns + 1;
    work.share(across * ((height - 1) / rows + 1), [&](u32 turn) {
        const int top = turn / across * rows, left = turn % across * columns;
        visit(Patch{top, left, min(rows, height - top), min(columns, width - left)});
    });
}

template <bool Value> struct Known {
    __device__ constexpr operator bool() const { return Value; }
};

// Compiles `steps` for both cases, so that the test stays out of their loops.
template <class Steps> __device__ inline void either(bool test, Steps steps) {
    test ? steps(Known<true>{}) : steps(Known<false>{});
}
