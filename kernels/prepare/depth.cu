// How far each pixel stands out from its background, and the levels made from that.
#include "sheet.cuh"

constexpr int SQUARE = 32, RIM = 3, PADDED = SQUARE + 2 * RIM;
constexpr int OWN_ROWS = SQUARE * SQUARE / THREADS;

// Two neighbouring cells along one axis, and the second one's weight in 256ths.
struct Taps {
    u32 first, second, weight;

    __device__ Taps(const Sheet &sheet, int pixel, int cells) {
        const u32 twice = max(2 * pixel + 1 - sheet.cell, 0);
        first = sheet.in_cells(twice / 2);
        second = min(first + 1, u32(cells - 1));
        weight = sheet.in_cells((twice - first * 2 * sheet.cell) * 128);
    }
};

// Bilinear between the cells' centres, with one rounding.
__device__ inline int upsample(const Grid &grid, const Taps &down, const Taps &across) {
    auto in_row = [&](int row) {
        return u32(max(grid.at(row, across.first), 0)) * (256 - across.weight) +
               u32(max(grid.at(row, across.second), 0)) * across.weight;
    };
    return (in_row(down.first) * (256 - down.weight) + in_row(down.second) * down.weight + 32768) >>
           16;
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
    const u32 squares = u32(across) * ((sheet.height + SQUARE - 1) / SQUARE);
    for (u32 square = blockIdx.x; square < squares; square += gridDim.x) {
        const int top = square / across * SQUARE, left = square % across * SQUARE;
        if (sheet.is_plain_block(top - RIM, left - RIM - 1, PADDED + 2)) {
            constexpr int PAIRS = PADDED / 2 + 1;  // They start a pixel early, at an even one.
#pragma unroll
            for (int step = 0; step < PADDED * PAIRS; step += THREADS) {
                const int i = step + threadIdx.x, row = i / PAIRS, place = i % PAIRS * 2;
                if (row >= PADDED) continue;
                const u32 pair = sheet.fine_pair(top - RIM + row, left - RIM - 1 + place);
                if (place > 0) pixels[row][place - 1] = pair & FULL;
                if (place < PADDED) pixels[row][place] = pair >> 16;
            }
        } else {
            for (int i = threadIdx.x; i < PADDED * PADDED; i += THREADS) {
                const int value =
                    sheet.fine_at(min(max(top + i / PADDED - RIM, 0), sheet.height - 1),
                                  min(max(left + i % PADDED - RIM, 0), sheet.width - 1));
                pixels[i / PADDED][i % PADDED] = value == EMPTY ? MISSING : value;
            }
        }
        __syncthreads();
        for (int row = threadIdx.x / WARP; row < PADDED; row += THREADS / WARP) {
            const int *near = &pixels[row][column + RIM], three = near[-1] + near[0] + near[1];
            threes[row][column] = three;
            sevens[row][column] = three + near[-3] + near[-2] + near[2] + near[3];
        }
        __syncthreads();
        // Each thread goes down a few rows. Their loads from the grid all come before any store.
        const int first = threadIdx.x / WARP * OWN_ROWS, x = left + column;
        int grounds[OWN_ROWS] = {};
        if (sheet.cell) {
            const Taps sideways(sheet, min(x, sheet.width - 1), background.width);
#pragma unroll
            for (int i = 0; i < OWN_ROWS; ++i) {
                const Taps down(sheet, min(top + first + i, sheet.height - 1), background.height);
                grounds[i] = upsample(background, down, sideways);
            }
        }
        int small = threes[first + 2][column] + threes[first + 3][column], large = 0;
#pragma unroll
        for (int i = 0; i < 6; ++i) large += sevens[first + i][column];
#pragma unroll
        for (int i = 0; i < OWN_ROWS; ++i) {
            const int row = first + i, y = top + row, own = pixels[row + RIM][column + RIM];
            small += threes[row + 4][column] - (i ? threes[row + 1][column] : 0);
            large += sevens[row + 6][column] - (i ? sevens[row - 1][column] : 0);
            if (y >= sheet.height || x >= sheet.width) continue;
            int depth = 0;
            if (own != MISSING) {
                // The centre stands in for each neighbour that is left out.
                auto filled = [&](u32 sum) { return int(sum % MISSING + sum / MISSING * own); };
                depth = filtered(own, filled(small), filled(large), sheet.blur, sheet.quarters);
                if (sheet.cell) depth = depth_over(depth, grounds[i], sheet, dark);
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
    local = local && sheet.cell && !sheet.spotless;
    const Grid peaks = local ? sheet.grid(PEAKS) : Grid{};
    const Grid edges = sheet.lift ? sheet.grid(EDGES) : Grid{};
    const int low = sheet.low;
    auto index_of = [&](int y, int x, int excess) {
        const int edge = sheet.lift ? edges.at(sheet.in_cells(y), sheet.in_cells(x)) : 0;
        int high = sheet.high;
        if (edge > sheet.ink_edge) high = min(low + max(edge * sheet.lift >> 8, 1), high);
        const int peak =
            local ? upsample(peaks, Taps(sheet, y, peaks.height), Taps(sheet, x, peaks.width))
                  : high;
        if (low >= high || max(peak - low, 0) * 100 < (high - low) * quiet) return 0u;
        return u32(excess) * (GAMMA_STEPS - 1) / u32(max(peak, high) - low);
    };
    // Four pixels to a thread. Rows are padded, and most pixels are no deeper than `low`.
    for_each_place(sheet.height, (sheet.width + 3) / 4, [&](int y, int four) {
        const i64 place = sheet.place(y, 4 * four);
        const u64 depths = *reinterpret_cast<const u64 *>(sheet.depth + place);
        const u32 valid = sheet.valid ? *reinterpret_cast<const u32 *>(sheet.valid + place) : ~0u;
        u32 levels = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int x = 4 * four + i, excess = int(depths >> 16 * i & FULL) - low;
            if (x >= sheet.width || !(valid >> 8 * i & 255)) continue;
            const u32 index = excess > 0 ? index_of(y, x, excess) : 0;
            levels |= u32(gamma_table[min(index, u32(GAMMA_STEPS - 1))]) << 8 * i;
        }
        *reinterpret_cast<u32 *>(sheet.levels + place) = levels;
    });
}
