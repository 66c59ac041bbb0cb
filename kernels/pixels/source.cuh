// A strip of pixels of any type and strides, and the grey value of each.
//
// The card compiles this for each -DSAMPLE=type, and for -DIGNORED=0, 1 or 16 values, so that they
// cost nothing where there are none. The host looks at `Source::kind`.
#pragma once
#include "../prepare/strip.cuh"
#include "formulas.cuh"
#include "histogram.cuh"
#include "tissue.cuh"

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

constexpr int MAX_IGNORED = 16;
#ifdef ON_HOST
constexpr int IGNORED = MAX_IGNORED;
#endif

template <class T> constexpr bool IS_NARROW_INTEGER = sizeof(T) <= 4;
template <> constexpr bool IS_NARROW_INTEGER<f16> = false;
template <> constexpr bool IS_NARROW_INTEGER<f32> = false;

// In 4096ths of an octave, for light of 16 bits. A thirtieth of white is added, since black would
// have no bound. A parabola bends each octave's straight line to within 0.01 of the logarithm.
__device__ inline int optical_density(int light) {
    constexpr int ADDED = 2056, OF_WHITE = 65706;
    const int octave = top_bit(light + ADDED), part = ((light + ADDED) << 12 >> octave) - 4096;
    return max(OF_WHITE - (octave << 12) - part - ((part * (4096 - part) >> 12) * 1420 >> 12), 0);
}

// Solves two densities for haematoxylin and DAB, by the colours that Ruifrok and Johnston (2001)
// give. Eosin takes green alone, so it adds to neither. FULL stands for a decimal density of 2.
__device__ inline int stain_amount(bool is_dab, int red, int blue) {
    const int amount = (is_dab ? -417 : 1121) * red + (is_dab ? 934 : -388) * blue;
    return min(max(amount, 0) >> 8, FULL);
}

enum Mix { LUMA = -1, BRIGHTEST = -2, SATURATION = -3, HEMATOXYLIN = -4, DAB = -5 };

// Only unsigned samples of 8 or 16 bits have a known white; the host refuses all others.
template <class Grey, class Sample>
__device__ inline Grey stained(int mix, Sample red, Sample blue) {
    if constexpr (IS_NARROW_INTEGER<Sample> && sizeof(Sample) <= 2) {
        constexpr int UP = sizeof(Sample) == 1 ? 257 : 1;
        auto density = [](Sample value) { return optical_density(value * UP & FULL); };
        return stain_amount(mix == DAB, density(red), density(blue)) >> (UP > 1 ? 8 : 0);
    } else {
        return 0;
    }
}

template <class Grey, class Sample>
__device__ inline Grey mixed(int mix, Sample red, Sample green, Sample blue) {
    if (mix <= HEMATOXYLIN) return stained<Grey>(mix, red, blue);
    if (mix == LUMA) {
        if constexpr (!IS_NARROW_INTEGER<Sample>)
            return 0.299 * double(red) + 0.587 * double(green) + 0.114 * double(blue);
        else if constexpr (sizeof(Sample) <= 2 && Sample(-1) > 0)
            return int(luma<u32>(red, green, blue));
        else
            return luma<i64>(red, green, blue);
    }
    auto brighter = [](Grey one, Grey other) {
        return (one > other) | (one != one) ? one : other;  // NaN wins.
    };
    const Grey most = brighter(brighter(red, green), blue);
    if (mix == BRIGHTEST) return most;
    auto darker = [](Grey one, Grey other) { return one < other ? one : other; };
    return most - darker(darker(red, green), blue);
}

struct Source {
    const u8 *pixels, *roi;
    u8 *levels;  // Or fine levels. Like `valid`, it has `pitch` pixels to a row.
    u8 *valid;   // Null if nothing can be left out.
    i64 row_stride, column_stride, channel_stride, roi_row_stride;
    int roi_column_stride;
    int channel;   // Or how to mix the first three.
    double white;  // Values are taken from this, unless it is 0.
    int width, height, pitch, top, rows, slot;
    short alpha;  // -1: none.
    char kind;    // With `bytes`, the samples' type as NumPy names it.
    u8 bytes;
    Glass glass;  // With one, the mix is a `TissueScore`.

    // Returns `use(a sample of the right type)`.
    template <class Use> __device__ auto with_type(Use use) const {
#ifdef ON_HOST
        if (bytes == 1) return kind == 'u' ? use(u8{}) : use(i8{});
        if (bytes == 2) return kind == 'u' ? use(u16{}) : kind == 'i' ? use(i16{}) : use(f16{});
        if (bytes == 4) return kind == 'f' ? use(f32{}) : kind == 'i' ? use(i32{}) : use(u32{});
        return kind == 'f' ? use(f64{}) : kind == 'i' ? use(i64{}) : use(u64{});
#else
        return use(SAMPLE{});
#endif
    }

    __device__ const u8 *pixel(int y, int x) const {
        return pixels + y * row_stride + x * column_stride;
    }

    template <class Sample> __device__ Sample sample(const u8 *pixel, int index) const {
        return *reinterpret_cast<const Sample *>(pixel + index * channel_stride);
    }

    // Of one channel, or of a mix.
    template <class Sample> __device__ double value(const u8 *pixel, int channel) const {
        auto at = [&](int index) { return sample<Sample>(pixel, index); };
        if (channel < 0 && glass.bits) return TissueScore(glass).of<double>(at(0), at(1), at(2));
        return channel >= 0 ? double(at(channel)) : mixed<double>(channel, at(0), at(1), at(2));
    }
};

struct Ignored {
    double values[MAX_IGNORED];  // NaN, which matches nothing, fills the spare room.

    // A bit for each value that this one equals.
    __device__ u32 matches(double value) const {
        u32 bits = 0;
        UNROLLED
        for (int i = 0; i != IGNORED; ++i) bits |= u32(value == values[i]) << i;
        return bits;
    }
};

// One thread's way to the grey values, which notes the ignored ones that it meets.
struct Reader {
    const Source &source;
    const Ignored &ignored;
    u32 matched = 0;

    __device__ Reader(const Source &source, const Ignored &ignored)
        : source(source), ignored(ignored) {}

    // NaN for a pixel that is left out.
    __device__ double grey(int y, int x) {
        return source.with_type([&](auto sample) { return grey<decltype(sample)>(y, x); });
    }

    template <class Sample> __device__ double grey(int y, int x) {
        const u8 *pixel = source.pixel(y, x);
        double value = source.value<Sample>(pixel, source.channel);
        if (source.white != 0) value = source.white - value;
        if (!source.valid) return value;
        const u32 bits = ignored.matches(value);
        matched |= bits;
        const bool counts =
            fabs(value) < INFINITY && !bits &&
            (source.alpha < 0 || double(source.sample<Sample>(pixel, source.alpha)) != 0) &&
            (!source.roi ||
             source.roi[y * source.roi_row_stride + i64(x) * source.roi_column_stride]);
        return counts ? value : NAN;
    }
};

// All threads call this, outside any step.
__device__ inline void raise_key(u64 *key, double value) {
    raise_to(key, value > -INFINITY ? ordered(value) : 0);
}

// From grey values to levels. Unless rounding has crowded the edges, a guess is off by one at most.
struct LevelScale {
    Range range;
    double levels_per_unit;

    __device__ explicit LevelScale(Range range)
        : range(range), levels_per_unit(LEVELS / (range.high - range.low)) {}

    __device__ bool is_crowded() const {
        const double span = range.high - range.low;
        return !(span > 1e-9 * fmax(fabs(range.low), fabs(range.high)) && span < 1e300 &&
                 span > 1e-300);
    }

    template <class IsCrowded> __device__ int operator()(double value, IsCrowded) const {
        const int guess = clamped((value - range.low) * levels_per_unit, LEVELS - 1);
        if (IsCrowded{}) return range.level(value, guess);
        const int above = (range.edge(guess - 1) < value) + (range.edge(guess) < value);
        return min(max(guess - 1 + above, 0), LEVELS - 1);
    }
};

// From grey values to fine levels. Division by the paper needs black to be at 0.
struct FineScale {
    Range range;
    double scale;
    int turn;

    __device__ FineScale(Range known, const Histogram &histogram, bool dark)
        : range(settle_range(known, histogram)), turn(dark ? FULL : 0) {
        const bool is_own = known.low == -1 && known.high == 255;
        if (is_own || (dark && !(known.low < known.high) && range.low > 0)) range.low = 0;
        scale = range.high > range.low ? FULL / (range.high - range.low) : 0.0;
    }

    __device__ int operator()(double value) const {
        return clamped((value - range.low) * scale + 0.5, FULL) ^ turn;
    }
};
