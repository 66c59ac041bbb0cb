// Stages that look at a plane's own values. They are compiled as part of levels.cu.
#pragma once
#include "source.cuh"

// Counts the levels on the diagonals of the strip's own rows.
STAGE(sample_levels, Source, const __grid_constant__ Ignored ignored, Histogram *histograms,
      Range known) {
    const Source source = work.strip();
    Histogram &histogram = histograms[source.slot];
    const LevelScale level(settle_range(known, histogram));
    __shared__ Counters<LEVELS> sampled;
    __shared__ double values[ROWS][COLUMNS];
    sampled.clear();
    Reader reader(source, ignored);
    for_each_patch(work, source.rows, source.width / SAMPLE_STEP, [&](Patch patch) {
        source.with_type([&](auto sample) {
            each(patch.rows, patch.columns, [&](int y, int x) {
                const int column = (patch.left + x) * SAMPLE_STEP + (patch.top + y) % SAMPLE_STEP;
                values[y][x] = reader.grey<decltype(sample)>(source.top + patch.top + y, column);
            });
        });
        either(level.is_crowded(), [&](auto crowded) {
            sampled.count_rows(patch.rows, patch.columns, [&](int y) {
                return [=, row = values[y]](int x) {
                    return max(level(row[x], crowded), row[x] == row[x] ? 0 : LEVELS);
                };
            });
        });
    });
    sampled.add_to(histogram.sampled);
}

// A histogram of the values' binary exponents.
STAGE(count_magnitudes, Source, const __grid_constant__ Ignored ignored, Statistics *statistics) {
    const Source &source = work.strip();
    __shared__ Counters<MAGNITUDES> magnitudes;
    magnitudes.clear();
    Reader reader(source, ignored);
    for_each_patch(work, source.rows, source.width, [&](Patch patch) {
        magnitudes.count_rows(patch.rows, patch.columns, [&](int y) {
            return [&, y](int x) {
                const double value = reader.grey(source.top + patch.top + y, patch.left + x);
                const int exponent = int(ordered(fabs(value)) >> 52 & 2047) - 1023;
                const int bin = min(max(exponent + MAGNITUDE_ONE, 0), MAGNITUDES - 1);
                return value == value ? bin : MAGNITUDES;
            };
        });
    });
    magnitudes.add_to(statistics[source.slot].magnitudes);
}

// `places` holds a row and a column for each value.
STAGE(values_at, Source, const __grid_constant__ Ignored ignored, const int *places, double *values,
      int count) {
    Reader reader(work.strip(), ignored);
    auto read = [&](Patch patch) {
        each<SPAN>(1, patch.columns, [&](int, int x) {
            const i64 i = patch.left + x;
            values[i] = reader.grey(places[2 * i], places[2 * i + 1]);
        });
    };
    for_each_patch(work, 1, count, read, 1, SPAN);
}

// The largest value below `target`, and the least of the others negated, as `ordered` keys.
STAGE(values_around, Source, const __grid_constant__ Ignored ignored, u64 *keys, double target) {
    const Source &source = work.strip();
    Reader reader(source, ignored);
    double below = -INFINITY, above = -INFINITY;
    for_each_patch(work, source.height, source.width, [&](Patch patch) {
        each(patch.rows, patch.columns, [&](int y, int x) {
            const double value = reader.grey(patch.top + y, patch.left + x);
            if (value < target && value > below) below = value;
            if (value >= target && -value > above) above = -value;
        });
    });
    raise_key(keys, below), raise_key(keys + 1, above);
}
