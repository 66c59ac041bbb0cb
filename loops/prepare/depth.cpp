// How far each pixel stands out from its background, and the levels made from that.
#include "sheet.h"

// Two neighbouring cells along one axis, and the second one's weight in 256ths.
struct Taps {
    u32 first, second, weight;

    Taps(int pixel, u32 cell, int cells) {
        const u32 twice = max(2 * pixel + 1 - int(cell), 0);
        first = twice / (2 * cell);
        second = min(first + 1, u32(cells - 1));
        weight = (twice - first * 2 * cell) * 128 / cell;
    }
};

// A grid at the pixels of a panel, row by row from the top: bilinear, with one rounding.
class Upsampler {
  public:
    Upsampler(View<const int> grid, int cell, Panel panel)
        : grid(grid), cell(cell), length(grid ? panel.width : 0), weights(length + BLOCK),
          upper(weights), lower(weights), result(length) {
        for (int x = 0; x < length; ++x) {
            const Taps taps(panel.left + x, cell, grid.width);
            if (spans.empty() || spans.back().taps.first != taps.first)
                spans.push_back({taps, x, x});
            weights[x] = taps.weight, ++spans.back().end;
        }
    }

    const int *row(i64 y) {
        const Taps down(y, cell, grid.height);
        if (down.first != upper_row) {
            if (down.first == upper_row + 1)
                upper.swap(lower);
            else
                widen(down.first, upper.data());
            widen(down.second, lower.data());
            upper_row = down.first;
        }
        const int *one = upper.data(), *other = lower.data(), pixels = length;
        int *__restrict to = result.data();
        for (int x = 0; x < pixels; ++x)
            to[x] = (256 * u32(one[x]) + (other[x] - one[x]) * down.weight + 32768) >> 16;
        return to;
    }

  private:
    static constexpr int BLOCK = 8;

    // The pixels between the centres of two cells.
    struct Span {
        Taps taps;
        int start, end;
    };

    // Whole blocks vectorise. What they write past a span's end, the next span writes over.
    void blend(const int *cells, Span span, int *__restrict to) const {
        const int one = max(cells[span.taps.first], 0), other = max(cells[span.taps.second], 0);
        const int *shares = weights.data();
        for (i64 x = span.start; x < span.end; x += BLOCK)
#pragma GCC unroll 1
            for (int i = 0; i < BLOCK; ++i) to[x + i] = 256 * one + (other - one) * shares[x + i];
    }

    void widen(i64 y, int *__restrict to) const {
        const int *cells = grid[y], last = spans.size() - 1;
        if (cell != 2 || last < 2) {
            for (const Span &span : spans) blend(cells, span, to);
            return;
        }
        blend(cells, spans[0], to);  // Cells of two, as on nearly every page, go many at a time.
        const int *from = cells + spans[1].taps.first;
        int *pairs = to + spans[1].start;
        for (int i = 0; i < last - 1; ++i) {
            const int one = max(from[i], 0), other = max(from[i + 1], 0);
            pairs[2 * i] = 192 * one + 64 * other, pairs[2 * i + 1] = 64 * one + 192 * other;
        }
        blend(cells, spans[last], to);
    }

    View<const int> grid;
    int cell, length;
    i64 upper_row = -2;
    std::vector<Span> spans;
    Row weights, upper, lower, result;
};

// The centre stands in for each neighbour that is left out.
static int filled(u32 sum, int centre) { return sum % MISSING + sum / MISSING * centre; }

// Blurs or sharpens a panel, row by row from the top.
class Filter {
  public:
    Filter(Sheet sheet, Panel panel, int blur, int quarters)
        : sheet(sheet), panel(panel), blur(blur), quarters(quarters),
          pitch(pitch_for(panel.width + 2 * RIM)), ring(SIDE * pitch), threes(pitch), sevens(pitch),
          result(pitch) {
        for (int step = -RIM; (blur || quarters) && step < RIM; ++step) read(panel.top + step);
    }

    int *row(i64 y) {
        if (!blur && !quarters) {
            sheet.read(y, panel.left, panel.width, 0, result.data());
            return result.data();
        }
        read(y + RIM);
        add_down(y, threes.data(), sevens.data(), pitch);
        const int *own = held(y) + RIM;
        sheet.valid ? add_across<true>(own) : add_across<false>(own);
        return result.data();
    }

  private:
    static constexpr int RIM = 3, SIDE = 2 * RIM + 1;

    int *held(i64 y) { return &ring[(y + SIDE) % SIDE * pitch]; }

    void read(i64 y) {
        auto nearest = [](i64 place, i64 length) { return min(max(place, i64(0)), length - 1); };
        sheet.read_around(y, panel, RIM, MISSING, nearest, held(y));
        prefetch(sheet.values, y + 2, panel);
    }

    void add_down(i64 y, int *__restrict three, int *__restrict seven, int length) {
        const int *near[SIDE];
        for (int i = 0; i < SIDE; ++i) near[i] = held(y - RIM + i);
        for (int x = 0; x < length; ++x) {
            three[x] = near[2][x] + near[3][x] + near[4][x];
            seven[x] = three[x] + near[0][x] + near[1][x] + near[5][x] + near[6][x];
        }
    }

    template <bool HasGaps> void add_across(const int *centre) {
        if (blur == 0) add_across<HasGaps, 0>(centre, result.data(), panel.width, quarters);
        if (blur == 1) add_across<HasGaps, 1>(centre, result.data(), panel.width, 0);
        if (blur > 1) add_across<HasGaps, RIM>(centre, result.data(), panel.width, 0);
    }

    template <bool HasGaps, int Blur>
    void add_across(const int *centre, int *__restrict to, int length, int sharpening) const {
        const int *three = threes.data() + RIM, *seven = sevens.data();
        for (int x = 0; x < length; ++x) {
            const int own = centre[x] & FULL;
            int small = three[x - 1] + three[x] + three[x + 1], large = 0;
            for (int i = 0; i < SIDE; ++i) large += seven[x + i];
            if (HasGaps) small = filled(small, own), large = filled(large, own);
            to[x] = filtered(own, small, large, Blur, sharpening);
        }
    }

    Sheet sheet;
    Panel panel;
    int blur, quarters, pitch;
    Row ring, threes, sevens, result;
};

// As `depth_over` in kernels/prepare/sheet.cuh. `darkest` is 0 for bright objects.
static void subtract(int *__restrict values, const int *background, int darkest, int length) {
    int deepest = 0;
    for (int x = 0; x < length; ++x)
        values[x] = max(values[x] - background[x], 0), deepest = max(deepest, background[x]);
    if (!darkest) return;
    auto divide = [=](auto divisor) {
        for (int x = 0; x < length; ++x)
            values[x] = scaled(values[x], FULL, divisor(max(FULL - background[x], 1)));
    };
    if (FULL - deepest >= darkest) return divide([](int paper) { return paper; });
    divide([=](int paper) { return max(paper, quotient(double(darkest) * darkest, paper)); });
}

static void find_depths(View<const u16> fine, View<const u8> valid, View<const int> background,
                        int cell, int blur, int quarters, int darkest, View<u16> depth) {
    require(depth.fits(fine) && (!background || is_grid_of(background, fine, cell)));
    const Sheet sheet(fine, valid);
    for_each_panel(
        0, fine.height, fine.width,
        [&](Panel panel) {
            Filter filter(sheet, panel, blur, quarters);
            Upsampler behind(background, cell, panel);
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                prefetch(depth, y + 1, panel);
                int *values = filter.row(y);
                if (background) subtract(values, behind.row(y), darkest, panel.width);
                std::copy_n(values, panel.width, depth[y] + panel.left);
            }
        },
        NARROW);
}

static void deepen_cells(View<int> means, View<const int> background, int darkest) {
    require(means.fits(background));
    for_each_panel(0, means.height, means.width, [&](Panel panel) {
        Row row(panel.width);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            int *own = means[y] + panel.left, *__restrict depths = row.data();
            std::copy_n(own, panel.width, depths);
            subtract(depths, background[y] + panel.left, darkest, panel.width);
            for (int x = 0; x < panel.width; ++x) own[x] = own[x] == EMPTY ? EMPTY : depths[x];
        }
    });
}

static void smooth_peaks(View<const int> peaks, View<int> smooth) {
    require(peaks.fits(smooth));
    for_each_panel(0, peaks.height, peaks.width, [&](Panel panel) {
        Row row(panel.width + 2);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const int *above = peaks.clamped(y - 1), *own = peaks[y], *below = peaks.clamped(y + 1);
            auto column = [=](i64 x) {
                auto term = [](int value) { return value == EMPTY ? MISSING : value; };
                return term(above[x]) + term(own[x]) + term(below[x]);
            };
            int *__restrict sums = row.data(), *__restrict to = smooth[y] + panel.left;
            for (int x = 0; x < panel.width; ++x) sums[x + 1] = column(panel.left + x);
            sums[0] = column(max(panel.left - 1, i64(0)));
            sums[panel.width + 1] = column(min(panel.left + panel.width, peaks.width - 1));
            for (int x = 0; x < panel.width; ++x) {
                const int centre = own[panel.left + x];
                const u32 sum = filled(sums[x] + sums[x + 1] + sums[x + 2], centre);
                to[x] = centre == EMPTY ? EMPTY : int(min(sum * 5 / 36, u32(FULL)));
            }
        }
    });
}

struct Stretcher {
    static constexpr int BLOCK = 64;
    int low, quiet;
    const u8 *gamma;

    int shows(int peak, int high) const {
        return (low < high) & (max(peak - low, 0) * 100 >= (high - low) * quiet);
    }

    // Most blocks are bare ground, and need neither a division nor a look-up.
    void block(const u16 *depths, const int *peaks, const int *highs, u8 *__restrict to,
               int length) const {
        int any = 0, steps[BLOCK];
        for (int x = 0; x < length; ++x) any |= shows(peaks[x], highs[x]);
        if (!any) return void(std::fill_n(to, length, gamma[0]));
        for (int x = 0; x < length; ++x) {
            const int span = max(max(peaks[x], highs[x]) - low, 1);
            const int step = scaled(min(max(depths[x] - low, 0), span), GAMMA_STEPS - 1, span);
            steps[x] = step & -shows(peaks[x], highs[x]);
        }
#pragma GCC unroll 8
        for (int x = 0; x < length; ++x) to[x] = gamma[steps[x]];
    }

    void row(const u16 *depths, const int *peaks, const int *highs, u8 *to, int length) const {
        int x = 0;
        for (; x + BLOCK <= length; x += BLOCK)
            block(depths + x, peaks + x, highs + x, to + x, BLOCK);
        block(depths + x, peaks + x, highs + x, to + x, length - x);
    }
};

static void lift_row(const int *edges, int cell, Panel panel, int low, int high, int ink_edge,
                     int lift, int *__restrict to) {
    edges += panel.left / cell;
    auto lifted = [=](int edge) {
        const int own = min(low + max(edge * lift >> 8, 1), high);
        return edge > ink_edge ? own : high;
    };
    int x = 0;
    for (; cell == 2 && x < panel.width / 2; ++x) to[2 * x] = to[2 * x + 1] = lifted(edges[x]);
    edges += x, x *= 2;
    for (int end = x + cell - panel.left % cell; x < panel.width; end += cell, ++edges)
        for (const int own = lifted(*edges); x < min(end, panel.width); ++x) to[x] = own;
}

static void stretch(View<const u16> depth, View<const u8> valid, View<const int> peaks,
                    View<const int> edges, int cell, int low, int high, int ink_edge, int lift,
                    int quiet, View<const u8> table, View<u8> levels) {
    require(levels.fits(depth) && table.height == GAMMA_STEPS && table.stride == 1);
    require((!peaks || is_grid_of(peaks, depth, cell)) &&
            (!edges || is_grid_of(edges, depth, cell)));
    const Sheet sheet(depth, valid);
    for_each_panel(
        0, depth.height, depth.width,
        [&](Panel panel) {
            const int length = panel.width;
            Upsampler local(peaks, cell, panel);
            const Stretcher stretcher{low, quiet, table[0]};
            Row highs(length, high);
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                if (edges && (y == panel.top || y % cell == 0))
                    lift_row(edges[y / cell], cell, panel, low, high, ink_edge, lift, highs.data());
                prefetch(depth, y + 1, panel);
                u8 *to = levels[y] + panel.left;
                stretcher.row(depth[y] + panel.left, peaks ? local.row(y) : highs.data(),
                              highs.data(), to, length);
                if (const u8 *counted = valid ? valid[y] + panel.left : nullptr)
                    for (int x = 0; x < length; ++x) to[x] *= counted[x];
            }
        },
        2 * NARROW);
}

EXPORT(find_depths, find_depths);
EXPORT(deepen_cells, deepen_cells);
EXPORT(smooth_peaks, smooth_peaks);
EXPORT(stretch, stretch);
