// The statistics from which an image's object size, contrast and noise are read.
#include "sheet.h"

struct Sums {
    i64 lowest = FULL, highest = 0, pixels = 0, light = 0, light_squares = 0;

    void add(const int *row, int length) {
        u32 low = FULL, count = 0, sum = 0, squares = 0;
        int high = 0;
        for (int x = 0; x < length; ++x) {
            const u32 level = row[x] < 0 ? 0 : (FULL - row[x]) >> 8;
            low = min(low, u32(row[x])), high = max(high, row[x]);
            count += row[x] >= 0, sum += level, squares += level * level;
        }
        lowest = min(lowest, i64(low)), highest = max(highest, i64(high));
        pixels += count, light += sum, light_squares += squares;
    }
};

static void count_pixels(View<const u16> fine, View<const u8> valid, View<i64> sums,
                         View<i64> noise) {
    require(has_bins(sums, 5) && has_bins(noise, RIDGE_BINS));
    static_assert(Panel::WIDTH % 2 == 0 && Panel::HEIGHT % 2 == 0);
    const Sheet sheet(fine, valid);
    Panels panels(0, fine.height, fine.width);
    std::mutex merging;
    on_free_cores(panels.pixels(), [&] {
        Counters<RIDGE_BINS> chequers(noise[0], merging);
        Row rows(2 * Panel::WIDTH);
        int *upper = rows.data(), *lower = upper + Panel::WIDTH;
        Sums own;
        for (Panel panel; panels.take(panel);)
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                int *row = y % 2 ? lower : upper;
                sheet.read(y, panel.left, panel.width, EMPTY, row);
                own.add(row, panel.width);
                if (y % 2 == 0) continue;
                chequers.count(panel.width / 2, [=](int x) {
                    const int a = upper[2 * x], b = upper[2 * x + 1];
                    const int c = lower[2 * x], d = lower[2 * x + 1];
                    const int bin = bin_of<RIDGE_BITS>(abs(a - b - c + d) >> 1);
                    return (a | b | c | d) < 0 ? RIDGE_BINS : bin;
                });
            }
        const std::lock_guard<std::mutex> lock(merging);
        i64 *all = sums[0];
        all[0] = min(all[0], own.lowest), all[1] = max(all[1], own.highest);
        all[2] += own.pixels, all[3] += own.light, all[4] += own.light_squares;
    });
}

static void halve_rows(const int *upper, const int *lower, int *__restrict to, int length) {
    int any = 0;
    for (int x = 0; x < length; ++x) {
        const int a = upper[2 * x], b = upper[2 * x + 1], c = lower[2 * x], d = lower[2 * x + 1];
        to[x] = halve(a & FULL, b & FULL, c & FULL, d & FULL);
        any |= a | b | c | d;
    }
    // So masked, no value is EMPTY, which lets that loop vectorise. Gaps are rare.
    for (int x = 0; any < 0 && x < length; ++x)
        to[x] = halve(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]);
}

static void halve_pixels(View<const u16> fine, View<const u8> valid, View<int> blocks) {
    require(blocks.height == fine.height / 2 && blocks.width == fine.width / 2);
    const Sheet sheet(fine, valid);
    for_each_panel(0, blocks.height, blocks.width, [&](Panel panel) {
        Row upper(2 * panel.width), lower(upper);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            sheet.read(2 * y, 2 * panel.left, upper.size(), EMPTY, upper.data());
            sheet.read(2 * y + 1, 2 * panel.left, lower.size(), EMPTY, lower.data());
            halve_rows(upper.data(), lower.data(), blocks[y] + panel.left, panel.width);
        }
    });
}

static void halve_blocks(View<const int> finer, View<int> blocks) {
    require(blocks.height == finer.height / 2 && blocks.width == finer.width / 2);
    for_each_span(blocks.height, blocks.width, [&](i64 y, i64 left, int length) {
        halve_rows(finer[2 * y] + 2 * left, finer[2 * y + 1] + 2 * left, blocks[y] + left, length);
    });
}

static void count_ridges(View<const int> blocks, int turn, int highest, int without_lines,
                         View<i64> histograms) {
    require(has_bins(histograms, 2 * RIDGE_BINS));
    if (blocks.height <= 4 || blocks.width <= 4) return;
    Panels panels(2, blocks.height - 4, blocks.width - 4);
    std::mutex merging;
    on_free_cores(4 * panels.pixels(), [&] {
        Counters<2 * RIDGE_BINS> ridges(histograms[0], merging);
        for (Panel panel; panels.take(panel);)
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                const i64 first = panel.left + 2;
                const int *row = blocks[y] + first;
                const int *above = blocks[y - 2] + first, *below = blocks[y + 2] + first;
                const int leeway = without_lines ? 0 : FULL;
                ridges.count(panel.width, [=](int x) {
                    const int own = row[x] ^ turn, up = above[x] ^ turn, down = below[x] ^ turn;
                    const int left = row[x - 2] ^ turn, right = row[x + 2] ^ turn;
                    const int ground = min(max(up, down), max(left, right));
                    const int fall = own - max(min(up, down), min(left, right));
                    const int ridge = min(own - ground, STRAIGHT * max(fall, leeway));
                    const int bin =
                        bin_of<RIDGE_BITS>(abs(ridge) & FULL) + ((ridge - 1) >> 31 & RIDGE_BINS);
                    const int unfit = (own | up | down | left | right | (highest - ground)) >> 31;
                    return max(bin, unfit & 2 * RIDGE_BINS);
                });
            }
    });
}

static void count_depths(View<const u16> depth, View<const u8> valid, View<i64> histogram) {
    require(has_bins(histogram, DEPTH_BINS));
    const Sheet sheet(depth, valid);
    Panels panels(0, depth.height, depth.width);
    std::mutex merging;
    on_free_cores(panels.pixels(), [&] {
        Counters<DEPTH_BINS> depths(histogram[0], merging);
        Row buffer(Panel::WIDTH);
        int *row = buffer.data();
        for (Panel panel; panels.take(panel);)
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                sheet.read(y, panel.left, panel.width, FULL + 1, row);  // The bin after the last.
                depths.count(panel.width, [=](int x) { return bin_of<DEPTH_BITS>(row[x]); });
            }
    });
}

EXPORT(count_pixels, count_pixels);
EXPORT(halve_pixels, halve_pixels);
EXPORT(halve_blocks, halve_blocks);
EXPORT(count_ridges, count_ridges);
EXPORT(count_depths, count_depths);
