// How steep the marks of a page are, and where it is dark enough for a solid.
#include "sheet.h"

// The extremes of each column of pixels in a row of cells, `rim` cells around it, and the row and
// column after those.
class Columns {
  public:
    Columns(Sheet sheet, int cell, int rim, Panel cells)
        : sheet(sheet), cell(cell), rim(rim), left((cells.left - rim) * cell),
          least((i64(cells.width) + 2 * rim) * cell + 1), most(least) {}

    void take(i64 y) {
        std::fill(least.begin(), least.end(), FULL), std::fill(most.begin(), most.end(), 0);
        const i64 first = max(left, i64(0));
        const i64 length = min(left + i64(least.size()), sheet.values.width) - first;
        const i64 end = min((y + rim + 1) * cell + 1, sheet.values.height);
        u16 *__restrict low = &least[first - left], *__restrict high = &most[first - left];
        for (i64 row = max(y - rim, i64(0)) * cell; row < end; ++row) {
            const u16 *from = sheet.values[row] + first;
            auto widen = [=](auto gap) {
                for (i64 x = 0; x < length; ++x)
                    low[x] = min(low[x], u16(from[x] | gap(x))),
                    high[x] = max(high[x], u16(from[x] & ~gap(x)));
            };
            const u8 *counted = sheet.valid ? sheet.valid[row] + first : nullptr;
            counted ? widen([=](i64 x) { return u16(counted[x] - 1); })
                    : widen([](i64) { return u16(0); });
        }
    }

    // `Cell` is `cell` where that is known while compiling, and else 0.
    template <int Cell, int Rim> int range(i64 x) const {
        const int step = Cell ? Cell : cell;
        u16 low = FULL, high = 0;
#pragma GCC unroll 7
        for (int i = 0; i <= (2 * Rim + 1) * step; ++i)
            low = min(low, least[x * step + i]), high = max(high, most[x * step + i]);
        return max(high - low, 0);
    }

    template <int Rim> void ranges(int *__restrict to, int length) const {
        if (cell == 2)
            for (int x = 0; x < length; ++x) to[x] = range<2, Rim>(x);
        else
            for (int x = 0; x < length; ++x) to[x] = range<0, Rim>(x);
    }

  private:
    Sheet sheet;
    int cell, rim;
    i64 left;
    std::vector<u16> least, most;
};

static void find_ranges(View<const u16> plane, View<const u8> valid, int cell, View<int> ranges) {
    require(is_grid_of(ranges, plane, cell));
    const Sheet sheet(plane, valid);
    for_each_cell_panel(ranges, cell, [&](Panel panel) {
        Columns columns(sheet, cell, 0, panel);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            columns.take(y);
            columns.ranges<0>(ranges[y] + panel.left, panel.width);
        }
    });
}

// `to` becomes the greatest of the four cells this far up, down, left and right; 0 beyond the grid.
template <class Value>
static void greatest_at(View<const int> grid, i64 y, Panel panel, i64 distance, Value value,
                        int *__restrict to) {
    std::fill_n(to, panel.width, 0);
    const i64 steps[][2] = {{-distance, 0}, {distance, 0}, {0, -distance}, {0, distance}};
    for (const auto &[down, across] : steps) {
        if (y + down < 0 || y + down >= grid.height) continue;
        const i64 left = panel.left + across, end = min(i64(panel.width), grid.width - left);
        const int *from = grid[y + down];
        for (i64 x = max(-left, i64(0)); x < end; ++x) to[x] = max(to[x], value(from[left + x]));
    }
}

static void count_edges(View<const u16> fine, View<const u8> valid, View<const int> ranges,
                        View<const int> edges, int cell, i64 first, i64 end, int distance,
                        int strong_edge, View<i64> tallies, View<i64> grain) {
    require(is_grid_of(ranges, fine, cell) && edges.fits(ranges) && 0 <= first &&
            end <= edges.height);
    require(tallies.height == 3 && has_bins(tallies, 3 * EDGE_BINS) && has_bins(grain, EDGE_BINS));
    const Sheet sheet(fine, valid);
    constexpr int FAINTEST = FAINTEST_EDGE >> EDGE_SHIFT;
    Panels panels(first, end - first, edges.width);
    std::mutex merging;
    on_free_cores(panels.pixels() * cell * cell, [&] {
        Counters<EDGE_BINS> grains(grain[0], merging), heights(tallies[0], merging);
        std::vector<i64> sums(2 * EDGE_BINS);
        Row rows(3 * Panel::WIDTH), narrow(Panel::WIDTH), wide(Panel::WIDTH);
        int *bins = rows.data(), *beside = bins + Panel::WIDTH, *on_edge = beside + Panel::WIDTH;
        for (Panel panel; panels.take(panel);) {
            Columns near(sheet, cell, 0, panel), far(sheet, cell, 1, panel);
            for (i64 y = panel.top; y < panel.bottom; ++y) {
                const int *own = ranges[y] + panel.left, *edge = edges[y] + panel.left;
                const int length = panel.width, strong = strong_edge;
                for (int x = 0; x < length; ++x) bins[x] = (edge[x] & FULL) >> EDGE_SHIFT;
                for (int x = 0; valid && x < length; ++x)
                    if (!valid[y * cell][(panel.left + x) * cell]) bins[x] = EDGE_BINS;
                greatest_at(edges, y, panel, distance, [](int value) { return value; }, beside);
                // Only a cell beside a strong edge of more than twice its own keeps its bin.
                grains.count(length, [=](int x) {
                    return max(bins[x],
                               (beside[x] - max(strong, 2 * edge[x]) - 1) >> 31 & EDGE_BINS);
                });
                auto is_on_edge = [=](int x) { return 4 * own[x] >= 3 * edge[x]; };
                heights.count(length, [=](int x) { return is_on_edge(x) ? bins[x] : EDGE_BINS; });
                int found = 0;  // Until its ranges are taken, `narrow` says which cells need them.
                for (int x = 0; x < length; ++x)
                    narrow[x] = is_on_edge(x) & (u32(bins[x] - FAINTEST) < EDGE_BINS - FAINTEST);
                for (int x = 0; x < length; ++x) on_edge[found] = x, found += narrow[x];
                if (!found) continue;
                near.take(y), near.ranges<0>(narrow.data(), length);
                far.take(y), far.ranges<1>(wide.data(), length);
                for (int i = 0; i < found; ++i) {
                    const int x = on_edge[i];
                    i64 *sum = &sums[2 * bins[x]];
                    sum[0] += narrow[x] >> 8, sum[1] += wide[x] >> 8;
                }
            }
        }
        const std::lock_guard<std::mutex> lock(merging);
        for (int bin = FAINTEST; bin < EDGE_BINS; ++bin)
            tallies[1][bin] += sums[2 * bin], tallies[2][bin] += sums[2 * bin + 1];
    });
}

static void mark_solids(View<const u16> fine, View<const u8> valid, View<const int> background,
                        int cell, int rim, int light, int dark, int black, View<u8> marks) {
    require(is_grid_of(background, fine, cell) && marks.fits(fine));
    const Sheet sheet(fine, valid);
    auto is_light = [=](int value) { return int((value != EMPTY) & (value < light)); };
    for_each_cell_panel(background, cell, [&](Panel panel) {
        const i64 left = panel.left * cell, right = min(left + i64(panel.width) * cell, fine.width);
        Row at_rim(panel.width);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const i64 top = y * cell, bottom = min(top + cell, fine.height);
            for (i64 row = top; row < bottom; ++row)
                std::fill(marks[row] + left, marks[row] + right, 0);
            const int *cells = background[y] + panel.left;
            int deepest = 0;
            for (int x = 0; x < panel.width; ++x) deepest = max(deepest, cells[x]);
            if (deepest <= dark) continue;
            greatest_at(background, y, panel, rim, is_light, at_rim.data());
            for (i64 x = 0; x < panel.width; ++x)
                for (i64 row = top; cells[x] > dark && row < bottom; ++row)
                    for (i64 at = left + x * cell; at < min(left + (x + 1) * cell, right); ++at)
                        if (sheet.counts(row, at) && fine[row][at] > dark)
                            marks[row][at] = at_rim[x] || fine[row][at] > black ? SURE : DOUBTFUL;
        }
    });
}

EXPORT(find_ranges, find_ranges);
EXPORT(count_edges, count_edges);
EXPORT(mark_solids, mark_solids);
