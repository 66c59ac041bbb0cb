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
            std::fill(sums, counts + whole, 0);
            for (i64 from = y * cell; from < min((y + 1) * cell, fine.height); ++from) {
                sheet.read(from, left, length, EMPTY, row);
                for (i64 x = 0; x < length; ++x)
                    sums[x] += max(row[x], 0), counts[x] += row[x] >= 0;
            }
            int *to = means[y] + panel.left;
            cell == 2 ? average<2>(sums, counts, cell, to, panel.width)
                      : average<0>(sums, counts, cell, to, panel.width);
        }
    });
}

// EMPTY loses every minimum as unsigned, and every maximum as signed.
template <bool Lowest>
static void pick(const int *one, const int *other, int *__restrict to, i64 length) {
    for (i64 x = 0; x < length; ++x)
        to[x] = Lowest ? int(min(u32(one[x]), u32(other[x]))) : max(one[x], other[x]);
}

// Down by van Herk's method: a window is the end of one block of rows and the start of the next.
// Across, the covered length doubles with each step.
template <bool Lowest>
static void slide_panel(View<const int> grid, int down, int across, View<int> out, Panel panel) {
    const i64 tall = 2 * down + 1, wide = 2 * across + 1, padded = panel.width + wide - 1;
    const i64 top = (grid.height - out.height) / 2 - down;
    const i64 left = (grid.width - out.width) / 2 - across + panel.left;
    const i64 first = max(left, i64(0)), length = min(left + padded, grid.width) - first;
    Row endings((tall + 1) * length, EMPTY), starts(2 * length), steps(2 * padded);
    auto add_row = [&](i64 y, const int *from, int *to) {
        const bool is_inside = top + y >= 0 && top + y < grid.height;
        pick<Lowest>(is_inside ? grid[top + y] + first : from, from, to, length);
    };
    for (i64 block = panel.top; block < panel.bottom; block += tall) {
        for (i64 i = tall - 1; i >= 0; --i)
            add_row(block + i, &endings[(i + 1) * length], &endings[i * length]);
        int *start = starts.data(), *next_start = start + length;
        std::fill_n(start, length, EMPTY);
        for (i64 i = 0; i < min(tall, panel.bottom - block); ++i) {
            int *row = steps.data(), *next = row + padded, *to = out[block + i] + panel.left;
            std::fill(row, row + (first - left), EMPTY);
            std::fill(row + (first - left) + length, row + padded, EMPTY);
            pick<Lowest>(&endings[i * length], start, row + (first - left), length);
            i64 covered = 1;
            for (; 2 * covered < wide; covered *= 2, std::swap(row, next))
                pick<Lowest>(row, row + covered, next, padded - 2 * covered + 1);
            pick<Lowest>(row, row + (wide - covered), to, panel.width);
            add_row(block + tall + i, start, next_start);
            std::swap(start, next_start);
        }
    }
}

static void slide_into(View<const int> grid, int down, int across, int lowest, View<int> out) {
    require(down >= 0 && out.height <= grid.height + 2 * down && grid.height > 0);
    require(across >= 0 && out.width <= grid.width + 2 * across && grid.width > 0);
    for_each_panel(
        0, out.height, out.width,
        [&](Panel panel) {
            lowest ? slide_panel<true>(grid, down, across, out, panel)
                   : slide_panel<false>(grid, down, across, out, panel);
        },
        max(NARROW, min(8 * across, int(Panel::WIDTH))));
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
