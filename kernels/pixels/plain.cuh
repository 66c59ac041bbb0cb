// The card's shortcut in levels.cu. Most deep images are plain: grey, in aligned rows, with samples
// that a float holds exactly. A thread reads four of their pixels at once, and keeps them in
// registers, which a stage's steps cannot.
#pragma once
#include "source.cuh"

using Sample = SAMPLE;
constexpr int BAND = 8;  // Each thread walks down this many rows of one column.

// Hands each warp of the grid BAND rows at a time, with four columns for each lane. Warps start
// `lanes` lanes apart.
template <class Visit>
__device__ inline void for_each_band(const Source &source, int lanes, Visit visit) {
    const int step = 4 * lanes, across = (source.width + step - 1) / step;
    for_each_run((source.height + BAND - 1) / BAND, across * WARP, [&](int band, int place) {
        visit(band * BAND, place / WARP * step + place % WARP * 4);
    });
}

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

// Bands overlap by a lane and a row. The lows are negated, so that all four are maxima.
__device__ inline void find_plain_range(const Source &source, double ignored,
                                        Histogram &histogram) {
    float most[2] = {-INFINITY, -INFINITY}, supported[2] = {-INFINITY, -INFINITY};
    for_each_band(source, WARP - 1, [&](int top, int x) {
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
    raise_key(&histogram.lowest, most[0]), raise_key(&histogram.supported_low, supported[0]);
    raise_key(&histogram.highest, most[1]), raise_key(&histogram.supported_high, supported[1]);
}

template <class Level, class Convert>
__device__ inline void convert_plain(const Source &source, double ignored, Histogram &histogram,
                                     Convert convert) {
    struct alignas(4 * sizeof(Level)) FourLevels {
        Level each[4];
    };
    bool matched = false;
    for_each_band(source, WARP, [&](int top, int x) {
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
    if (IGNORED) set_bits(&histogram.matched, matched);
}

// A float is above an edge just when it is above that edge rounded down.
__device__ inline void quantise_plain(const Source &source, double ignored, Histogram &histogram,
                                      Range range) {
    // Level l holds the values in (edges[l], edges[l + 1]].
    __shared__ float edges[LEVELS + 1];
    for (int i = threadIdx.x; i <= LEVELS; i += THREADS) {
        const double exact = i == 0 ? -INFINITY : i == LEVELS ? INFINITY : range.edge(i - 1);
        const float nearest = exact;
        edges[i] = nearest > exact ? nextafterf(nearest, -INFINITY) : nearest;
    }
    __syncthreads();
    const float low = range.low, levels_per_unit = LEVELS / (range.high - range.low);
    convert_plain<u8>(source, ignored, histogram, [&](float value) {
        int level = fminf(fmaxf((value - low) * levels_per_unit, 0.0f), LEVELS - 1.0f);
        while (value <= edges[level]) --level;
        while (value > edges[level + 1]) ++level;
        return level;
    });
}
