// How steep the marks of a page are, and where it is dark enough for a solid. On the cell grid.
#include "opening.cuh"

// As in gpuseg/cpu/prepare/edges.py.
constexpr int DARK = 50, BLACK = 20, LIGHT = 70, RIM = 2;

__device__ inline int level_at(const Sheet &sheet, int percent) {
    return FULL - sheet.paper * percent / 100;
}

// Over a cell, `margin` more cells on each side, and the row and column after those.
template <int margin>
__device__ inline int range_in(const Sheet &sheet, const u16 *plane, int row, int column) {
    const int cell = sheet.cell;
    int least = FULL, most = 0;
    constexpr int SIDE = 4 * margin + 3;
    if (const int top = 2 * (row - margin), left = 2 * (column - margin);
        cell == 2 && sheet.is_plain_block(top, left, SIDE)) {
#pragma unroll
        for (int y = 0; y < SIDE; ++y) {
            const u32 *const pairs =
                reinterpret_cast<const u32 *>(plane + sheet.place(top + y, left));
#pragma unroll
            for (int x = 0; x < SIDE; ++x) {
                const int value = pairs[x / 2] >> x % 2 * 16 & FULL;
                least = min(least, value), most = max(most, value);
            }
        }
        return most - least;
    }
    const int bottom = min((row + margin + 1) * cell + 1, sheet.height);
    const int right = min((column + margin + 1) * cell + 1, sheet.width);
    for (int y = max(row - margin, 0) * cell; y < bottom; ++y)
        for (int x = max(column - margin, 0) * cell; x < right; ++x) {
            if (!sheet.counts(sheet.place(y, x))) continue;
            const int value = plane[sheet.place(y, x)];
            least = min(least, value), most = max(most, value);
        }
    return max(most - least, 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    cell_ranges(const __grid_constant__ Batch<Sheet> batch) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid ranges = sheet.grid(RANGES);
    for_each_place(ranges.height, ranges.width,
                   [&](int y, int x) { ranges.at(y, x) = range_in<0>(sheet, sheet.depth, y, x); });
}

// A cell's edge is the greatest range within the reach: across in pass 0, and down in pass 1.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_edges(const __grid_constant__ Batch<Sheet> batch, int pass) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid in_rows = sheet.grid(EDGES + 1);
    if (pass == 0) slide_across<false>(sheet.grid(RANGES), in_rows, 0, sheet.reach);
    if (pass == 1) slide_down<false>(in_rows, sheet.grid(EDGES), 0, sheet.reach);
}

// Whether `holds` is true of any of the four cells this far up, down, left and right.
template <class Test>
__device__ inline bool any_at(const Grid &grid, int y, int x, int distance, Test holds) {
    return (y >= distance && holds(grid.at(y - distance, x))) ||
           (x >= distance && holds(grid.at(y, x - distance))) ||
           (y + distance < grid.height && holds(grid.at(y + distance, x))) ||
           (x + distance < grid.width && holds(grid.at(y, x + distance)));
}

// `Statistics` in gpuseg/method/recipes.py says what is counted.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_edges(const __grid_constant__ Batch<Sheet> batch, Statistics *all_statistics) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    __shared__ Counters<3 * EDGE_BINS> marks;
    __shared__ Counters<EDGE_BINS> grain;
    __shared__ Counters<1> dark_cells;
    marks.clear(), grain.clear(), dark_cells.clear();
    const Grid ranges = sheet.grid(RANGES), edges = sheet.grid(EDGES);
    const Grid background = sheet.grid(BACKGROUND);
    for_each_place(edges.height, edges.width, [&](int y, int x) {
        if (!sheet.owns(y * sheet.cell)) return;
        if (background.at(y, x) > level_at(sheet, DARK)) dark_cells.count(0);
        if (!sheet.counts(sheet.place(y * sheet.cell, x * sheet.cell))) return;
        const int edge = edges.at(y, x), bin = edge >> EDGE_SHIFT;
        auto is_strong = [&](int other) { return other > max(sheet.strong_edge, 2 * edge); };
        if (any_at(edges, y, x, 2 * sheet.reach, is_strong)) grain.count(bin);
        if (4 * ranges.at(y, x) < 3 * edge) return;
        marks.count(bin);
        if (edge < FAINTEST_EDGE) return;
        marks.count(EDGE_BINS + bin, range_in<0>(sheet, sheet.fine, y, x) >> 8);
        marks.count(2 * EDGE_BINS + bin, range_in<1>(sheet, sheet.fine, y, x) >> 8);
    });
    Statistics &statistics = all_statistics[sheet.slot];
    marks.add_to(statistics.edges), grain.add_to(statistics.grain);
    dark_cells.add_to(&statistics.dark_cells);
}

// Dark pixels that flattening takes for paper. They are SURE to be ink if they are black, or if
// light paper begins abruptly beside them.
extern "C" __global__ void __launch_bounds__(THREADS)
    mark_solids(const __grid_constant__ Batch<Sheet> batch) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.solids) return;
    const Grid background = sheet.grid(BACKGROUND);
    const int dark = level_at(sheet, DARK);
    auto is_light = [&](int cell) { return cell != EMPTY && cell < level_at(sheet, LIGHT); };
    for_each_place(sheet.height, sheet.width, [&](int y, int x) {
        const int own = sheet.fine_at(y, x), row = sheet.in_cells(y), column = sheet.in_cells(x);
        int mark = NO_SOLID;
        if (own > dark && background.at(row, column) > dark) {
            const bool at_rim = any_at(background, row, column, RIM, is_light);
            mark = at_rim || own > level_at(sheet, BLACK) ? SURE : DOUBTFUL;
        }
        sheet.solids[i64(y) * sheet.width + x] = mark;
    });
}
