// From pixels of any type and strides to levels. Compiled once for each -DSAMPLE=type.
#include "sheet.cuh"
#include "tally.cuh"

struct f16 {
    u16 bits;

    __device__ operator double() const {
        const int exponent = bits >> 10 & 31, fraction = bits & 1023;
        const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                            : exponent     ? ldexp(1024.0 + fraction, exponent - 25)
                                           : ldexp(double(fraction), -24);
        return bits >> 15 ? -size : size;
    }
};

using i8 = signed char;
using i16 = short;
using i32 = int;
using f32 = float;
using f64 = double;
using Sample = SAMPLE;

template <class T> constexpr bool IS_NARROW_INTEGER = sizeof(T) <= 4;
template <> constexpr bool IS_NARROW_INTEGER<f16> = false;
template <> constexpr bool IS_NARROW_INTEGER<f32> = false;

constexpr int BAND = 8;  // Each thread walks down this many rows of one column.

struct Source {
    const u8 *pixels, *roi;
    u8 *levels;  // Or fine levels. Like `valid`, it has `pitch` pixels to a row.
    u8 *valid;   // Null if nothing can be left out.
    i64 row_stride, column_stride, channel_stride, roi_row_stride, roi_column_stride;
    double ignored;  // NaN matches nothing.
    double white;    // Values are taken from this, unless it is 0.
    int width, height, pitch, slot;
    int channel;  // -1: the grey of the first three.
    int alpha;    // -1: none.

    __device__ Sample sample(const u8 *pixel, int index) const {
        return *reinterpret_cast<const Sample *>(pixel + index * channel_stride);
    }

    template <class T> __device__ static double bt601(T red, T green, T blue) {
        if constexpr (IS_NARROW_INTEGER<T>)
            return (19595 * i64(red) + 38470 * i64(green) + 7471 * i64(blue) + 32768) >> 16;
        else
            return 0.299 * double(red) + 0.587 * double(green) + 0.114 * double(blue);
    }

    // NaN for a pixel that is left out.
    __device__ double grey(int y, int x) const {
        const u8 *pixel = pixels + y * row_stride + x * column_stride;
        double value = channel >= 0 ? double(sample(pixel, channel))
                                    : bt601(sample(pixel, 0), sample(pixel, 1), sample(pixel, 2));
        if (white != 0) value = white - value;
        if (!valid) return value;
        const bool counts = fabs(value) < INFINITY && value != ignored &&
                            (alpha < 0 || double(sample(pixel, alpha)) != 0) &&
                            (!roi || roi[y * roi_row_stride + x * roi_column_stride]);
        return counts ? value : NAN;
    }
};

// Hands each warp of the grid a patch of BAND rows at a time, `columns` wide.
template <class Visit>
__device__ inline void for_each_patch(const Source &source, int columns, Visit visit) {
    const i64 across = (source.width + i64(columns) - 1) / columns;
    const i64 patches = across * ((source.height + BAND - 1) / BAND);
    const int warps = THREADS / WARP;
    for (i64 patch = blockIdx.x * warps + threadIdx.x / WARP; patch < patches;
         patch += gridDim.x * warps)
        visit(int(patch / across) * BAND, int(patch % across) * columns + int(threadIdx.x % WARP));
}

// Comparisons with NaN are false, so a pixel that is left out never raises anything.
__device__ inline void raise_to(double &best, double one, double other) {
    if (one > best && other > best) best = one < other ? one : other;
}

// The largest min(pixel, brightest neighbour) is the largest minimum over pairs of neighbours.
extern "C" __global__ void __launch_bounds__(THREADS)
    measure(const __grid_constant__ Batch<Source> batch, Tally *tallies) {
    const Source &source = batch.tiles[blockIdx.y];
    double lowest = -INFINITY, highest = -INFINITY, low = -INFINITY, high = -INFINITY;
    auto pair = [&](double one, double other) {
        raise_to(high, one, other);
        raise_to(low, -one, -other);
    };
    // Patches overlap by a column and a row. The last lane's right neighbour is its own pixel.
    for_each_patch(source, WARP - 1, [&](int top, int x) {
        double column[BAND + 1];
#pragma unroll
        for (int i = 0; i <= BAND; ++i)
            column[i] = x < source.width && top + i < source.height ? source.grey(top + i, x) : NAN;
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
    auto publish = [](u64 *target, double value) {
        value = warp_reduce(value, [](double a, double b) { return a > b ? a : b; });
        if (threadIdx.x % WARP == 0 && value > -INFINITY) atomicMax(target, ordered(value));
    };
    Tally &tally = tallies[source.slot];
    publish(&tally.lowest, lowest);
    publish(&tally.highest, highest);
    publish(&tally.supported_low, low);
    publish(&tally.supported_high, high);
}

// Stores `convert(grey value)` for each pixel, and which pixels count.
template <class Level, class Convert>
__device__ inline void convert_pixels(const Source &source, Convert convert) {
    for_each_patch(source, WARP, [&](int top, int x) {
        if (x >= source.width) return;
        double column[BAND];
#pragma unroll
        for (int i = 0; i < BAND; ++i) column[i] = source.grey(min(top + i, source.height - 1), x);
#pragma unroll
        for (int i = 0; i < BAND; ++i) {
            if (top + i >= source.height) break;
            const i64 place = i64(top + i) * source.pitch + x;
            reinterpret_cast<Level *>(source.levels)[place] = convert(column[i]);
            if (source.valid) source.valid[place] = column[i] == column[i];
        }
    });
}

// Truncates, within 0..most; NaN gives 0.
__device__ inline int clamped(double value, int most) {
    return value > 0 ? int(value < most ? value : most) : 0;
}

// A pixel that is left out gets level 0, so that it adds nothing to its neighbours' sums.
extern "C" __global__ void __launch_bounds__(THREADS)
    quantise(const __grid_constant__ Batch<Source> batch, const Tally *tallies, Range known) {
    const Source &source = batch.tiles[blockIdx.y];
    const Range range = settle_range(known, tallies[source.slot]);
    const double levels_per_unit = LEVELS / (range.high - range.low);
    // Level l holds the values in (edges[l], edges[l + 1]].
    __shared__ double edges[LEVELS + 1];
    edges[threadIdx.x] = threadIdx.x ? range.edge(threadIdx.x - 1) : -INFINITY;
    if (threadIdx.x == 0) edges[LEVELS] = INFINITY;
    __syncthreads();
    convert_pixels<u8>(source, [&](double value) {
        const int guess = clamped((value - range.low) * levels_per_unit, LEVELS - 1);
        return edges[guess] < value && value <= edges[guess + 1] ? guess
                                                                 : range.level(value, guess);
    });
}

// As `fine_range` in gpuseg/recipes.py.
__device__ inline Range fine_range(Range known, const Tally &tally, bool dark) {
    if (known.low == -1 && known.high == 255) return {0.0, 255.0};
    Range range = settle_range(known, tally);
    if (dark && !(known.low < known.high) && range.low > 0) range.low = 0;
    return range;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    refine(const __grid_constant__ Batch<Source> batch, const Tally *tallies, Range known,
           Statistics *statistics, int dark) {
    const Source &source = batch.tiles[blockIdx.y];
    const Range range = fine_range(known, tallies[source.slot], dark);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        statistics[source.slot].low = range.low, statistics[source.slot].high = range.high;
    const double scale = range.high > range.low ? FULL / (range.high - range.low) : 0.0;
    convert_pixels<u16>(source, [&](double value) {
        return clamped((value - range.low) * scale + 0.5, FULL) ^ (dark ? FULL : 0);
    });
}
