// Folds a page that has both light and dark marks about its ground, so that all become dark.
#include "sheet.h"

// A median's 8 bits are found one by one, by counting the cells that reach each trial value.
static void slide_median(View<const int> grid, int reach, int upright, View<int> out) {
    require(out.fits(grid) && reach >= 0 && 2 * reach + 1 < 255);
    const int down = upright ? reach : 0, across = reach - down;
    auto visit = [&](Panel panel) {
        const int length = panel.width;
        const i64 pitch = pitch_for(length + 2 * across), step = upright ? pitch : 1;
        const i64 top = panel.top - down, left = panel.left - across;
        const i64 first = max(left, i64(0));
        const i64 held = min(panel.left + length + across, grid.width) - first;
        RowOf<u8> levels((panel.bottom + down - top) * pitch), present(levels), rows(3 * pitch);
        for (i64 y = max(top, i64(0)); y < min(panel.bottom + down, grid.height); ++y) {
            const int *cells = grid[y] + first;
            const i64 place = (y - top) * pitch + first - left;
            u8 *__restrict level = &levels[place], *__restrict counts = &present[place];
            for (i64 x = 0; x < held; ++x)
                level[x] = max(cells[x], 0) >> 8, counts[x] = cells[x] != EMPTY;
        }
        u8 *cells = rows.data(), *above = cells + pitch, *trial = above + pitch;
        auto count = [=](const u8 *from, u8 *__restrict sums, auto counts) {
            std::fill_n(sums, length, 0);
            for (int i = 0; i <= 2 * reach; ++i, from += step)
                for (int x = 0; x < length; ++x) sums[x] += counts(from[x], x);
        };
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const i64 place = (y - panel.top) * pitch;
            count(&present[place], cells, [](u8 one, int) { return one; });
            std::fill_n(trial, length, 128);
            for (u8 bit = 128; bit; bit >>= 1) {
                count(&levels[place], above, [=](u8 level, int x) { return level >= trial[x]; });
                for (int x = 0; x < length; ++x)
                    trial[x] += bit / 2 - (above[x] < u8(cells[x] - above[x]) ? bit : 0);
            }
            int *__restrict to = out[y] + panel.left;
            for (int x = 0; x < length; ++x) to[x] = cells[x] ? trial[x] << 8 : EMPTY;
        }
    };
    for_each_panel(0, grid.height, grid.width, visit, NARROW);
}

static void fold_pixels(View<u16> fine, View<const int> least, View<const int> most, int cell) {
    require(is_grid_of(least, fine, cell) && most.fits(least));
    for_each_cell_panel(least, cell, [&](Panel panel) {
        const i64 left = panel.left * cell, whole = i64(panel.width) * cell;
        const i64 length = min(whole, fine.width - left);
        Row rows(2 * whole);
        int *__restrict low = rows.data(), *__restrict high = low + whole;
        for (i64 row = panel.top; row < panel.bottom; ++row) {
            const int *lows = least[row] + panel.left, *highs = most[row] + panel.left;
            for (int i = 0; i < cell; ++i)
                for (i64 x = 0; x < panel.width; ++x)
                    low[x * cell + i] = lows[x], high[x * cell + i] = highs[x];
            for (i64 y = row * cell; y < min((row + 1) * cell, fine.height); ++y) {
                u16 *__restrict own = fine[y] + left;
                for (i64 x = 0; x < length; ++x) own[x] = folded(own[x], low[x], high[x]);
            }
        }
    });
}

EXPORT(slide_median, slide_median);
EXPORT(fold_pixels, fold_pixels);
