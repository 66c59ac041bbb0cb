// How far each pixel stands out from its background, and the levels made from that.
#include "sheet.cuh"

constexpr int SQUARE = 32, RIM = 3, PADDED = SQUARE + 2 * RIM;
constexpr int MISSING = 1 << 24;  // Above any sum of 49 levels, so that one sum counts both.

// Two neighbouring cells along one axis, and the second one's weight in 256ths.
struct Taps {
    u32 first, second, weight;

    __device__ Taps(int pixel, u32 cell, int cells) {
        const u32 twice = max(2 * pixel + 1 - int(cell), 0);
        first = twice / (2 * cell);
        second = min(first + 1, u32(cells - 1));
        weight = (twice - first * 2 * cell) * 128 / cell;
    }
};

// Bilinear between the cells' centres, with one rounding.
__device__ inline int upsample(const Grid &grid, int cell, int y, int x) {
    const Taps down(y, cell, grid.height), across(x, cell, grid.width);
    auto in_row = [&](int row) {
        return u32(max(grid.at(row, across.first), 0)) * (256 - across.weight) +
               u32(max(grid.at(row, across.second), 0)) * across.weight;
    };
    return (in_row(down.first) * (256 - down.weight) + in_row(down.second) * down.weight + 32768) >>
           16;
}

// Blurred, or else sharpened by quarters / 4 of the 3 x 3 mean less the 7 x 7 mean.
__device__ inline int filtered(int own, int small, int large, int blur, int quarters) {
    if (blur) return blur == 1 ? (small + 4) / 9 : (large + 24) / 49;
    constexpr int SCALE = 4 * 9 * 49;
    const int detail = 49 * min(small, 9 * own) - 9 * large;
    return min((max(SCALE * own + quarters * detail, 0) + SCALE / 2) / SCALE, FULL);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    find_depths(const __grid_constant__ Batch<Sheet> batch, Statistics *statistics, int dark,
                int tally) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    __shared__ Counters<DEPTH_BINS> depths;
    __shared__ int pixels[PADDED][PADDED], threes[PADDED][SQUARE], sevens[PADDED][SQUARE];
    depths.clear();
    const Grid background = sheet.cell ? sheet.grid(BACKGROUND) : Grid{};
    const int column = threadIdx.x % WARP, across = (sheet.width + SQUARE - 1) / SQUARE;
    const i64 squares = i64(across) * ((sheet.height + SQUARE - 1) / SQUARE);
    for (i64 square = blockIdx.x; square < squares; square += gridDim.x) {
        const int top = square / across * SQUARE, left = square % across * SQUARE;
        for (int i = threadIdx.x; i < PADDED * PADDED; i += THREADS) {
            const int value = sheet.fine_at(min(max(top + i / PADDED - RIM, 0), sheet.height - 1),
                                            min(max(left + i % PADDED - RIM, 0), sheet.width - 1));
            pixels[i / PADDED][i % PADDED] = value == EMPTY ? MISSING : value;
        }
        __syncthreads();
        for (int row = threadIdx.x / WARP; row < PADDED; row += THREADS / WARP) {
            const int *near = &pixels[row][column + RIM], three = near[-1] + near[0] + near[1];
            threes[row][column] = three;
            sevens[row][column] = three + near[-3] + near[-2] + near[2] + near[3];
        }
        __syncthreads();
        for (int row = threadIdx.x / WARP; row < SQUARE; row += THREADS / WARP) {
            const int y = top + row, x = left + column, own = pixels[row + RIM][column + RIM];
            if (y >= sheet.height || x >= sheet.width) continue;
            int depth = 0;
            if (own != MISSING) {
                int small = 0, large = 0;
                for (int i = 0; i < 3; ++i) small += threes[row + 2 + i][column];
                for (int i = 0; i < 7; ++i) large += sevens[row + i][column];
                // The centre stands in for each neighbour that is left out.
                auto filled = [&](u32 sum) { return int(sum % MISSING + sum / MISSING * own); };
                depth = filtered(own, filled(small), filled(large), sheet.blur, sheet.quarters);
                if (sheet.cell)
                    depth = depth_over(depth, upsample(background, sheet.cell, y, x), sheet, dark);
                if (tally && sheet.owns(y)) depths.count(bin_of(depth, DEPTH_BITS));
            }
            sheet.depth[sheet.place(y, x)] = depth;
        }
        __syncthreads();
    }
    depths.add_to(statistics[sheet.slot].depths);
}

// `low` gives the table's first level; `high`, or with `local` a higher peak, its last. Where the
// peak is under `quiet` per cent of the stretch, all is background. Beside a page's faint ink,
// `high` is lower.
extern "C" __global__ void __launch_bounds__(THREADS)
    stretch(const __grid_constant__ Batch<Sheet> batch, const u8 *gamma_table, int local,
            int quiet) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    local = local && sheet.cell;
    const Grid peaks = local ? sheet.grid(PEAKS) : Grid{};
    const Grid edges = sheet.lift ? sheet.grid(EDGES) : Grid{};
    const int low = sheet.low;
    for_each_place(sheet.height, sheet.width, [&](int y, int x) {
        const i64 place = sheet.place(y, x);
        const int edge = sheet.lift ? edges.at(y / sheet.cell, x / sheet.cell) : 0;
        int high = sheet.high;
        if (edge > sheet.ink_edge) high = min(low + max(edge * sheet.lift >> 8, 1), high);
        const int peak = local ? upsample(peaks, sheet.cell, y, x) : high;
        u32 index = 0;
        if (low < high && max(peak - low, 0) * 100 >= (high - low) * quiet)
            index = u32(max(sheet.depth[place] - low, 0)) * (GAMMA_STEPS - 1) /
                    u32(max(peak, high) - low);
        sheet.levels[place] =
            sheet.counts(place) ? gamma_table[min(index, u32(GAMMA_STEPS - 1))] : 0;
    });
}
