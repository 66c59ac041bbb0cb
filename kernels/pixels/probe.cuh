// Looks at some of a plane's pixels, for the warnings. Compiled as part of levels.cu.
#pragma once
#include "source.cuh"
#include "tally.cuh"

// Counts the levels on the diagonals of the tile's own rows.
extern "C" __global__ void __launch_bounds__(THREADS)
    sample_levels(const __grid_constant__ Batch<Source> batch,
                  const __grid_constant__ Ignored ignored, Tally *tallies, Range known) {
    const Source &source = batch.tiles[blockIdx.y];
    Tally &tally = tallies[source.slot];
    const Range range = settle_range(known, tally);
    const double levels_per_unit = LEVELS / (range.high - range.low);
    __shared__ u32 counts[LEVELS];
    counts[threadIdx.x] = 0;
    __syncthreads();
    Reader reader(source, ignored);
    for_each_place(source.rows, source.width / SAMPLE_STEP, [&](int y, int run) {
        const double value = reader.grey(source.top + y, run * SAMPLE_STEP + y % SAMPLE_STEP);
        const int guess = clamped((value - range.low) * levels_per_unit, LEVELS - 1);
        if (value == value) atomicAdd(counts + range.level(value, guess), 1u);
    });
    __syncthreads();
    if (counts[threadIdx.x]) atomicAdd(tally.sampled + threadIdx.x, u64(counts[threadIdx.x]));
}

// `places` holds a row and a column for each value.
extern "C" __global__ void __launch_bounds__(THREADS)
    values_at(const __grid_constant__ Batch<Source> batch, const __grid_constant__ Ignored ignored,
              const int *places, double *values, int count) {
    Reader reader(batch.tiles[0], ignored);
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        values[i] = reader.grey(places[2 * i], places[2 * i + 1]);
}

// The largest value below `target`, and the least of the others negated, as `ordered` keys.
extern "C" __global__ void __launch_bounds__(THREADS)
    values_around(const __grid_constant__ Batch<Source> batch,
                  const __grid_constant__ Ignored ignored, u64 *keys, double target) {
    const Source &source = batch.tiles[0];
    Reader reader(source, ignored);
    double below = -INFINITY, above = -INFINITY;
    for_each_place(source.height, source.width, [&](int y, int x) {
        const double value = reader.grey(y, x);
        if (value < target && value > below) below = value;
        if (value >= target && -value > above) above = -value;
    });
    raise_key(keys, below);
    raise_key(keys + 1, above);
}
