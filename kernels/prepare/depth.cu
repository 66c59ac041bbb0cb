// How far each pixel stands out from its background, and the levels made from that.
#include "cells.cuh"
#include "held.cuh"

constexpr int RIM = 3;  // Of the widest filter.

// By quarters / 4 of the 3 x 3 mean less the 7 x 7 mean, which lifts hairlines more than blurred
// marks. The first mean counts as no more than the pixel itself, or lines would widen.
__device__ inline int sharpened(int own, int small, int large, int quarters) {
    constexpr int SCALE = 4 * 9 * 49;
    const int detail = 49 * min(small, 9 * own) - 9 * large;
    return min(int(u32(max(SCALE * own + quarters * detail, 0) + SCALE / 2) / SCALE), FULL);
}

struct PatchFilter {
    Held<int, RIM> pixels;
    static constexpr int MARGIN = Held<int, RIM>::MARGIN, PITCH = Held<int, RIM>::PITCH;
    u32 threes[ROWS][PITCH], sevens[ROWS][PITCH];  // Sums down a column.

    // Gives `store(y, x, value)` each pixel, blurred or else sharpened.
    template <class HasGaps, class Store>
    __device__ void apply(const Sheet &sheet, Patch patch, HasGaps gaps, Store store) {
        pixels.load(patch, sheet.height, sheet.width, [&](int y) {
            return sheet.row(sheet.fine, gaps, y, 0, sheet.turn(), MISSING);
        });
        each<PITCH>(patch.rows, patch.columns + MARGIN + RIM, [&](int y, int x) {
            auto at = [&](int dy) -> u32 { return pixels.at(y + dy, x - MARGIN); };
            const u32 three = threes[y][x] = at(-1) + at(0) + at(1);
            sevens[y][x] = three + at(-3) + at(-2) + at(2) + at(3);
        });
        auto filter = [&](auto formula) {
            each(patch.rows, patch.columns, [&](int y, int x) {
                const u32 *a = threes[y] + MARGIN - RIM + x, *b = sevens[y] + MARGIN - RIM + x;
                const int own = pixels.at(y, x) & FULL;
                const int small = a[2] + a[3] + a[4];
                const int large = b[0] + b[1] + b[2] + b[3] + b[4] + b[5] + b[6];
                store(y, x,
                      gaps ? formula(own, filled(small, own), filled(large, own))
                           : formula(own, small, large));
            });
        };
        if (sheet.blur == 1) return filter([](int, u32 small, int) { return (small + 4) / 9; });
        if (sheet.blur) return filter([](int, int, u32 large) { return (large + 24) / 49; });
        filter([&](int own, int small, int large) {
            return sharpened(own, small, large, sheet.quarters);
        });
    }
};

STAGE(find_depths, Sheet, int dark) {
    const Sheet sheet = work.tile();
    __shared__ union {
        PatchFilter filter;
        Upsampled background;
    } room;
    __shared__ int values[ROWS][COLUMNS];
    for_each_patch(work, sheet.height, sheet.width, [&](Patch patch) {
        auto keep = [&](int y, int x, int value) { values[y][x] = value; };
        if (sheet.blur || sheet.quarters)
            either(sheet.valid, [&](auto gaps) { room.filter.apply(sheet, patch, gaps, keep); });
        else
            each(patch.rows, patch.columns, [&](int y, int x) {
                keep(y, x, sheet.fine[sheet.place(patch.top + y, patch.left) + x] ^ sheet.turn());
            });
        auto store = [&](auto depth_of) {
            by_rows(patch.rows, patch.columns, [&](int y) {
                return [=, to = sheet.depth + sheet.place(patch.top + y, patch.left),
                        own = values[y], ground = room.background.row(y)](int x) {
                    to[x] = depth_of(own[x], ground(x));
                };
            });
        };
        if (!sheet.cell)
            return each(patch.rows, patch.columns, [&](int y, int x) {
                sheet.depth[sheet.place(patch.top + y, patch.left) + x] = values[y][x];
            });
        const int count = room.background.load(sheet, patch, sheet.grid(BACKGROUND));
        if (!dark) return store([](int own, int ground) { return max(own - ground, 0); });
        const int darkest = sheet.darkest_paper;
        auto is_border = [&](int y, int x) {
            return room.background.wide[y * COLUMNS + x] > 256 * (FULL - darkest);
        };
        either(any(count, patch.columns, is_border), [&](auto has_border) {
            store([=](int own, int ground) { return ink_depth(own, ground, darkest, has_border); });
        });
    });
}

STAGE(count_depths, Sheet, Statistics *statistics) {
    const Sheet sheet = work.tile();
    __shared__ Counters<DEPTH_BINS> depths;
    depths.clear();
    for_each_patch(work, sheet.rows, sheet.width, [&](Patch patch) {
        either(sheet.valid, [&](auto gaps) {
            depths.count_rows(patch.rows, patch.columns, [&](int y) {
                // A gap falls in the bin after the last.
                return
                    [depth = sheet.row(sheet.depth, gaps, sheet.top + patch.top + y, patch.left, 0,
                                       FULL + 1)](int x) { return bin_of(depth(x), DEPTH_BITS); };
            });
        });
    });
    depths.add_to(statistics[sheet.slot].depths);
}

// `low` gives the table's first level; `high`, or with `local` a higher peak, its last. Where the
// peak is under `quiet` per cent of the stretch, all is background. Beside a page's faint ink,
// `high` is lower. The levels take the room of the fine levels.
STAGE(stretch, Sheet, const u8 *gamma_table, int local, int quiet) {
    const Sheet sheet = work.tile();
    __shared__ Spread highs;
    __shared__ Upsampled peaks;
    __shared__ u16 steps[ROWS][COLUMNS];
    const int low = sheet.low, high = sheet.high;
    auto step_of = [=](int depth, int peak, int high) {
        const int span = max(max(peak, high) - low, 1);
        const bool shows = (low < high) & (max(peak - low, 0) * 100 >= (high - low) * quiet);
        return scaled(min(max(depth - low, 0), span), GAMMA_STEPS - 1, span) & -shows;
    };
    auto lifted = [&](int y) {
        return [=, edges = sheet.grid(EDGES).row(y)](int x) {
            const int own = min(low + max(edges[x] * sheet.lift >> 8, 1), high);
            return edges[x] > sheet.ink_edge ? own : high;
        };
    };
    local = local && sheet.cell && !sheet.spotless;
    for_each_patch(work, sheet.height, sheet.width, [&](Patch patch) {
        if (sheet.lift) highs.load(sheet, patch, lifted);
        if (local) peaks.load(sheet, patch, sheet.grid(PEAKS));
        const i64 first = sheet.place(patch.top, patch.left), pitch = sheet.pitch;
        either(sheet.lift, [&](auto lifts) {
            either(local, [&](auto is_local) {
                by_rows(patch.rows, patch.columns, [&](int y) {
                    return [=, to = steps[y], depths = sheet.depth + first + y * pitch,
                            tops = lifts ? highs.row(y) : nullptr,
                            peak = is_local ? peaks.row(y) : Upsampled::Row{}](int x) {
                        const int top = lifts ? tops[x] : high;
                        to[x] = step_of(depths[x], is_local ? peak(x) : top, top);
                    };
                });
            });
        });
        u8 *const levels = reinterpret_cast<u8 *>(sheet.fine) + first;
        each(patch.rows, patch.columns,
             [&](int y, int x) { levels[y * pitch + x] = gamma_table[steps[y][x]]; });
        if (sheet.valid)
            each(patch.rows, patch.columns, [&](int y, int x) {
                levels[y * pitch + x] &= -sheet.valid[first + y * pitch + x];
            });
    });
}
