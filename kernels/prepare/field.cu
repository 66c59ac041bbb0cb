// A field of fluorescent cells: its extreme pixels, background and local peak.
// gpuseg/cpu/prepare/extremes.py and field.py explain the rules.
#include "opening.cuh"

constexpr int LONE = 4, CALM = 6, SINK = 10, HAZE_REACH = 2, HAZE = 12, MOST_HAZE = 125;

// Reads the fine levels from where the depths will go.
extern "C" __global__ void __launch_bounds__(THREADS)
    despeckle(const __grid_constant__ Batch<Sheet> batch) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    auto mirrored = [](int i, int length) {
        return i < 0 ? min(1, length - 1) : i < length ? i : max(length - 2, 0);
    };
    for_each_place(sheet.height, sheet.width, [&](int y, int x) {
        const int own = sheet.depth[sheet.place(y, x)];
        int lows[3] = {FULL, FULL, FULL}, highs[3] = {0, 0, 0};
#pragma unroll
        for (int i = 0; i < 9; ++i) {
            if (i == 4) continue;
            const i64 place = sheet.place(mirrored(y + i / 3 - 1, sheet.height),
                                          mirrored(x + i % 3 - 1, sheet.width));
            const int value = sheet.counts(place) ? sheet.depth[place] : own;
#pragma unroll
            for (int rank = 2; rank >= 0; --rank) {
                lows[rank] = min(lows[rank], rank ? max(lows[rank - 1], value) : value);
                highs[rank] = max(highs[rank], rank ? min(highs[rank - 1], value) : value);
            }
        }
        const int nearest = min(max(own, lows[2]), highs[2]);
        sheet.fine[sheet.place(y, x)] =
            abs(own - nearest) > LONE * (highs[2] - lows[2]) ? nearest : own;
    });
}

// The least and the greatest of the values within `reach` that are not EMPTY.
struct Extent {
    u32 least = u32(EMPTY);
    int most = EMPTY;

    template <class Value>
    __device__ Extent(const Grid &grid, int y, int x, int reach, Value value) {
#pragma unroll
        for (int dy = -reach; dy <= reach; ++dy)
#pragma unroll
            for (int dx = -reach; dx <= reach; ++dx) {
                const int found = value(min(max(y + dy, 0), grid.height - 1),
                                        min(max(x + dx, 0), grid.width - 1));
                least = min(least, u32(found)), most = max(most, found);
            }
    }

    __device__ Extent(const Grid &grid, int y, int x, int reach)
        : Extent(grid, y, x, reach, [&](int row, int column) { return grid.at(row, column); }) {}

    __device__ int spread() const { return most - int(least); }
};

// Launched for passes 0 to 5, in place of the last pass of open_grid, and with the same results.
// Until then the grids of background and peaks hold the two openings.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_ground(const __grid_constant__ Batch<Sheet> batch, int pass) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    const Grid means = sheet.grid(MEANS), nears = sheet.grid(BACKGROUND), wides = sheet.grid(PEAKS);
    const Grid rough = sheet.grid(SPARE), steps = sheet.grid(SPARE + 1);
    const Grid rough_rows = sheet.grid(SPARE + 2), step_rows = sheet.grid(SPARE + 3);
    const Opening narrow(means, rough.cells, sheet.reach, false);
    const Opening broad(means, narrow.end(), WIDE * sheet.reach, false);
    const int reach = 2 * sheet.reach, contrast = sheet.contrast ? sheet.contrast : FULL;
    auto level = [&](int y, int x) {
        return means.at(y, x) == EMPTY ? EMPTY : means.at(y, x) - nears.at(y, x) + FULL;
    };
    if (pass == 0) {
        narrow.for_each_result([&](int y, int x, int near) { nears.at(y, x) = near; });
        broad.for_each_result([&](int y, int x, int wide) { wides.at(y, x) = wide; });
    } else if (pass == 1) {
        for_each_place(means.height, means.width, [&](int y, int x) {
            rough.at(y, x) = level(y, x) == EMPTY ? EMPTY : Extent(means, y, x, 1, level).spread();
            steps.at(y, x) = nears.at(y, x) == EMPTY ? EMPTY : Extent(nears, y, x, 1).spread();
        });
    } else if (pass == 2) {
        slide_across<true>(rough, rough_rows, 0, reach);
        slide_across<false>(steps, step_rows, 0, broad.reach);
    } else if (pass == 3) {
        slide_down<true>(rough_rows, rough, 0, reach);
        slide_down<false>(step_rows, steps, 0, broad.reach);
    } else if (pass == 4) {
        slide_across<false>(rough, rough_rows, 0, reach + 1);
    } else {
        slide_down<false>(rough_rows, means.height, 0, reach + 1, [&](int y, int x, int roughness) {
            const int near = nears.at(y, x), wide = wides.at(y, x), mean = means.at(y, x);
            const int excess = roughness - contrast * CALM / 100;
            const bool is_colony =
                (near - wide) * 100 > contrast * SOLID_BRIGHT && 2 * steps.at(y, x) > near - wide;
            const int background = is_colony ? wide : max(near - SINK * max(excess, 0), wide);
            nears.at(y, x) = background;
            wides.at(y, x) = mean == EMPTY ? EMPTY : max(mean - background, 0);
        });
    }
}

// Pass 0 comes before find_peaks, while the grid of peaks holds depths, and pass 1 after it.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_haze(const __grid_constant__ Batch<Sheet> batch, int pass) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    const Grid peaks = sheet.grid(PEAKS), floors = sheet.grid(SPARE + 1);
    const int most = min(sheet.contrast * MOST_HAZE / 100, FULL);
    for_each_place(peaks.height, peaks.width, [&](int y, int x) {
        const Extent around(pass ? floors : peaks, y, x, HAZE_REACH);
        if (pass)
            peaks.at(y, x) = max(peaks.at(y, x), min(HAZE * around.most, most));
        else
            floors.at(y, x) = around.least;
    });
}
