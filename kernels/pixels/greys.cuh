// Reads a patch's grey values in the narrowest type that is exact: 16 bits, float or double. It
// gives what `Reader` gives for one pixel, but in steps that the host can make vectors of.
#pragma once
#include "source.cuh"

constexpr int GREY_PITCH = SPAN + 32;  // With room for a mirrored pixel on either side.

template <class Sample> constexpr bool IS_SHORT = IS_NARROW_INTEGER<Sample> && sizeof(Sample) <= 2;

// Whether `with_greys` may choose this type for such samples.
template <class Grey, class Sample> __device__ constexpr bool may_hold() {
    if constexpr (IS_SHORT<Sample>)
        return sizeof(Grey) == 4 || (sizeof(Grey) == 2 && Sample(-1) > 0);
    return sizeof(Grey) == 8 ||
           (sizeof(Grey) == 4 && sizeof(Sample) == 4 && !IS_NARROW_INTEGER<Sample>);
}

__device__ inline bool is_short(const Source &source) {
    return source.with_type([](auto sample) { return IS_SHORT<decltype(sample)>; });
}

// Calls `steps` with room for `Rows` rows of grey values.
template <int Rows, class Steps>
__device__ inline void with_greys(const Source &source, Steps steps) {
    __shared__ union {
        u16 shorts[Rows * GREY_PITCH];
        float floats[Rows * GREY_PITCH];
        double doubles[Rows * GREY_PITCH];
    } room;
    auto may = [&](auto grey) {
        return source.with_type(
            [](auto sample) { return may_hold<decltype(grey), decltype(sample)>(); });
    };
    if (may(u16{}) && !source.valid) return steps(room.shorts);
    if (may(0.0f) && (!may(0.0) || (source.channel >= 0 && source.white == 0)))
        return steps(room.floats);
    steps(room.doubles);
}

// Gives `take(place, value)` one channel or a mix.
template <class Sample, class Grey, bool MayMix, class Take>
__device__ inline void read_samples(const Source &source, int channel, Patch patch, Take take) {
    constexpr i64 SIZE = sizeof(Sample);
    auto each_pixel = [&](i64 step, auto value) {
        by_rows<SPAN>(patch.rows, patch.columns, [&](int y) {
            const u8 *row = source.pixel(patch.top + y, patch.left);
            return [=](int x) {
                take(y * GREY_PITCH + x, value(reinterpret_cast<const Sample *>(row) + step * x));
            };
        });
    };
    auto read = [&](i64 step, i64 next) {
        auto mix = [&](int how) {
            each_pixel(step, [=](const Sample *pixel) {
                return mixed<Grey>(how, pixel[0], pixel[next], pixel[2 * next]);
            });
        };
        if (MayMix && channel < 0 && source.glass.bits)
            return each_pixel(step, [=, score = TissueScore(source.glass)](const Sample *pixel) {
                return score.of<Grey>(pixel[0], pixel[next], pixel[2 * next]);
            });
        if (!MayMix || channel >= 0)
            each_pixel(step, [=](const Sample *pixel) { return Grey(pixel[channel * next]); });
        else if (channel <= HEMATOXYLIN)
            each_pixel(step, [=](const Sample *pixel) {
                return stained<Grey>(channel, pixel[0], pixel[2 * next]);
            });
        else
            channel == LUMA ? mix(LUMA) : channel == BRIGHTEST ? mix(BRIGHTEST) : mix(SATURATION);
    };
    const i64 step = source.column_stride / SIZE, next = source.channel_stride / SIZE;
#ifdef ON_HOST  // Its vectors need to know the usual layouts.
    if (step == 1) return read(1, next);
    if constexpr (may_hold<u16, Sample>()) {
        if (step == 3 && next == 1) return read(3, 1);
        if (step == 4 && next == 1) return read(4, 1);
    }
#endif
    read(step, next);
}

template <class Grey, bool MayMix, class Take>
__device__ inline void read_channel(const Source &source, int channel, Patch patch, Take take) {
    source.with_type([&](auto sample) {
        if constexpr (may_hold<Grey, decltype(sample)>())
            apart([=] {
                read_samples<decltype(sample), Grey, MayMix>(source, channel, patch, take);
            });
    });
}

// Up to SPAN columns, with NaN for each pixel that is left out. Returns the ignored values' bits.
template <class Grey>
__device__ inline u32 read_greys(const Source &source, const Ignored &ignored, Patch patch,
                                 Grey *to) {
    auto change = [&](auto changed) {
        each<SPAN>(patch.rows, patch.columns, [&](int y, int x) {
            to[y * GREY_PITCH + x] = changed(to[y * GREY_PITCH + x], y, x);
        });
    };
    read_channel<Grey, true>(source, source.channel, patch,
                             [=](int at, Grey value) { to[at] = value; });
    if (const Grey white = source.white)
        change([=](Grey value, int, int) { return white - value; });
    u32 matched = 0;
    if constexpr (sizeof(Grey) > 2) {
        if (!source.valid) return 0;
        for (int i = 0; i != IGNORED; ++i) {
            const Grey unwanted = ignored.values[i];
            auto is_it = [=](int y, int x) { return to[y * GREY_PITCH + x] == unwanted; };
            if (unwanted != ignored.values[i] || !any<SPAN>(patch.rows, patch.columns, is_it))
                continue;
            matched |= 1u << i;
            change([=](Grey value, int, int) { return value == unwanted ? Grey(NAN) : value; });
        }
        if (source.kind == 'f')
            change([](Grey value, int, int) { return value - value == 0 ? value : Grey(NAN); });
        if (source.alpha >= 0)
            read_channel<Grey, false>(source, source.alpha, patch, [=](int at, Grey alpha) {
                to[at] = alpha != 0 ? to[at] : Grey(NAN);
            });
        auto confine = [&](i64 step) {
            const u8 *roi = source.roi + patch.top * source.roi_row_stride + patch.left * step;
            change([=, down = source.roi_row_stride](Grey value, int y, int x) {
                return roi[y * down + x * step] ? value : Grey(NAN);
            });
        };
        if (source.roi)
            source.roi_column_stride == 1 ? confine(1) : confine(source.roi_column_stride);
    }
    return matched;
}
