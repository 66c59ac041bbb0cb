// The background and the local peak, on a grid of cells whose size follows the radius. A window is
// at most 99 cells wide whatever the radius, and a larger radius has fewer cells.
#include "sheet.cuh"

constexpr int SOLID_INK = 40, SOLID_BRIGHT = 150;  // As in gpuseg/cpu/prepare/background.py.
constexpr int LARGEST_CELL_FOR_A_THREAD = 11;

extern "C" __global__ void __launch_bounds__(THREADS)
    cell_means(const __grid_constant__ Batch<Sheet> batch) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid means = sheet.grid(MEANS);
    const int cell = sheet.cell, lanes = cell > LARGEST_CELL_FOR_A_THREAD ? WARP : 1;
    for_each_place(means.height, means.width * lanes, [&](int row, int place) {
        const int column = lanes == 1 ? place : place / WARP, lane = place - column * lanes;
        const int bottom = min((row + 1) * cell, sheet.height);
        const int right = min((column + 1) * cell, sheet.width);
        u64 total = 0, count = 0;
        for (int x = column * cell + lane; x < right; x += lanes)
            for (int y = row * cell; y < bottom; ++y) {
                const int value = sheet.fine_at(y, x);
                total += max(value, 0), count += value != EMPTY;
            }
        if (lanes == WARP) {
            auto sum = [](u64 a, u64 b) { return a + b; };
            total = warp_reduce(total, sum), count = warp_reduce(count, sum);
        }
        if (lane == 0) means.at(row, column) = count ? int((total + count / 2) / count) : EMPTY;
    });
}

// EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
template <bool Lowest, bool Across>
__device__ inline int slide(const Grid &grid, int y, int x, int reach) {
    const int centre = Across ? x : y, length = Across ? grid.width : grid.height;
    const int first = max(centre - reach, 0), last = min(centre + reach, length - 1);
    const int *from = Across ? &grid.at(y, first) : &grid.at(first, x);
    const int step = Across ? 1 : grid.width;
    int best = EMPTY;
#pragma unroll 4
    for (int i = first; i <= last; ++i, from += step)
        best = Lowest ? int(min(u32(best), u32(*from))) : max(best, *from);
    return best;
}

// The least cell within `reach`, and then the greatest within one more. On a page the window may
// hang over the edge, which makes a black border of any width background.
struct Opening {
    int reach, overhang;
    Grid wide, floor, tall;  // After each of the first three passes; the last reuses the first.

    __device__ Opening(const Grid &means, int *room, int reach, bool dark)
        : reach(reach), overhang(dark ? reach : 0) {
        floor = {room, means.width + 2 * overhang, means.height + 2 * overhang};
        wide = {floor.end(), floor.width, means.height};
        tall = {floor.end(), means.width, floor.height};
    }

    __device__ int *end() const { return floor.end() + (floor.end() - floor.cells); }

    __device__ void pass(int number, const Grid &means) const {
        const Grid made = number == 0 ? wide : number == 1 ? floor : tall;
        for_each_place(made.height, made.width, [&](int y, int x) {
            made.at(y, x) = number == 0   ? slide<true, true>(means, y, x - overhang, reach)
                            : number == 1 ? slide<true, false>(wide, y - overhang, x, reach)
                                          : slide<false, true>(floor, y, x + overhang, reach + 1);
        });
    }

    __device__ int result(int y, int x) const {
        return slide<false, false>(tall, y + overhang, x, reach + 1);
    }
};

// Launched for passes 0 to 3. The last also leaves each cell's depth in the grid of peaks.
extern "C" __global__ void __launch_bounds__(THREADS)
    open_grid(const __grid_constant__ Batch<Sheet> batch, int pass, int dark) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid means = sheet.grid(MEANS), backgrounds = sheet.grid(BACKGROUND),
               depths = sheet.grid(PEAKS);
    const Opening narrow(means, sheet.grid(SPARE).cells, sheet.reach, dark);
    const Opening broad(means, narrow.end(), WIDE * sheet.reach, dark);
    if (pass < 3) {
        narrow.pass(pass, means);
        broad.pass(pass, means);
        return;
    }
    for_each_place(means.height, means.width, [&](int y, int x) {
        // The broad opening stands in where the narrow one has swallowed a solid object.
        const int near = narrow.result(y, x), wide = broad.result(y, x), mean = means.at(y, x);
        const int contrast = sheet.contrast ? sheet.contrast : FULL;
        const int limit = dark ? (FULL - wide) * SOLID_INK : contrast * SOLID_BRIGHT;
        const int background = (near - wide) * 100 > limit ? wide : near;
        backgrounds.at(y, x) = background;
        depths.at(y, x) = mean == EMPTY ? EMPTY : depth_over(mean, background, sheet, dark);
    });
}

// Pass 0 takes the deepest cell of each 3 x 3; pass 1 averages those, and adds a quarter.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_peaks(const __grid_constant__ Batch<Sheet> batch, int pass) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid from = sheet.grid(pass ? SPARE : PEAKS), made = sheet.grid(pass ? PEAKS : SPARE);
    for_each_place(from.height, from.width, [&](int y, int x) {
        const int centre = from.at(y, x);
        int deepest = EMPTY, total = 0;
        for (int dy = -1; dy <= 1; ++dy)
            for (int dx = -1; dx <= 1; ++dx) {
                const int value = from.at(min(max(y + dy, 0), from.height - 1),
                                          min(max(x + dx, 0), from.width - 1));
                deepest = max(deepest, value);
                total += value == EMPTY ? centre : value;
            }
        made.at(y, x) = !pass ? deepest : centre == EMPTY ? EMPTY : min(total * 5 / 36, FULL);
    });
}
