// The statistics from which an image's object size, contrast and noise are read.
#include "strip.cuh"

constexpr int OCTAVES_AT_ONCE = 4;  // A patch yields so many, and stays whole.
static_assert(4 * ROWS * COLUMNS < ~0u / (255 * 255), "the squares of a patch must fit 32 bits");
static_assert(2 * ROWS % (1 << OCTAVES_AT_ONCE) == 0 && 2 * OCTAVES_AT_ONCE >= OCTAVES);

// The pyramid of blocks lies where the contrasts will go.
__device__ inline Grid octave_of(const FineStrip &strip, int octave) {
    Grid grid{reinterpret_cast<int *>(strip.contrast), strip.width / 2, strip.height / 2};
    for (int i = 0; i < octave; ++i) grid = {grid.end(), grid.width / 2, grid.height / 2};
    return grid;
}

// The median, so that specks vanish; with pixels left out, the others' mean.
template <class HasGaps> __device__ inline int halve(int a, int b, int c, int d, HasGaps) {
    const int low = min(min(a, b), min(c, d)), total = a + b + c + d;
    const int median = (total - low - max(max(a, b), max(c, d))) >> 1;
    if (!HasGaps{}) return median;
    const int missing = (a == EMPTY) + (b == EMPTY) + (c == EMPTY) + (d == EMPTY);
    const int mean = scaled(total + missing, 1, max(4 - missing, 1));
    return missing == 0 ? median : missing == 4 ? EMPTY : mean;
}

__device__ inline Patch halved(Patch patch) {
    return {patch.top / 2, patch.left / 2, patch.rows / 2, patch.columns / 2};
}

// Makes the octaves after `octave` and before `end`, as far as this patch of its blocks goes.
__device__ inline void halve_patch(const FineStrip &strip, Patch patch, int octave, int end) {
    while (++octave < end) {
        const Grid finer = octave_of(strip, octave - 1).from(patch);
        patch = halved(patch);
        const Grid made = octave_of(strip, octave).from(patch);
        either(strip.valid, [&](auto gaps) {
            each<COLUMNS / 2>(patch.rows, patch.columns, [&](int y, int x) {
                const int *upper = finer.row(2 * y), *lower = finer.row(2 * y + 1);
                made.at(y, x) =
                    halve(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1], gaps);
            });
        });
    }
}

// Adds up the pixels, makes the first octaves, and counts the chequer pattern of 2 x 2 pixels, to
// which shading adds nothing.
STAGE(sum_pixels, FineStrip, Statistics *all_statistics) {
    const FineStrip strip = work.strip();
    __shared__ Counters<RIDGE_BINS> noise;
    noise.clear();
    u64 light = 0, light_squares = 0, pixels = 0;
    u32 lowest = FULL;
    int highest = 0;
    auto add_up = [&](Patch patch, auto gaps) {
        const int first = max(patch.top, strip.top);
        const int rows = min(patch.top + patch.rows, strip.top + strip.rows) - first;
        u32 sum = 0, squares = 0, count = 0;
        by_rows<2 * COLUMNS>(rows, patch.columns, [&](int y) {
            return [&, row = strip.row(strip.fine, gaps, first + y, patch.left)](int x) {
                const int value = row(x);
                const u32 level = (FULL - value) >> 8 & 255;  // 0 for EMPTY.
                lowest = min(lowest, u32(value)), highest = max(highest, value);
                count += value != EMPTY, sum += level, squares += level * level;
            };
        });
        light += sum, light_squares += squares, pixels += count;
    };
    auto visit = [&](Patch patch) {
        const Patch blocks = halved(patch);
        either(strip.valid, [&](auto gaps) {
            noise.count_rows(blocks.rows, blocks.columns, [&](int y) {
                const int top = patch.top + 2 * y;
                return [=, to = octave_of(strip, 0).from(blocks).row(y), is_own = strip.owns(top),
                        upper = strip.row(strip.fine, gaps, top, patch.left),
                        lower = strip.row(strip.fine, gaps, top + 1, patch.left)](int x) {
                    const int a = upper(2 * x), b = upper(2 * x + 1);
                    const int c = lower(2 * x), d = lower(2 * x + 1);
                    to[x] = halve(a, b, c, d, gaps);
                    const int bin = bin_of(abs(a - b - c + d) >> 1, RIDGE_BITS);
                    return (a | b | c | d | (is_own - 1)) < 0 ? RIDGE_BINS : bin;
                };
            });
            add_up(patch, gaps);
        });
        halve_patch(strip, blocks, 0, OCTAVES_AT_ONCE);
    };
    for_each_patch(work, strip.height, strip.width, visit, 2 * ROWS, 2 * COLUMNS);
    Statistics &statistics = all_statistics[strip.slot];
    noise.add_to(statistics.noise), add_to(&statistics.pixels, pixels);
    raise_to(&statistics.lowest_from_full, FULL - lowest), raise_to(&statistics.highest, highest);
    add_to(&statistics.light, light), add_to(&statistics.light_squares, light_squares);
}

STAGE(halve_blocks, FineStrip) {
    const FineStrip strip = work.strip();
    const Grid blocks = octave_of(strip, OCTAVES_AT_ONCE - 1);
    for_each_patch(work, blocks.height, blocks.width,
                   [&](Patch patch) { halve_patch(strip, patch, OCTAVES_AT_ONCE - 1, OCTAVES); });
}

// A ridge is how far a block exceeds both blocks two steps away, across or down, whichever is more.
// Strokes and nuclei have one; a step, such as a scanner's border, has none. A valley is a
// ridge of the negative.
STAGE(count_ridges, FineStrip, Statistics *statistics, int highest_ground, int with_valleys) {
    const FineStrip strip = work.strip();
    constexpr int BINS = OCTAVES * 2 * RIDGE_BINS;
    __shared__ Counters<BINS> counters[2];
    counters[0].clear(), counters[1].clear();
    for (int octave = 0; octave < OCTAVES; ++octave) {
        const Grid grid = octave_of(strip, octave);
        const int first = max(strip.top >> (octave + 1), 2);
        const int end = min((strip.top + strip.rows) >> (octave + 1), grid.height - 2);
        for_each_patch(work, end - first, grid.width - 4, [&](Patch patch) {
            for (int negative = 0; negative <= with_valleys; ++negative)
                counters[negative].count_rows(patch.rows, patch.columns, [&](int y) {
                    const int *row = &grid.at(first + patch.top + y, 2 + patch.left);
                    return [=, turn = negative * FULL, above = row - 2 * grid.width,
                            below = row + 2 * grid.width](int x) {
                        const int own = row[x] ^ turn, up = above[x] ^ turn, down = below[x] ^ turn;
                        const int left = row[x - 2] ^ turn, right = row[x + 2] ^ turn;
                        const int ground = min(max(up, down), max(left, right));
                        const int ridge = own - ground;
                        const int bin = (2 * octave + (ridge <= 0)) * RIDGE_BINS +
                                        bin_of(abs(ridge) & FULL, RIDGE_BITS);
                        const int unfit =
                            own | up | down | left | right | (highest_ground - ground);
                        return max(bin, unfit >> 31 & BINS);
                    };
                });
        });
    }
    counters[0].add_to(statistics[strip.slot].ridges);
    counters[1].add_to(statistics[strip.slot].valleys);
}
