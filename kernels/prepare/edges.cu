// How steep the marks of a page are, and where it is dark enough for a solid. On the cell grid.
#include "cells.cuh"
#include "held.cuh"

constexpr int DARK = 50, BLACK = 20, LIGHT = 70;  // In per cent of the typical paper's brightness.
constexpr int LINE_RADII = 15, BEHIND_RADII = 4, FEWEST_STROKES = 3;

// Along a row: the greatest `value` of the four cells this far up, down, left and right, or 0.
template <class Value>
__device__ inline auto greatest_at(Grid grid, int y, int distance, Value value) {
    const bool has_above = y >= distance, has_below = y + distance < grid.height;
    return [=, row = grid.row(y), above = grid.row(y - distance * has_above),
            below = grid.row(y + distance * has_below)](int x) {
        const int left = value(row[x - distance]) & -(x >= distance);
        const int right = value(row[x + distance]) & -(x + distance < grid.width);
        return max(max(value(above[x]) & -has_above, value(below[x]) & -has_below),
                   max(left, right));
    };
}

// A cell's edge is the greatest of these ranges of contrasts within the reach.
STAGE(cell_ranges, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ CellFolder<MostAndRest> folder;
    for_each_patch_of_cells(work, [&](Patch patch) {
        const Grid ranges = strip.grid(RANGES).from(patch);
        folder.fold(strip, strip.contrast, 0, patch, [&](int y, int x, int most, int rest) {
            ranges.at(y, x) = MostAndRest::range(most, rest);
        });
    });
}

// `Statistics` in gpuseg/method/preparation.py says what is counted. Only a cell beside a strong
// edge counts as grain, so a white margin or a black border has no say in that.
STAGE(count_edges, FineStrip, Statistics *all_statistics) {
    const FineStrip strip = work.strip();
    __shared__ Counters<EDGE_BINS> marks, grain, narrow, wide;
    __shared__ CellFolder<MostAndRest, COLUMNS + 2> folder;
    __shared__ Held<u16, 1> mosts, rests;
    __shared__ int bins[ROWS][COLUMNS];   // EDGE_BINS for a cell that does not count.
    __shared__ u16 spans[ROWS][COLUMNS];  // The two 8-bit ranges.
    marks.clear(), grain.clear(), narrow.clear(), wide.clear();
    const Grid all_edges = strip.grid(EDGES);
    const int cell = strip.cell, dark = level_at(strip, DARK);
    u32 dark_cells = 0;
    for_each_patch_of_cells(work, [&](Patch patch) {
        const int rows = patch.rows, columns = patch.columns;
        const Grid edges = all_edges.from(patch), ranges = strip.grid(RANGES).from(patch);
        const Grid background = strip.grid(BACKGROUND).from(patch);
        each(rows, columns, [&](int y, int x) {
            const bool is_own = strip.owns((patch.top + y) * cell);
            dark_cells += is_own & (background.at(y, x) > dark);
            bins[y][x] = max(edges.at(y, x) >> EDGE_SHIFT, is_own ? 0 : EDGE_BINS);
        });
        if (strip.valid)
            each(rows, columns, [&](int y, int x) {
                const i64 place = strip.place((patch.top + y) * cell, (patch.left + x) * cell);
                bins[y][x] = strip.valid[place] ? bins[y][x] : EDGE_BINS;
            });
        grain.count_rows(rows, columns, [&](int y) {
            return [&, y,
                    beside = greatest_at(all_edges, patch.top + y, 2 * strip.reach,
                                         [](int edge) { return edge; })](int x) {
                const int least = max(strip.strong_edge, 2 * edges.at(y, x));
                return max(bins[y][x], beside(patch.left + x) > least ? 0 : EDGE_BINS);
            };
        });
        marks.count_rows(rows, columns, [&](int y) {
            return [&, y](int x) {
                const bool is_on_edge = 4 * ranges.at(y, x) >= 3 * edges.at(y, x);
                return bins[y][x] = max(bins[y][x], is_on_edge ? 0 : EDGE_BINS);
            };
        });

        constexpr int FAINTEST = FAINTEST_EDGE >> EDGE_SHIFT;
        auto is_mark = [&](int y, int x) {
            return u32(bins[y][x] - FAINTEST) < EDGE_BINS - FAINTEST;
        };
        if (!any(rows, columns, is_mark)) return;
        const int up = patch.top > 0, back = patch.left > 0;
        const Patch around{patch.top - up, patch.left - back,
                           min(rows + 1, all_edges.height - patch.top) + up,
                           min(columns + 1, all_edges.width - patch.left) + back};
        if (around.rows < rows + 2 || around.columns < columns + 2)
            each<COLUMNS + 2>(rows + 2, columns + 2, [&](int y, int x) {
                mosts.at(y - 1, x - 1) = rests.at(y - 1, x - 1) = 0;
            });
        folder.fold(strip, strip.fine, 0, around, [&](int y, int x, u16 most, u16 rest) {
            mosts.at(y - up, x - back) = most;
            rests.at(y - up, x - back) = rest;
        });
        each(rows, columns, [&](int y, int x) {
            const u16 own = MostAndRest::range(mosts.at(y, x), rests.at(y, x));
            const u16 near = MostAndRest::range(mosts.most(y, x), rests.most(y, x));
            spans[y][x] = (own >> 8) | (near & 0xff00);
        });
        each_where(rows, columns, is_mark, [&](int y, int x) {
            narrow.count(bins[y][x], spans[y][x] & 255), wide.count(bins[y][x], spans[y][x] >> 8);
        });
    });
    Statistics &statistics = all_statistics[strip.slot];
    marks.add_to(statistics.edges), grain.add_to(statistics.grain);
    narrow.add_to(statistics.edges + EDGE_BINS), wide.add_to(statistics.edges + 2 * EDGE_BINS);
    add_to(&statistics.dark_cells, dark_cells);
}

// A line of pixels across or down the page, which is searched for light letters on a dark ground.
struct Line {
    const FineStrip &strip;
    int y, x;
    bool is_upright;

    // What is left out, or beyond the frame, is neither dark nor light.
    __device__ int at(int along) const {
        const int row = y + along * is_upright, column = x + along * !is_upright;
        const i64 place = strip.place(row, column);
        const bool counts = u32(row) < u32(strip.height) && u32(column) < u32(strip.width) &&
                            (!strip.valid || strip.valid[place]);
        return counts ? strip.fine[place] ^ strip.turn() : level_at(strip, (DARK + LIGHT) / 2);
    }

    // The light strokes that it crosses, or -1 unless most of it is dark.
    __device__ int strokes(int step) const {
        const int reach = LINE_RADII * strip.reach * strip.cell;
        const int dark = level_at(strip, DARK), light = level_at(strip, LIGHT);
        int found = 0, not_dark = 0;
        bool was_dark = false;
        for (int along = -reach; along <= reach; along += step) {
            const int level = at(along);
            if (level <= dark && (not_dark += step) > reach) return -1;
            found += was_dark && level < light;
            was_dark = level > dark || (was_dark && level >= light);
        }
        return found;
    }
};

// Whether a line of light letters runs just beside a pixel. Behind it the ground must still be
// dark, which it is not behind the teeth of a torn edge.
__device__ inline bool is_by_letters(const FineStrip &strip, int y, int x) {
    const int radius = strip.reach * strip.cell;
    for (int side = 0; side < 4; ++side) {
        const bool is_upright = side & 1;
        auto line = [&](int cells) {
            const int away = (side & 2 ? cells : -cells) * strip.cell;
            return Line{strip, y + away * !is_upright, x + away * is_upright, is_upright};
        };
        const Line near = line(strip.rim + 1);
        if (near.at(0) < level_at(strip, LIGHT) &&
            line(strip.rim + 1 + BEHIND_RADII * strip.reach).strokes(radius) >= 0 &&
            near.strokes(strip.cell / 2) >= FEWEST_STROKES)
            return true;
    }
    return false;
}

// Dark pixels that flattening takes for paper. They are SURE to be ink if they are black, or if
// light paper begins abruptly beside them. Those by a banner's letters are LETTERED.
STAGE(mark_solids, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ Spread kinds;
    const Grid background = strip.grid(BACKGROUND);
    const int dark = level_at(strip, DARK), black = level_at(strip, BLACK);
    auto is_light = [light = level_at(strip, LIGHT)](int cell) {
        return int((cell != EMPTY) & (cell < light));
    };
    for_each_patch(work, strip.height, strip.width, [&](Patch patch) {
        u8 *const marks = strip.solids + i64(patch.top) * strip.width + patch.left;
        const int top = strip.in_cells(patch.top), left = strip.in_cells(patch.left);
        auto is_dark = [&](int y, int x) { return background.row(top + y)[left + x] > dark; };
        if (!any(strip.in_cells(patch.top + patch.rows - 1) - top + 1,
                 strip.in_cells(patch.left + patch.columns - 1) - left + 1, is_dark))
            return each(patch.rows, patch.columns,
                        [&](int y, int x) { marks[i64(y) * strip.width + x] = NO_SOLID; });
        kinds.load(strip, patch, [&](int y) {
            return [=, at_rim = greatest_at(background, y, strip.rim, is_light)](int x) {
                return (DOUBTFUL + (LETTERED - DOUBTFUL) * at_rim(x)) &
                       -(background.at(y, x) > dark);
            };
        });
        either(strip.valid, [&](auto gaps) {
            by_rows(patch.rows, patch.columns, [&](int y) {
                return [=, to = marks + i64(y) * strip.width,
                        fine = strip.row(strip.fine, gaps, patch.top + y, patch.left, strip.turn()),
                        kind = kinds.row(y)](int x) {
                    const int own = fine(x), mark = max(kind[x], SURE * (own > black));
                    to[x] = (own > dark) & (kind[x] != NO_SOLID) ? mark : NO_SOLID;
                };
            });
        });
        // So far, all of a rim is LETTERED.
        auto mark = [=, width = i64(strip.width)](int y, int x) -> u8 & {
            return marks[y * width + x];
        };
        each_where(
            patch.rows, patch.columns, [=](int y, int x) { return mark(y, x) == LETTERED; },
            [&](int y, int x) {
                if (!is_by_letters(strip, patch.top + y, patch.left + x)) mark(y, x) = SURE;
            });
    });
}
