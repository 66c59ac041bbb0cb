// The 2D histogram of levels and window means.
#include "window.h"

constexpr int CELLS = LEVELS * LEVELS;
constexpr int PANELS_BEFORE_OVERFLOW = (1ll << 32) / (Panel::WIDTH * Panel::HEIGHT) - 1;
constexpr int BLOCK = 16;
constexpr i64 FEW_PIXELS = 1 << 17;  // One thread counts these straight into the totals.
// Noise fills a few columns of many rows, which would all fall in the same sets of the cache. So a
// thread's own counters have each row turned this many cells further than the one before.
constexpr int TURN = 16;

// Neighbours often share a cell, and would wait for each other on one counter. So each cell has
// two, and a block that is all one cell, as prepared ground is, is counted at once.
template <int Lanes, class Counter>
static void count_row(const u8 *__restrict levels, const u8 *__restrict means,
                      const u8 *__restrict valid, int width, Counter *__restrict counters) {
    alignas(64) u16 cells[Panel::WIDTH];
    for (int x = 0; x < width; ++x)
        cells[x] = u16(levels[x] << 8 | u8(means[x] + (Lanes - 1) * TURN * levels[x]));
    auto count_each = [&](int x, int end) {
        for (; x < end; ++x) counters[Lanes * cells[x] + x % Lanes] += !valid || valid[x];
    };
    auto count_block = [&](int x) {
        if (std::memcmp(cells + x, cells + x + 1, (BLOCK - 1) * sizeof *cells) == 0)
            counters[Lanes * u64(cells[x]) + x / BLOCK % Lanes] += BLOCK;
        else
            for (int i = 0; i < BLOCK; ++i) ++counters[Lanes * u64(cells[x + i]) + i % Lanes];
    };
    int x = 0;
    for (; !valid && x + BLOCK <= width; x += BLOCK) count_block(x);
    for (; x + BLOCK <= width; x += BLOCK)
        if (std::memcmp(valid + x, valid + x + 1, BLOCK - 1))
            count_each(x, x + BLOCK);
        else if (valid[x])
            count_block(x);
    count_each(x, width);
}

static void count_pairs(View<const u8> levels, View<const u8> valid, i64 top, i64 rows, int window,
                        View<i64> histogram) {
    WindowMeans::check(levels, valid, top, rows, window);
    require(histogram.height == LEVELS && histogram.width == LEVELS);
    require(histogram.stride == LEVELS * sizeof(i64));
    std::mutex merging;
    with_panels(top, rows, levels.width, [&](auto for_each_own) {
        WindowMeans means(levels, valid, window);
        auto count = [&](Panel panel, auto *counters) {
            for (i64 y = panel.top; y < panel.bottom; ++y)
                count_row<8 / sizeof *counters>(levels[y] + panel.left, means.row(y, panel),
                                                valid ? valid[y] + panel.left : nullptr,
                                                panel.width, counters);
        };
        if (rows * levels.width <= FEW_PIXELS)
            return for_each_own([&](Panel panel) { count(panel, histogram[0]); });
        std::vector<u32> counters(2 * CELLS);
        auto merge = [&] {
            const std::lock_guard<std::mutex> lock(merging);
            for (int first = 0; first < CELLS; first += TURN) {
                const int g = first / LEVELS;
                const u32 *__restrict pairs = &counters[2 * first];
                i64 *__restrict totals = histogram[g] + u8(first - TURN * g);
                u32 seen = 0;  // Most cells are empty, and the totals lie in another core's cache.
                for (int i = 0; i < 2 * TURN; ++i) seen |= pairs[i];
                if (!seen) continue;
                for (int i = 0; i < TURN; ++i) totals[i] += i64(pairs[2 * i]) + pairs[2 * i + 1];
            }
        };
        int done = 0;
        for_each_own([&](Panel panel) {
            if (++done % PANELS_BEFORE_OVERFLOW == 0) merge(), counters.assign(2 * CELLS, 0);
            count(panel, counters.data());
        });
        merge();
    });
}

EXPORT(count_pairs, count_pairs);
