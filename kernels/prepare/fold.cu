// Folds a page that has both light and dark marks about its ground, so that all become dark.
//
// The ground is the median along rows and then columns, twice over for bold headlines. Text beside
// a border between two grounds shifts that border, so a pixel may match any ground nearby.
#include "cells.cuh"

constexpr int RIM = GROUND_REACH * MOST_REACH;

// The median of the cells within reach that are not EMPTY; of two in the middle, the greater. Its
// 8 bits are found one by one, by counting the cells that reach each trial value.
STAGE(slide_median, FineStrip, int upright) {
    const FineStrip strip = work.strip();
    constexpr int PITCH = COLUMNS + 2 * RIM;
    __shared__ u8 levels[(ROWS + 2 * RIM) * PITCH], present[(ROWS + 2 * RIM) * PITCH];
    __shared__ u8 cells[ROWS][COLUMNS], above[ROWS][COLUMNS], trial[ROWS][COLUMNS];
    const Grid from = strip.grid(upright ? SPARE : MEANS);
    const int reach = GROUND_REACH * strip.reach, step = upright ? PITCH : 1;
    const int down = upright ? reach : 0, across = reach - down;
    for_each_patch(work, from.height, from.width, [&](Patch patch) {
        const int rows = patch.rows, columns = patch.columns;
        const int top = max(patch.top - down, 0), left = max(patch.left - across, 0);
        const int first = (top - patch.top + down) * PITCH + left - patch.left + across;
        each<PITCH>(rows + 2 * down, columns + 2 * across,
                    [&](int y, int x) { levels[y * PITCH + x] = present[y * PITCH + x] = 0; });
        each<PITCH>(min(patch.top + rows + down, from.height) - top,
                    min(patch.left + columns + across, from.width) - left, [&](int y, int x) {
                        const int cell = from.row(top + y)[left + x], at = first + y * PITCH + x;
                        levels[at] = max(cell, 0) >> 8, present[at] = cell != EMPTY;
                    });
        auto count = [&](auto &counts, auto is_counted) {
            each(rows, columns, [&](int y, int x) { counts[y][x] = is_counted(y, x, 2 * reach); });
            each_in_turns(rows, columns, strip.reach, [&](int y, int x, int turn) {
                u8 sum = counts[y][x];
                UNROLLED
                for (int i = 0; i < 2 * GROUND_REACH; ++i)
                    sum += is_counted(y, x, 2 * GROUND_REACH * turn + i);
                counts[y][x] = sum;
            });
        };
        each(rows, columns, [&](int y, int x) { trial[y][x] = 128; });
        count(cells, [&](int y, int x, int i) { return present[y * PITCH + i * step + x]; });
        for (u8 bit = 128; bit; bit >>= 1) {
            count(above, [&](int y, int x, int i) {
                return levels[y * PITCH + i * step + x] >= trial[y][x];
            });
            each(rows, columns, [&](int y, int x) {
                trial[y][x] += bit / 2 - (above[y][x] < u8(cells[y][x] - above[y][x]) ? bit : 0);
            });
        }
        const Grid made = strip.grid(upright ? MEANS : SPARE).from(patch);
        each(rows, columns, [&](int y, int x) {
            const int median = trial[y][x] << 8;
            made.at(y, x) = cells[y][x] ? median : EMPTY;
        });
    });
}

// Each pixel becomes its distance from the levels between the least and the greatest ground nearby,
// which lie in the grids of background and peaks.
STAGE(fold_pixels, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ Spread least, most;
    auto cells_of = [&](int index) {
        return [grid = strip.grid(index)](int y) {
            return [row = grid.row(y)](int x) { return row[x]; };
        };
    };
    for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
        least.load(strip, patch, cells_of(BACKGROUND)), most.load(strip, patch, cells_of(PEAKS));
        by_rows(patch.rows, patch.columns, [&](int y) {
            return [fine = strip.fine + strip.place(patch.top + y, patch.left), turn = strip.turn(),
                    low = least.row(y), high = most.row(y)](int x) {
                const int own = fine[x] ^ turn;
                fine[x] = min(max(max(low[x] - own, own - (high[x] | 255)), 0), FULL) ^ turn;
            };
        });
    });
}
