// From pixels to the cells of a grid, and back. Nearly every page has cells of 2, which get ways
// of their own.
#pragma once
#include "strip.cuh"

// For stages that read all pixels of their cells: the larger the cells, the fewer to a patch.
template <class Visit>
__device__ inline void for_each_patch_of_cells(const Work<FineStrip> &work, Visit visit) {
    const Grid grid = work.strip().grid(0);
    const int cell = work.strip().cell;
    for_each_patch(work, grid.height, grid.width, visit, max(2 * ROWS / cell, 1),
                   min(max(SPAN / cell, 1), COLUMNS));
}

// Each way to fold a cell gives two numbers, to which a pixel that is left out adds 0.
struct SumAndCount {
    using Column = u32;
    using Whole = u64;
    static constexpr int EXTRA = 0;

    __device__ static int second(int) { return 1; }
    template <class T> __device__ static T combine(T one, T other) { return one + other; }
};

// The greatest value, and FULL less the least, of a cell and the row and column after it.
struct MostAndRest {
    using Column = u16;
    using Whole = u16;
    static constexpr int EXTRA = 1;

    __device__ static int second(int value) { return value ^ FULL; }
    template <class T> __device__ static T combine(T one, T other) { return T(max(one, other)); }
    __device__ static u16 range(u16 most, u16 rest) {
        return most - (most < u16(~rest) ? most : u16(~rest));
    }
};

template <class Fold, int Widest = COLUMNS> struct CellFolder {
    using Column = typename Fold::Column;
    Column firsts[SPAN], seconds[SPAN];

    // Calls `visit(y, x, first, second)` for each of these cells, up to `Widest` across.
    template <class Visit>
    __device__ void fold(const FineStrip &strip, const u16 *plane, int turn, Patch cells,
                         Visit visit) {
        either(strip.valid, [&](auto gaps) {
            auto row = [&](int y, int left) { return strip.row(plane, gaps, y, left, turn); };
            strip.cell == 2 ? fold_twos(strip, row, cells, visit)
                            : fold_any(strip, row, cells, visit);
        });
    }

  private:
    __device__ static void add(Column &first, Column &second, int value) {
        first = Fold::combine(first, Column(value == EMPTY ? 0 : value));
        second = Fold::combine(second, Column(value == EMPTY ? 0 : Fold::second(value)));
    }

    // Beyond the frame the last pixels repeat, which changes neither a mean nor an extent.
    template <class Row, class Visit>
    __device__ static void fold_twos(const FineStrip &strip, Row row, Patch cells, Visit visit) {
        const int left = 2 * cells.left, last = strip.width - 1 - left;
        const int inner = min(cells.columns, last / 2);
        auto cells_of = [&](int y, auto is_last) {
            auto near = [&](int dy) {
                return row(min(2 * (cells.top + y) + dy, strip.height - 1), left);
            };
            return [=, upper = near(0), lower = near(1), next = near(2)](int x) {
                Column first = 0, second = 0;
                x += is_last ? inner : 0;
                UNROLLED
                for (int dx = 0; dx < 2 + Fold::EXTRA; ++dx) {
                    const int at = is_last ? min(2 * x + dx, last) : 2 * x + dx;
                    add(first, second, upper(at)), add(first, second, lower(at));
                    if (Fold::EXTRA) add(first, second, next(at));
                }
                visit(y, x, first, second);
            };
        };
        by_rows<Widest>(cells.rows, inner, [&](int y) { return cells_of(y, Known<false>{}); });
        if (inner < cells.columns)
            by_rows<1>(cells.rows, 1, [&](int y) { return cells_of(y, Known<true>{}); });
    }

    // Down each column of pixels, and then across. A cell wider than SPAN is laid over itself.
    template <class Row, class Visit>
    __device__ void fold_any(const FineStrip &strip, Row row, Patch cells, Visit visit) {
        const int cell = strip.cell, side = cell + Fold::EXTRA;
        const int at_once = max((SPAN - Fold::EXTRA) / cell, 1);
        for (int y = 0; y < cells.rows; ++y)
            for (int done = 0; done < cells.columns; done += at_once) {
                const int count = min(at_once, cells.columns - done);
                const int top = (cells.top + y) * cell, left = (cells.left + done) * cell;
                const int whole = count * cell + Fold::EXTRA;
                const int rows = min(side, strip.height - top);
                each<SPAN>(1, min(whole, SPAN), [&](int, int x) { firsts[x] = seconds[x] = 0; });
                for (int rest = min(whole, strip.width - left), from = left; rest > 0;
                     rest -= SPAN, from += SPAN)
                    each_in_turns<SPAN>(1, min(rest, SPAN), rows, [&](int, int x, int dy) {
                        add(firsts[x], seconds[x], row(top + dy, from)(x));
                    });
                each<SPAN>(1, count, [&](int, int x) {
                    typename Fold::Whole first = 0, second = 0;
                    for (int i = x * cell; i < x * cell + min(side, SPAN); ++i) {
                        first = Fold::template combine<decltype(first)>(first, firsts[i]);
                        second = Fold::template combine<decltype(first)>(second, seconds[i]);
                    }
                    visit(y, done + x, first, second);
                });
            }
    }
};

// A value of each pixel's own cell.
struct Spread {
    int wide[ROWS / 2 + 1][COLUMNS], rows[ROWS];

    // `value(y)(x)` is that of a cell of the whole grid.
    template <class Value> __device__ void load(const FineStrip &strip, Patch patch, Value value) {
        const int top = strip.in_cells(patch.top);
        const int count = strip.in_cells(patch.top + patch.rows - 1) - top + 1;
        each<ROWS>(1, patch.rows,
                   [&](int, int y) { rows[y] = strip.in_cells(patch.top + y) - top; });
        if (strip.cell == 2)
            return by_rows<COLUMNS / 2>(count, (patch.columns + 1) / 2, [&](int y) {
                return [=, to = wide[y], from = value(top + y)](int x) {
                    to[2 * x] = to[2 * x + 1] = from(patch.left / 2 + x);
                };
            });
        by_rows(count, patch.columns, [&](int y) {
            return [&, to = wide[y], from = value(top + y)](int x) {
                to[x] = from(strip.in_cells(patch.left + x));
            };
        });
    }

    __device__ const int *row(int y) const { return wide[rows[y]]; }
};

// A grid at each pixel: bilinear between the cells' centres, with one rounding.
struct Upsampled {
    int wide[(ROWS / 2 + 2) * COLUMNS +
             OVERRUN];  // Rows of cells at each column of pixels, in 256ths.
    int firsts[COLUMNS], weights[COLUMNS + OVERRUN], rows[ROWS], shares[ROWS];

    // The first of the two cells around a pixel, and the second one's weight in 256ths.
    __device__ static void find_taps(const FineStrip &strip, int pixel, int &first, int &weight) {
        const int twice = max(2 * pixel + 1 - strip.cell, 0);
        first = strip.in_cells(twice / 2);
        weight = strip.in_cells((twice - first * 2 * strip.cell) * 128);
    }

    // Returns how many rows of `wide` it fills.
    __device__ int load(const FineStrip &strip, Patch patch, Grid grid) {
        each<ROWS>(1, patch.rows,
                   [&](int, int y) { find_taps(strip, patch.top + y, rows[y], shares[y]); });
        const int top = rows[0], count = rows[patch.rows - 1] - top + 2, last = grid.width - 1;
        auto cells = [&](int y) { return grid.row(min(top + y, grid.height - 1)); };
        if (strip.cell == 2) {
            by_rows<COLUMNS / 2>(count, (patch.columns + 1) / 2, [&](int y) {
                return [=, to = wide + y * COLUMNS, from = cells(y)](int x) {
                    const int at = patch.left / 2 + x;
                    const u32 own = 3 * max(from[at], 0);  // The margins may hold anything.
                    to[2 * x] = 64 * (own + max(from[at - 1], 0));
                    to[2 * x + 1] = 64 * (own + max(from[at + 1], 0));
                };
            });
            each<1>(count, 1, [&](int y, int) {  // Beyond the frame, the nearest cell stands in.
                const int end = 2 * last + 1 - patch.left;
                if (patch.left == 0) wide[y * COLUMNS] = 256 * max(cells(y)[0], 0);
                if (end < COLUMNS) wide[y * COLUMNS + end] = 256 * max(cells(y)[last], 0);
            });
            return count;
        }
        each(1, patch.columns,
             [&](int, int x) { find_taps(strip, patch.left + x, firsts[x], weights[x]); });
        by_runs(count, patch.columns, firsts, [&](int y, int first) {
            const u32 own = max(cells(y)[first], 0), next = max(cells(y)[min(first + 1, last)], 0);
            return [=, to = wide + y * COLUMNS, weights = weights](int x) {
                to[x] = 256 * own + (next - own) * weights[x];
            };
        });
        return count;
    }

    struct Row {
        const int *upper;
        int share;

        __device__ int operator()(int x) const {
            return (256 * u32(upper[x]) + u32(upper[x + COLUMNS] - upper[x]) * share + 32768) >> 16;
        }

        __device__ int at_most(int x) const {
            return (max(upper[x], upper[x + COLUMNS]) + 128) >> 8;
        }
    };

    __device__ Row row(int y) const { return {wide + (rows[y] - rows[0]) * COLUMNS, shares[y]}; }
};
