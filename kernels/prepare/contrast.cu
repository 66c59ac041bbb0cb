// How far each pixel stands out from its background, and the levels made from that.
#include "cells.cuh"
#include "held.cuh"

constexpr int RIM = 3;  // Of the widest filter.

// By quarters / 4 of the 3 x 3 mean less the 7 x 7 mean, which lifts hairlines more than blurred
// marks. The first mean counts as no more than the pixel itself, or lines would widen.
__device__ inline int sharpened(int own, int small, int large, int quarters) {
    constexpr int SCALE = 4 * 9 * 49;
    const int detail = 49 * quarters * min(small, 9 * own) - 9 * quarters * large;
    return min(int(u32(max(SCALE / 9 * (9 * own) + detail + SCALE / 2, 0)) / SCALE), FULL);
}

struct PatchFilter {
    Held<int, RIM> pixels;
    static constexpr int MARGIN = Held<int, RIM>::MARGIN, PITCH = Held<int, RIM>::PITCH;
    u32 threes[ROWS][PITCH], sevens[ROWS][PITCH];  // Sums down a column.

    // Gives `store(y, x, value)` each pixel, blurred or else sharpened.
    template <class HasGaps, class Store>
    __device__ void apply(const FineStrip &strip, Patch patch, HasGaps gaps, Store store) {
        pixels.load(patch, strip.height, strip.width, [&](int y) {
            return strip.row(strip.fine, gaps, y, 0, strip.turn(), MISSING);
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
        if (strip.blur == 1) return filter([](int, u32 small, int) { return (small + 4) / 9; });
        if (strip.blur) return filter([](int, int, u32 large) { return (large + 24) / 49; });
        filter([&](int own, int small, int large) {
            return sharpened(own, small, large, strip.quarters);
        });
    }
};

STAGE(find_contrasts, FineStrip, int dark) {
    const FineStrip strip = work.strip();
    __shared__ union {
        PatchFilter filter;
        Upsampled background;
    } room;
    __shared__ int values[ROWS][COLUMNS];
    for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
        auto keep = [&](int y, int x, int value) { values[y][x] = value; };
        if (strip.blur || strip.quarters)
            either(strip.valid, [&](auto gaps) { room.filter.apply(strip, patch, gaps, keep); });
        else
            each(patch.rows, patch.columns, [&](int y, int x) {
                keep(y, x, strip.fine[strip.place(patch.top + y, patch.left) + x] ^ strip.turn());
            });
        auto store = [&](auto contrast_of) {
            by_rows(patch.rows, patch.columns, [&](int y) {
                return [=, to = strip.contrast + strip.place(patch.top + y, patch.left),
                        own = values[y], ground = room.background.row(y)](int x) {
                    to[x] = contrast_of(own[x], ground(x));
                };
            });
        };
        if (!strip.cell)
            return each(patch.rows, patch.columns, [&](int y, int x) {
                strip.contrast[strip.place(patch.top + y, patch.left) + x] = values[y][x];
            });
        const int count = room.background.load(strip, patch, strip.grid(BACKGROUND));
        if (!dark) return store([](int own, int ground) { return max(own - ground, 0); });
        const int darkest = strip.darkest_paper;
        auto is_border = [&](int y, int x) {
            return room.background.wide[y * COLUMNS + x] > 256 * (FULL - darkest);
        };
        either(any(count, patch.columns, is_border), [&](auto has_border) {
            store([=](int own, int ground) {
                return ink_contrast(own, ground, darkest, has_border);
            });
        });
    });
}

// With `samples`, only each fourth column counts, unless cells are narrower than that.
STAGE(count_contrasts, FineStrip, Statistics *statistics, int samples) {
    const FineStrip strip = work.strip();
    __shared__ Counters<CONTRAST_BINS> contrasts;
    contrasts.clear();
    auto count = [&](Patch patch, auto gaps, auto is_sampled) {
        constexpr int STEP = decltype(is_sampled){} ? 4 : 1;
        contrasts.count_rows(patch.rows, (patch.columns + STEP - 1) / STEP, [&](int y) {
            // A gap falls in the bin after the last.
            return [contrast = strip.row(strip.contrast, gaps, strip.top + patch.top + y,
                                         patch.left, 0, FULL + 1)](int x) {
                return bin_of(contrast(STEP * x), CONTRAST_BITS);
            };
        });
    };
    for_each_patch(work, strip.rows, strip.width, [&](Patch patch) {
        either(strip.valid, [&](auto gaps) {
            either(samples && strip.cell >= 4, [&](auto some) { count(patch, gaps, some); });
        });
    });
    contrasts.add_to(statistics[strip.slot].contrasts);
}

// `low` gives the table's first level; `high`, or with `local` a higher peak, its last. Where the
// peak is under `quiet` per cent of the stretch, all is background. Beside a page's faint ink,
// `high` is lower. The levels take the room of the fine levels.
STAGE(stretch, FineStrip, const u8 *gamma_tables, int local, int quiet) {
    const FineStrip strip = work.strip();
    const u8 *const gamma_table = gamma_tables + GAMMA_STEPS * strip.bold;
    __shared__ Spread highs;
    __shared__ Upsampled peaks;
    __shared__ u16 steps[ROWS][COLUMNS];
    const int low = strip.low, high = strip.high;
    // Negative where all is background.
    auto excess = [=](int peak, int high) {
        return max(peak - low, 0) * 100 - (high - low) * quiet;
    };
    auto step_of = [=, last = low < high ? GAMMA_STEPS - 1 : 0](int contrast, int peak, int high) {
        const int span = max(max(peak, high) - low, 1);
        return scaled(min(max(contrast - low, 0), span), last, span) & ~(excess(peak, high) >> 31);
    };
    auto lifted = [&](int y) {
        return [=, edges = strip.grid(EDGES).row(y)](int x) {
            const int own = min(low + max(edges[x] * strip.lift >> 8, 1), high);
            return edges[x] > strip.ink_edge ? own : high;
        };
    };
    local = local && strip.cell && !strip.spotless;
    for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
        if (strip.lift) highs.load(strip, patch, lifted);
        if (local) peaks.load(strip, patch, strip.grid(PEAKS));
        const i64 first = strip.place(patch.top, patch.left), pitch = strip.pitch;
        either(strip.lift, [&](auto lifts) {
            either(local, [&](auto is_local) {
                auto row = [&](int y, auto is_guess) {
                    return [=, to = steps[y], contrasts = strip.contrast + first + y * pitch,
                            tops = lifts ? highs.row(y) : nullptr,
                            peak = is_local ? peaks.row(y) : Upsampled::Row{}](int x) {
                        const int top = lifts ? tops[x] : high;
                        to[x] = is_guess ? 0 : step_of(contrasts[x], is_local ? peak(x) : top, top);
                        return is_local ? excess(peak.at_most(x), top) >= 0 : contrasts[x] > low;
                    };
                };
                by_rows_guessing(
                    patch.rows, patch.columns, [&](int y) { return row(y, Known<true>{}); },
                    [&](int y) { return row(y, Known<false>{}); });
            });
        });
        u8 *const levels = reinterpret_cast<u8 *>(strip.fine) + first;
        by_rows_guessing(
            patch.rows, patch.columns,
            [&](int y) {
                return [to = levels + y * pitch, from = steps[y], ground = gamma_table[0]](int x) {
                    return to[x] = ground, from[x] != 0;
                };
            },
            [&](int y) {
                return [=, to = levels + y * pitch, from = steps[y]](int x) {
                    to[x] = gamma_table[from[x]];
                };
            });
        if (strip.valid)
            each(patch.rows, patch.columns, [&](int y, int x) {
                levels[y * pitch + x] &= -strip.valid[first + y * pitch + x];
            });
    });
}
