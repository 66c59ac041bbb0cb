// The background and the local peak, on a grid of cells whose size follows the radius. A window is
// at most 99 cells wide whatever the radius, and a larger radius has fewer cells.
#include "opening.cuh"

constexpr int LARGEST_CELL_FOR_A_THREAD = 11;

extern "C" __global__ void __launch_bounds__(THREADS)
    cell_means(const __grid_constant__ Batch<Sheet> batch) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid means = sheet.grid(MEANS);
    const int cell = sheet.cell, lanes = cell > LARGEST_CELL_FOR_A_THREAD ? WARP : 1;
    for_each_place(means.height, means.width * lanes, [&](int row, int place) {
        const int column = lanes == 1 ? place : place / WARP, lane = place - column * lanes;
        if (sheet.is_plain_block(2 * row, 2 * column, 2) && cell == 2) {
            const u32 upper = sheet.fine_pair(2 * row, 2 * column);
            const u32 lower = sheet.fine_pair(2 * row + 1, 2 * column);
            means.at(row, column) =
                ((upper & FULL) + (upper >> 16) + (lower & FULL) + (lower >> 16) + 2) / 4;
            return;
        }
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

// Launched for passes 0 to 3. The last also leaves each cell's depth in the grid of peaks.
extern "C" __global__ void __launch_bounds__(THREADS)
    open_grid(const __grid_constant__ Batch<Sheet> batch, int pass, int dark) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.cell) return;
    const Grid means = sheet.grid(MEANS), backgrounds = sheet.grid(BACKGROUND);
    const Grid depths = sheet.grid(PEAKS);
    const Opening narrow(means, sheet.grid(SPARE).cells, sheet.reach, dark);
    const Opening broad(means, narrow.end(), WIDE * sheet.reach, dark);
    if (pass < 3) {
        narrow.pass(pass, means);
        broad.pass(pass, means);
        return;
    }
    narrow.for_each_result([&](int y, int x, int near) { backgrounds.at(y, x) = near; });
    broad.for_each_result([&](int y, int x, int wide) {
        // The broad opening stands in where the narrow one has swallowed a solid object.
        const int near = backgrounds.at(y, x), mean = means.at(y, x);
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
    if (!sheet.cell || sheet.spotless) return;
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
