// Cell means, and the sliding minima and maxima that make a background of them.
#include "sheet.h"

// `Cell` is `cell` where that is known while compiling, and else 0.
template <int Cell>
static void average(const int *sums, const int *counts, int cell, int *__restrict to, int length) {
    if (Cell) cell = Cell;
    for (int x = 0; x < length; ++x) {
        std::conditional_t<Cell != 0, int, i64> total = 0;
        int count = 0;
        for (int i = 0; i < cell; ++i) total += sums[x * cell + i], count += counts[x * cell + i];
        const int mean = quotient(double(total + count / 2), max(count, 1));
        to[x] = count ? mean : EMPTY;
    }
}

// Of two by two pixels that all count, as on nearly every page.
static void average_fours(const u16 *upper, const u16 *lower, int *__restrict to, int length) {
    for (int x = 0; x < length; ++x)
        to[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2;
}

static void average_cells(View<const u16> fine, View<const u8> valid, int cell, View<int> means) {
    require(is_grid_of(means, fine, cell) && cell <= 1 << 15);
    const Sheet sheet(fine, valid);
    for_each_cell_panel(means, cell, [&](Panel panel) {
        const i64 left = panel.left * cell, whole = i64(panel.width) * cell;
        const i64 length = min(whole, fine.width - left);
        Row rows(3 * whole);
        int *__restrict row = rows.data(), *__restrict sums = row + whole;
        int *__restrict counts = sums + whole;
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const i64 top = y * cell, bottom = min(top + cell, fine.height);
            int *to = means[y] + panel.left;
            if (!valid && cell == 2 && length == whole) {
                average_fours(fine[top] + left, fine[bottom - 1] + left, to, panel.width);
                continue;
            }
            std::fill(sums, counts + whole, 0);
            if (valid) {
                for (i64 from = top; from < bottom; ++from) {
                    sheet.read(from, left, length, EMPTY, row);
                    for (i64 x = 0; x < length; ++x)
                        sums[x] += max(row[x], 0), counts[x] += row[x] >= 0;
                }
            } else {
                std::fill_n(counts, length, int(bottom - top));
                for (i64 from = top; from < bottom; ++from)
                    for (i64 x = 0; x < length; ++x) sums[x] += fine[from][left + x];
            }
            cell == 2 ? average<2>(sums, counts, cell, to, panel.width)
                      : average<0>(sums, counts, cell, to, panel.width);
        }
    });
}

// EMPTY loses every minimum as unsigned, and every maximum as signed.
template <bool Lowest, class Cell, class One, class To>
static void pick(const One *one, const Cell *other, To *__restrict to, i64 length) {
    using Unsigned = std::make_unsigned_t<Cell>;
    for (i64 x = 0; x < length; ++x)
        to[x] =
            Lowest ? Cell(min(Unsigned(one[x]), Unsigned(other[x]))) : max(Cell(one[x]), other[x]);
}

// Down by van Herk's method: a window is the end of one block of rows and the start of the next.
// Across, the covered length doubles with each step. Returns whether every value fitted a `Cell`.
template <bool Lowest, class Cell>
static bool slide_panel(View<const int> grid, int down, int across, View<int> out, Panel panel) {
    constexpr Cell LOSER = Lowest || std::is_signed_v<Cell> ? Cell(EMPTY) : 0;
    const i64 tall = 2 * down + 1, wide = 2 * across + 1, padded = panel.width + wide - 1;
    const i64 top = (grid.height - out.height) / 2 - down;
    const i64 left = (grid.width - out.width) / 2 - across + panel.left;
    const i64 first = max(left, i64(0)), length = min(left + padded, grid.width) - first;
    const i64 pitch = pitch_for(length);
    RowOf<Cell> endings((tall + 1) * pitch, LOSER), start(pitch), next_start(pitch);
    RowOf<Cell> row(padded), next(padded);
    int bits = 0;
    auto add_row = [&](i64 y, const Cell *from, Cell *to) {
        if (top + y < 0 || top + y >= grid.height) return void(std::copy_n(from, length, to));
        const int *cells = grid[top + y] + first;
        pick<Lowest>(cells, from, to, length);
        for (i64 x = 0; x < length; ++x) bits |= cells[x];
    };
    for (i64 block = panel.top; block < panel.bottom; block += tall) {
        for (i64 i = tall - 1; i >= 0; --i)
            add_row(block + i, &endings[(i + 1) * pitch], &endings[i * pitch]);
        std::fill(start.begin(), start.end(), LOSER);
        for (i64 i = 0; i < min(tall, panel.bottom - block); ++i) {
            if (Cell(bits) != bits) return false;
            std::fill(row.begin(), row.begin() + (first - left), LOSER);
            std::fill(row.begin() + (first - left) + length, row.end(), LOSER);
            pick<Lowest>(&endings[i * pitch], start.data(), &row[first - left], length);
            i64 covered = 1;
            for (; 2 * covered < wide; covered *= 2, row.swap(next))
                pick<Lowest>(row.data(), &row[covered], next.data(), padded - 2 * covered + 1);
            pick<Lowest>(row.data(), &row[wide - covered], out[block + i] + panel.left,
                         panel.width);
            prefetch(grid, top + block + tall + i + 1, {0, 0, first, int(length)});
            prefetch(out, block + i + 1, panel);
            add_row(block + tall + i, start.data(), next_start.data());
            start.swap(next_start);
        }
    }
    return true;
}

// Most grids have no gaps and fit 16 bits, of which a vector holds twice as many.
template <bool Lowest>
static void slide_narrowest(View<const int> grid, int down, int across, View<int> out,
                            Panel panel) {
    if (!slide_panel<Lowest, u16>(grid, down, across, out, panel))
        slide_panel<Lowest, int>(grid, down, across, out, panel);
}

static void slide_into(View<const int> grid, int down, int across, int lowest, View<int> out) {
    require(down >= 0 && out.height <= grid.height + 2 * down && grid.height > 0);
    require(across >= 0 && out.width <= grid.width + 2 * across && grid.width > 0);
    for_each_panel(
        0, out.height, out.width,
        [&](Panel panel) {
            lowest ? slide_narrowest<true>(grid, down, across, out, panel)
                   : slide_narrowest<false>(grid, down, across, out, panel);
        },
        max(2 * NARROW, min(8 * across, int(Panel::WIDTH))));
}

static void widen_over_solids(View<int> near, View<const int> wide, int ink_percent, int limit) {
    require(near.fits(wide));
    for_each_span(near.height, near.width, [=](i64 y, i64 left, int length) {
        int *__restrict own = near[y] + left;
        const int *other = wide[y] + left, percent = ink_percent, least = limit;
        for (int x = 0; x < length; ++x) {
            const bool is_solid = (own[x] - other[x]) * 100 > (FULL - other[x]) * percent + least;
            own[x] = is_solid ? other[x] : own[x];
        }
    });
}

EXPORT(average_cells, average_cells);
EXPORT(slide_into, slide_into);
EXPORT(widen_over_solids, widen_over_solids);
