// The statistics from which an image's object size, contrast and noise are read.
#include "sheet.cuh"

constexpr int SIDE = 1 << OCTAVES;  // A block takes a square of pixels through every octave.

__device__ inline Grid octave_of(const Sheet &sheet, int octave) {
    Grid grid{sheet.scratch, sheet.width / 2, sheet.height / 2};
    for (int i = 0; i < octave; ++i) grid = {grid.end(), grid.width / 2, grid.height / 2};
    return grid;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    build_pyramid(const __grid_constant__ Batch<Sheet> batch, Statistics *all_statistics) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    __shared__ Counters<RIDGE_BINS> noise;
    __shared__ int even[SIDE * SIDE / 4], odd[SIDE * SIDE / 16];
    noise.clear();
    u32 from_full = 0, highest = 0;
    u64 light = 0, light_squares = 0, pixels = 0;

    const int across = (sheet.width + SIDE - 1) / SIDE;
    const u32 squares = u32(across) * ((sheet.height + SIDE - 1) / SIDE);
    for (u32 square = blockIdx.x; square < squares; square += gridDim.x) {
        const int top = square / across * SIDE, left = square % across * SIDE;
        u32 own_pixels = 0, own_light = 0, own_squares = 0;
        auto note = [&](u32 value) {
            const u32 level = (FULL - value) >> 8;
            from_full = max(from_full, FULL - value), highest = max(highest, value);
            ++own_pixels, own_light += level, own_squares += level * level;
        };
        auto pixel = [&](int y, int x) {
            const int value = y < sheet.height && x < sheet.width ? sheet.fine_at(y, x) : EMPTY;
            if (value != EMPTY && sheet.owns(y)) note(value);
            return value;
        };
        // Shading adds nothing to a chequer pattern.
        auto count_noise = [&](int a, int b, int c, int d) {
            noise.count(bin_of(abs(a - b - c + d) >> 1, RIDGE_BITS));
        };
        const bool is_plain =
            sheet.is_plain_block(top, left, SIDE) && sheet.owns(top) && sheet.owns(top + SIDE - 1);
        if (is_plain) {
            constexpr int HALF = SIDE / 2, STEP = THREADS / HALF, LOADS = 4;
            const Grid grid = octave_of(sheet, 0);
            const int column = threadIdx.x % HALF, x = left / 2 + column;
            for (int first = threadIdx.x / HALF; first < HALF; first += LOADS * STEP) {
                u32 pairs[2 * LOADS];
#pragma unroll
                for (int i = 0; i < 2 * LOADS; ++i)
                    pairs[i] = sheet.fine_pair(top + 2 * (first + i / 2 * STEP) + i % 2, 2 * x);
#pragma unroll
                for (int i = 0; i < LOADS; ++i) {
                    const int a = pairs[2 * i] & FULL, b = pairs[2 * i] >> 16;
                    const int row = first + i * STEP;
                    const int c = pairs[2 * i + 1] & FULL, d = pairs[2 * i + 1] >> 16;
                    note(a), note(b), note(c), note(d), count_noise(a, b, c, d);
                    grid.at(top / 2 + row, x) = even[row * HALF + column] = halve(a, b, c, d);
                }
            }
            __syncthreads();
        }
        for (int octave = is_plain, shift = OCTAVES - 1 - octave; octave < OCTAVES;
             ++octave, --shift) {
            const Grid grid = octave_of(sheet, octave);
            const int *finer = octave % 2 ? even : odd;
            int *made = octave % 2 ? odd : even;
            for (int i = threadIdx.x; i < 1 << 2 * shift; i += THREADS) {
                const int row = i >> shift, column = i - (row << shift);
                const int y = (top >> (octave + 1)) + row, x = (left >> (octave + 1)) + column;
                if (octave == 0) {
                    const int a = pixel(2 * y, 2 * x), b = pixel(2 * y, 2 * x + 1);
                    const int c = pixel(2 * y + 1, 2 * x), d = pixel(2 * y + 1, 2 * x + 1);
                    if ((a | b | c | d) >= 0 && sheet.owns(2 * y)) count_noise(a, b, c, d);
                    made[i] = halve(a, b, c, d);
                } else {
                    const int *from = finer + (row << (shift + 2)) + 2 * column, down = 2 << shift;
                    made[i] = halve(from[0], from[1], from[down], from[down + 1]);
                }
                if (y < grid.height && x < grid.width) grid.at(y, x) = made[i];
            }
            __syncthreads();
        }
        pixels += own_pixels, light += own_light, light_squares += own_squares;
    }

    Statistics &statistics = all_statistics[sheet.slot];
    noise.add_to(statistics.noise);
    auto larger = [](u32 a, u32 b) { return max(a, b); };
    auto sum = [](u64 a, u64 b) { return a + b; };
    from_full = warp_reduce(from_full, larger), highest = warp_reduce(highest, larger);
    light = warp_reduce(light, sum), light_squares = warp_reduce(light_squares, sum);
    pixels = warp_reduce(pixels, sum);
    if (threadIdx.x % WARP || !pixels) return;
    atomicAdd(&statistics.pixels, pixels);
    atomicMax(&statistics.lowest_from_full, u64(from_full));
    atomicMax(&statistics.highest, u64(highest));
    atomicAdd(&statistics.light, light);
    atomicAdd(&statistics.light_squares, light_squares);
}

// A ridge is how far a block exceeds both blocks two steps away, across or down, whichever is more.
// A valley is a ridge of the negative. `without_lines`, a band that runs straight on has none.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_ridges(const __grid_constant__ Batch<Sheet> batch, Statistics *all_statistics,
                 int highest_ground, int with_valleys, int without_lines) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    __shared__ Counters<OCTAVES * 2 * RIDGE_BINS> ridges, valleys;
    ridges.clear(), valleys.clear();
    for (int octave = 0; octave < OCTAVES; ++octave) {
        const Grid grid = octave_of(sheet, octave);
        const int first = max(sheet.top >> (octave + 1), 2);
        const int end = min((sheet.top + sheet.rows) >> (octave + 1), grid.height - 2);
        for_each_place(end - first, grid.width - 4, [&](int y, int x) {
            y += first, x += 2;
            const int centre = grid.at(y, x), up = grid.at(y - 2, x), down = grid.at(y + 2, x);
            const int left = grid.at(y, x - 2), right = grid.at(y, x + 2);
            if ((centre | up | down | left | right) < 0) return;
            auto count = [&](auto &counters, int own, int ground) {
                if (ground > highest_ground) return;
                const int histogram = 2 * octave + (own <= ground);
                counters.count(histogram * RIDGE_BINS + bin_of(abs(own - ground), RIDGE_BITS));
            };
            int ground = min(max(up, down), max(left, right));
            if (without_lines) {
                const int fall = centre - max(min(up, down), min(left, right));
                ground = max(ground, centre - STRAIGHT * max(fall, 0));
            }
            count(ridges, centre, ground);
            if (with_valleys)
                count(valleys, FULL - centre, FULL - max(min(up, down), min(left, right)));
        });
    }
    ridges.add_to(all_statistics[sheet.slot].ridges);
    valleys.add_to(all_statistics[sheet.slot].valleys);
}
