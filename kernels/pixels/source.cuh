// A tile of pixels of any type and strides. Compiled once for each -DSAMPLE=type, and for
// room for none, one or many ignored values, so that they cost nothing where there are none.
#pragma once
#include "../prepare/sheet.cuh"
#include "formulas.cuh"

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

enum Mix { LUMA = -1, BRIGHTEST = -2, SATURATION = -3 };

struct Source {
    const u8 *pixels, *roi;
    u8 *levels;  // Or fine levels. Like `valid`, it has `pitch` pixels to a row.
    u8 *valid;   // Null if nothing can be left out.
    i64 row_stride, column_stride, channel_stride, roi_row_stride, roi_column_stride;
    double white;  // Values are taken from this, unless it is 0.
    int width, height, pitch, top, rows, slot;
    int channel;  // Or how to mix the first three.
    int alpha;    // -1: none.

    __device__ Sample sample(const u8 *pixel, int index) const {
        return *reinterpret_cast<const Sample *>(pixel + index * channel_stride);
    }

    template <class T> __device__ static double bt601(T red, T green, T blue) {
        if constexpr (IS_NARROW_INTEGER<T>)
            return luma<i64>(red, green, blue);
        else
            return 0.299 * double(red) + 0.587 * double(green) + 0.114 * double(blue);
    }

    __device__ double mixed(const u8 *pixel) const {
        const Sample red = sample(pixel, 0), green = sample(pixel, 1), blue = sample(pixel, 2);
        if (channel == LUMA) return bt601(red, green, blue);
        auto brighter = [](double one, double other) {
            return one > other || one != one ? one : other;  // NaN wins.
        };
        const double most = brighter(brighter(red, green), blue);
        if (channel == BRIGHTEST) return most;
        return most + brighter(brighter(-double(red), -double(green)), -double(blue));
    }
};

struct Ignored {
    double values[IGNORED ? IGNORED : 1];  // NaN, which matches nothing, fills the spare room.

    // A bit for each value that this one equals.
    __device__ u32 matches(double value) const {
        u32 bits = 0;
#pragma unroll
        for (int i = 0; i != IGNORED; ++i) bits |= u32(value == values[i]) << i;
        return bits;
    }
};

// A whole warp calls this. Few warps find a bit still clear, so few write.
__device__ inline void publish_matches(u32 *all, u32 own) {
    if (!IGNORED) return;
    own = warp_reduce(own, [](u32 one, u32 other) { return one | other; });
    if (threadIdx.x % WARP == 0 && own && (own & ~*all)) atomicOr(all, own);
}

// One thread's way to the grey values, which notes the ignored ones that it meets.
struct Reader {
    const Source &source;
    const Ignored &ignored;
    u32 matched = 0;

    __device__ Reader(const Source &source, const Ignored &ignored)
        : source(source), ignored(ignored) {}

    // NaN for a pixel that is left out.
    __device__ double grey(int y, int x) {
        const u8 *pixel = source.pixels + y * source.row_stride + x * source.column_stride;
        auto sample = [&](int index) { return source.sample(pixel, index); };
        double value = source.channel >= 0 ? double(sample(source.channel)) : source.mixed(pixel);
        if (source.white != 0) value = source.white - value;
        if (!source.valid) return value;
        const u32 bits = ignored.matches(value);
        matched |= bits;
        const bool counts =
            fabs(value) < INFINITY && !bits &&
            (source.alpha < 0 || double(sample(source.alpha)) != 0) &&
            (!source.roi || source.roi[y * source.roi_row_stride + x * source.roi_column_stride]);
        return counts ? value : NAN;
    }
};

// Hands each warp of the grid a patch of BAND rows at a time, with `columns` for each lane.
// Patches start `lanes` lanes apart.
template <class Visit>
__device__ inline void for_each_patch(const Source &source, int columns, int lanes, Visit visit) {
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
