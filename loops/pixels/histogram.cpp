// The 2D histogram of levels and window means.
#include "window.h"

constexpr int CELLS = LEVELS * LEVELS;
constexpr int PANELS_BEFORE_OVERFLOW = (1ll << 32) / (Panel::WIDTH * Panel::HEIGHT) - 1;
constexpr int BLOCK = 16;

// Neighbours often share a cell, and would wait for each other on one counter. So each cell has
// two, and a block that is all one cell, as prepared ground is, is counted at once.
static void count_row(const u8 *__restrict levels, const u8 *__restrict means,
                      const u8 *__restrict valid, int width, u32 *__restrict counters) {
    u16 cells[Panel::WIDTH];
    for (int x = 0; x < width; ++x) cells[x] = u16(levels[x] << 8 | means[x]);
    int x = 0;
    for (; !valid && x + BLOCK <= width; x += BLOCK)
        if (std::memcmp(cells + x, cells + x + 1, (BLOCK - 1) * sizeof *cells) == 0)
            counters[2 * u64(cells[x]) + x / BLOCK % 2] += BLOCK;
        else
            for (int i = 0; i < BLOCK; ++i) ++counters[2 * u64(cells[x + i]) + i % 2];
    for (; x < width; ++x) counters[2 * cells[x] + x % 2] += !valid || valid[x];
}

static void count_pairs(View<const u8> levels, View<const u8> valid, i64 top, i64 rows, int window,
                        View<i64> histogram) {
    WindowMeans::check(levels, valid, top, rows, window);
    require(histogram.height == LEVELS && histogram.width == LEVELS);
    std::mutex merging;
    with_panels(top, rows, levels.width, [&](auto for_each_own) {
        WindowMeans means(levels, valid, window);
        std::vector<u32> counters(2 * CELLS);
        auto merge = [&] {
            const std::lock_guard<std::mutex> lock(merging);
            for (int g = 0; g < LEVELS; ++g) {
                const u32 *__restrict pairs = &counters[2 * LEVELS * g];
                i64 *__restrict totals = histogram[g];
                for (int m = 0; m < LEVELS; ++m) totals[m] += i64(pairs[2 * m]) + pairs[2 * m + 1];
            }
        };
        int done = 0;
        for_each_own([&](Panel panel) {
            if (++done % PANELS_BEFORE_OVERFLOW == 0) merge(), counters.assign(2 * CELLS, 0);
            for (i64 y = panel.top; y < panel.bottom; ++y)
                count_row(levels[y] + panel.left, means.row(y, panel),
                          valid ? valid[y] + panel.left : nullptr, panel.width, counters.data());
        });
        merge();
    });
}

EXPORT(count_pairs, count_pairs);
