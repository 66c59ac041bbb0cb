// From pixels to their range, and to levels or fine levels.
#include "probe.cuh"
#include "source.cuh"
#include "tally.cuh"

// Comparisons with NaN are false, so a pixel that is left out never raises anything.
__device__ inline void raise_to_lesser(double &best, double one, double other) {
    if (one > best && other > best) best = one < other ? one : other;
}

// The two lows are negated, so that all four are maxima. The largest min(pixel, brightest
// neighbour) is the largest minimum over pairs of neighbours.
struct Extremes {
    double lowest, highest, low, high;
};

// Patches overlap by a lane and a row. Here NaN does not drop out of minima by itself.
__device__ inline Extremes extremes_plain(const Source &source, double ignored) {
    float most[2] = {-INFINITY, -INFINITY}, supported[2] = {-INFINITY, -INFINITY};
    for_each_patch(source, 4, WARP - 1, [&](int top, int x) {
        const PlainRows rows(source, ignored, top, min(x, source.width - 4));
        Four loaded[BAND + 1];
#pragma unroll
        for (int i = 0; i <= BAND; ++i) loaded[i] = rows.load(min(i, source.height - 1 - top));
        float above[5] = {NAN, NAN, NAN, NAN, NAN};
#pragma unroll
        for (int i = 0; i <= BAND; ++i) {
            const bool inside = x < source.width && top + i < source.height;
            float here[5];
#pragma unroll
            for (int j = 0; j < 4; ++j) here[j] = inside ? rows.grey(loaded[i].samples[j]) : NAN;
            here[4] = __shfl_down_sync(ALL_LANES, here[0], 1);
            if (threadIdx.x % WARP == WARP - 1) here[4] = NAN;
#pragma unroll
            for (int side = 0; side < 2; ++side) {
                auto turned = [&](float value) { return side ? value : -value; };
#pragma unroll
                for (int j = 0; j < 5; ++j) {
                    float neighbour = turned(above[j]);
                    if (j > 0) neighbour = fmaxf(neighbour, turned(above[j - 1]));
                    if (j < 4)
                        neighbour =
                            fmaxf(neighbour, fmaxf(turned(above[j + 1]), turned(here[j + 1])));
                    if (here[j] == here[j] && neighbour == neighbour)
                        supported[side] = fmaxf(supported[side], fminf(turned(here[j]), neighbour));
                    if (j < 4) most[side] = fmaxf(most[side], turned(here[j]));
                }
            }
#pragma unroll
            for (int j = 0; j < 5; ++j) above[j] = here[j];
        }
    });
    return {most[0], most[1], supported[0], supported[1]};
}

__device__ inline Extremes extremes_any(Reader reader) {
    const Source &source = reader.source;
    double lowest = -INFINITY, highest = -INFINITY, low = -INFINITY, high = -INFINITY;
    auto pair = [&](double one, double other) {
        raise_to_lesser(high, one, other);
        raise_to_lesser(low, -one, -other);
    };
    // Patches overlap by a column and a row.
    for_each_patch(source, 1, WARP - 1, [&](int top, int x) {
        double column[BAND + 1];
#pragma unroll
        for (int i = 0; i <= BAND; ++i)
            column[i] = x < source.width && top + i < source.height ? reader.grey(top + i, x) : NAN;
        double above = NAN, above_right = NAN;
#pragma unroll
        for (int i = 0; i <= BAND; ++i) {
            const double here = column[i];
            double right = __shfl_down_sync(ALL_LANES, here, 1);
            if (threadIdx.x % WARP == WARP - 1) right = NAN;
            if (here > highest) highest = here;
            if (-here > lowest) lowest = -here;
            if (here > high || -here > low) {
                pair(here, right);
                pair(here, above);
                pair(here, above_right);
            }
            pair(right, above);
            above = here;
            above_right = right;
        }
    });
    return {lowest, highest, low, high};
}

extern "C" __global__ void __launch_bounds__(THREADS)
    find_range(const __grid_constant__ Batch<Source> batch, const __grid_constant__ Ignored ignored,
               Tally *tallies, Range) {
    const Source &source = batch.tiles[blockIdx.y];
    const auto [lowest, highest, low, high] = is_plain(source)
                                                  ? extremes_plain(source, ignored.values[0])
                                                  : extremes_any(Reader(source, ignored));
    Tally &tally = tallies[source.slot];
    raise_key(&tally.lowest, lowest);
    raise_key(&tally.highest, highest);
    raise_key(&tally.supported_low, low);
    raise_key(&tally.supported_high, high);
}

// Stores `convert(grey value)` for each pixel, and which pixels count.
template <class Level, class Convert>
__device__ inline void convert_pixels(Reader reader, Tally &tally, Convert convert) {
    const Source &source = reader.source;
    for_each_patch(source, 1, WARP, [&](int top, int x) {
        if (x >= source.width) return;
        double column[BAND];
#pragma unroll
        for (int i = 0; i < BAND; ++i) column[i] = reader.grey(min(top + i, source.height - 1), x);
#pragma unroll
        for (int i = 0; i < BAND; ++i) {
            if (top + i >= source.height) break;
            const i64 place = i64(top + i) * source.pitch + x;
            reinterpret_cast<Level *>(source.levels)[place] = convert(column[i]);
            if (source.valid) source.valid[place] = column[i] == column[i];
        }
    });
    publish_matches(&tally.matched, reader.matched);
}

template <class Level, class Convert>
__device__ inline void convert_plain(const Source &source, double ignored, Tally &tally,
                                     Convert convert) {
    struct alignas(4 * sizeof(Level)) FourLevels {
        Level each[4];
    };
    bool matched = false;
    for_each_patch(source, 4, WARP, [&](int top, int x) {
        if (x >= source.width) return;
        const PlainRows rows(source, ignored, top, x);
        Four loaded[BAND];
#pragma unroll
        for (int i = 0; i < BAND; ++i) loaded[i] = rows.load(min(i, source.height - 1 - top));
#pragma unroll
        for (int i = 0; i < BAND; ++i) {
            if (top + i >= source.height) break;
            FourLevels levels;
            u32 valid = 0;
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                const float value = rows.grey(loaded[i].samples[j]);
                matched |= float(loaded[i].samples[j]) == rows.ignored;
                levels.each[j] = convert(value);
                valid |= (value == value) << 8 * j;
            }
            const i64 place = i64(top + i) * source.pitch + x;
            reinterpret_cast<FourLevels *>(source.levels)[place / 4] = levels;
            if (source.valid) *reinterpret_cast<u32 *>(source.valid + place) = valid;
        }
    });
    publish_matches(&tally.matched, matched);
}

// A float is above an edge just when it is above that edge rounded down.
__device__ inline void quantise_plain(const Source &source, double ignored, Tally &tally,
                                      Range range, const double *exact_edges) {
    __shared__ float edges[LEVELS + 1];
    for (int i = threadIdx.x; i <= LEVELS; i += THREADS) {
        const float nearest = exact_edges[i];
        edges[i] = nearest > exact_edges[i] ? nextafterf(nearest, -INFINITY) : nearest;
    }
    __syncthreads();
    const float low = range.low, levels_per_unit = LEVELS / (range.high - range.low);
    convert_plain<u8>(source, ignored, tally, [&](float value) {
        int level = fminf(fmaxf((value - low) * levels_per_unit, 0.0f), LEVELS - 1.0f);
        while (value <= edges[level]) --level;
        while (value > edges[level + 1]) ++level;
        return level;
    });
}

// A pixel that is left out gets level 0, so that it adds nothing to its neighbours' sums.
extern "C" __global__ void __launch_bounds__(THREADS)
    quantise(const __grid_constant__ Batch<Source> batch, const __grid_constant__ Ignored ignored,
             Tally *tallies, Range known) {
    const Source &source = batch.tiles[blockIdx.y];
    Tally &tally = tallies[source.slot];
    const Range range = settle_range(known, tally);
    const double levels_per_unit = LEVELS / (range.high - range.low);
    // Level l holds the values in (edges[l], edges[l + 1]].
    __shared__ double edges[LEVELS + 1];
    edges[threadIdx.x] = threadIdx.x ? range.edge(threadIdx.x - 1) : -INFINITY;
    if (threadIdx.x == 0) edges[LEVELS] = INFINITY;
    __syncthreads();
    if (is_plain(source)) return quantise_plain(source, ignored.values[0], tally, range, edges);
    convert_pixels<u8>(Reader(source, ignored), tally, [&](double value) {
        const int guess = clamped((value - range.low) * levels_per_unit, LEVELS - 1);
        return edges[guess] < value && value <= edges[guess + 1] ? guess
                                                                 : range.level(value, guess);
    });
}

// As `fine_range` in gpuseg/method/recipes.py.
__device__ inline Range fine_range(Range known, const Tally &tally, bool dark) {
    if (known.low == -1 && known.high == 255) return {0.0, 255.0};
    Range range = settle_range(known, tally);
    if (dark && !(known.low < known.high) && range.low > 0) range.low = 0;
    return range;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    refine(const __grid_constant__ Batch<Source> batch, const __grid_constant__ Ignored ignored,
           Tally *tallies, Range known, Statistics *statistics, int dark) {
    const Source &source = batch.tiles[blockIdx.y];
    Range range = fine_range(known, tallies[source.slot], dark);
    if (const double limit = statistics[source.slot].limit)
        range = {fmax(range.low, -limit), fmin(range.high, limit)};
    if (blockIdx.x == 0 && threadIdx.x == 0)
        statistics[source.slot].low = range.low, statistics[source.slot].high = range.high;
    const double scale = range.high > range.low ? FULL / (range.high - range.low) : 0.0;
    auto convert = [&](double value) {
        return clamped((value - range.low) * scale + 0.5, FULL) ^ (dark ? FULL : 0);
    };
    Tally &tally = tallies[source.slot];
    if (is_plain(source)) return convert_plain<u16>(source, ignored.values[0], tally, convert);
    convert_pixels<u16>(Reader(source, ignored), tally, convert);
}

// A histogram of the values' binary exponents.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_magnitudes(const __grid_constant__ Batch<Source> batch,
                     const __grid_constant__ Ignored ignored, Statistics *statistics) {
    const Source &source = batch.tiles[blockIdx.y];
    __shared__ Counters<MAGNITUDES> magnitudes;
    magnitudes.clear();
    Reader reader(source, ignored);
    for_each_place(source.rows, source.width, [&](int y, int x) {
        const double value = reader.grey(source.top + y, x);
        const int exponent = int(__double_as_longlong(value) >> 52 & 2047) - 1023;
        if (value == value) magnitudes.count(min(max(exponent + MAGNITUDE_ONE, 0), MAGNITUDES - 1));
    });
    magnitudes.add_to(statistics[source.slot].magnitudes);
}
