// From pixels to their range, and to levels or fine levels, on the card.
#include "probe.cuh"

using Sample = SAMPLE;
constexpr int BAND = 8;  // Each thread walks down this many rows of one column.

// Hands each warp of the grid a patch of BAND rows at a time, with `columns` for each lane.
// Patches start `lanes` lanes apart.
template <class Visit>
__device__ inline void for_each_band(const Source &source, int columns, int lanes, Visit visit) {
    const int step = columns * lanes, across = (source.width + step - 1) / step;
    for_each_run((source.height + BAND - 1) / BAND, across * WARP, [&](int band, int place) {
        visit(band * BAND, place / WARP * step + place % WARP * columns);
    });
}

// Most deep images are plain: grey, in aligned rows, with samples that a float holds exactly.
// Those are read four pixels at a time and compared as floats, which is several times quicker.
struct alignas(4 * sizeof(Sample)) Four {
    Sample samples[4];
};

__device__ inline bool is_plain(const Source &source) {
    const u64 offsets = reinterpret_cast<u64>(source.pixels) | source.row_stride;
    return (sizeof(Sample) <= 2 || (sizeof(Sample) == 4 && !IS_NARROW_INTEGER<Sample>)) &&
           source.column_stride == sizeof(Sample) && source.channel == 0 && source.alpha < 0 &&
           !source.roi && source.white == 0 && offsets % sizeof(Four) == 0 &&
           source.width % 4 == 0 && IGNORED <= 1;
}

struct PlainRows {
    const u8 *pixels;
    i64 stride;
    float ignored;

    __device__ PlainRows(const Source &source, double ignored, int y, int x)
        : pixels(source.pixels + y * source.row_stride + i64(x) * sizeof(Sample)),
          stride(source.row_stride), ignored(float(ignored) == ignored ? ignored : NAN) {}

    __device__ Four load(int row) const {
        return *reinterpret_cast<const Four *>(pixels + row * stride);
    }

    // NaN for a pixel that is left out.
    __device__ float grey(Sample sample) const {
        const float value = float(sample);
        const bool finite = IS_NARROW_INTEGER<Sample> || fabsf(value) < INFINITY;
        return finite && (!IGNORED || value != ignored) ? value : NAN;
    }
};

// A whole warp calls this. Few warps find a bit still clear, so few write.
__device__ inline void publish_matches(u32 *all, u32 own) {
    if (!IGNORED) return;
    own = warp_reduce(own, [](u32 one, u32 other) { return one | other; });
    if (threadIdx.x % WARP == 0 && own && (own & ~*all)) atomicOr(all, own);
}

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
    for_each_band(source, 4, WARP - 1, [&](int top, int x) {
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
    for_each_band(source, 1, WARP - 1, [&](int top, int x) {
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
    for_each_band(source, 1, WARP, [&](int top, int x) {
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
    for_each_band(source, 4, WARP, [&](int top, int x) {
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

extern "C" __global__ void __launch_bounds__(THREADS)
    refine(const __grid_constant__ Batch<Source> batch, const __grid_constant__ Ignored ignored,
           Tally *tallies, Range known, Statistics *statistics, int dark) {
    const Source &source = batch.tiles[blockIdx.y];
    Tally &tally = tallies[source.slot];
    const FineScale convert(known, tally, statistics[source.slot].limit, dark);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        statistics[source.slot].low = convert.range.low,
        statistics[source.slot].high = convert.range.high;
    if (is_plain(source)) return convert_plain<u16>(source, ignored.values[0], tally, convert);
    convert_pixels<u16>(Reader(source, ignored), tally, convert);
}
