// Undoes PNG's row filters. With libpng instead, a whole job on PNGs takes about twice as long.
//
// A byte depends on those to its left and above it. As in the kernel, each lane takes a row, one
// pixel behind the lane above, so that the lanes of a step do not depend on each other.
#include "../binding.h"
#include "../spreading.h"

#include "../../kernels/pixels/formulas.cuh"

constexpr int LANES = 32;

// Lane 0 holds the finished row above the others.
struct Step {
    u8 lanes[1 + LANES];
};

static void take_step(u8 *__restrict own, const u8 *__restrict before, const u8 *__restrict earlier,
                      const int *__restrict filters) {
#pragma GCC unroll 1
    for (int lane = 1; lane <= LANES; ++lane)
        own[lane] +=
            u8(Predictor(filters[lane])(before[lane], before[lane - 1], earlier[lane - 1]));
}

static void unfilter_rows(View<const u8> scanlines, int pixel_bytes, View<u8> rows) {
    // Left of the image all is 0, and every filter leaves that so.
    const i64 width = rows.width, margin = 2 * pixel_bytes;
    std::vector<Step> memory(margin + width + LANES * pixel_bytes);
    Step *const steps = memory.data() + margin;
    for (i64 top = 0; top < rows.height; top += LANES) {
        const int count = int(min(rows.height - top, i64(LANES)));
        int filters[1 + LANES] = {};
        for (int lane = !top; lane <= count; ++lane) {
            const u8 *__restrict from = lane ? scanlines[top + lane - 1] + 1 : rows[top - 1];
            Step *__restrict to = steps + lane * pixel_bytes;
            filters[lane] = lane ? from[-1] : NONE;
#pragma GCC unroll 8
            for (i64 x = 0; x < width; ++x) to[x].lanes[lane] = from[x];
        }
        for (Step *step = steps; step < steps + width + count * pixel_bytes; ++step)
            take_step(step->lanes, step[-pixel_bytes].lanes, step[-margin].lanes, filters);
        for (int lane = 1; lane <= count; ++lane) {
            const Step *__restrict from = steps + lane * pixel_bytes;
            u8 *__restrict to = rows[top + lane - 1];
#pragma GCC unroll 8
            for (i64 x = 0; x < width; ++x) to[x] = from[x].lanes[lane];
        }
    }
}

static void unfilter(View<const u8> scanlines, int pixel_bytes, View<u8> rows) {
    require(scanlines.height == rows.height && scanlines.width == rows.width + 1);
    require(pixel_bytes > 0 && pixel_bytes <= 8);
    vectorised([&] { unfilter_rows(scanlines, pixel_bytes, rows); });
}

EXPORT(unfilter, unfilter);
