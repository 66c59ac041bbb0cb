// From pixels to grey values, their extremes, and levels.
#include <limits>

#include "../binding.h"
#include "../spreading.h"

#include "../../kernels/pixels/formulas.cuh"

enum Mix { LUMA, SATURATION };

template <Mix mix, int Samples, class T>
static void mix_span(const T *__restrict from, T *__restrict to, int length) {
    for (int x = 0; x < length; ++x) {
        const T red = from[Samples * x], green = from[Samples * x + 1];
        const T blue = from[Samples * x + 2];
        to[x] = mix == LUMA ? T(luma<u32>(red, green, blue))
                            : T(max(max(red, green), blue) - min(min(red, green), blue));
    }
}

template <Mix mix, class T> static void mix_colours(View<const T> pixels, View<T> grey) {
    require(pixels.fits(grey) && (pixels.samples == 3 || pixels.samples == 4));
    for_each_span(grey.height, grey.width, [&](i64 y, i64 left, int length) {
        const T *from = pixels[y] + left * pixels.samples;
        if (pixels.samples == 3) return mix_span<mix, 3>(from, grey[y] + left, length);
        mix_span<mix, 4>(from, grey[y] + left, length);
    });
}

// Floats become integers in the same order, whose minima and maxima vectorise. It undoes itself.
template <class Key, class T> static Key in_order(T value) {
    if constexpr (std::is_same_v<Key, T>) return value;
    std::conditional_t<std::is_integral_v<Key>, Key, T> bits;
    std::memcpy(&bits, &value, sizeof bits);
    if constexpr (std::is_integral_v<decltype(bits)>)
        bits ^= bits < 0 ? std::numeric_limits<decltype(bits)>::max() : 0;
    Key key;
    std::memcpy(&key, &bits, sizeof key);
    return key;
}

// The lowest and the highest value that both pixels of some pair reach.
template <class T> struct Reached {
    using Key =
        std::conditional_t<std::is_integral_v<T>, T, std::conditional_t<sizeof(T) == 4, int, i64>>;
    static constexpr Key LEAST = std::numeric_limits<Key>::min();
    static constexpr Key MOST = std::numeric_limits<Key>::max();
    Key low = MOST, high = LEAST;
    u8 any = 0;

    // Pairs each pixel of part of a row with the one `down` and `across` from it.
    void add(View<const T> grey, View<const u8> valid, i64 y, Panel panel, int down, int across) {
        const i64 first = max(panel.left, i64(-across));
        const i64 length = min(panel.left + panel.width, grey.width - max(across, 0)) - first;
        if (y + down >= grey.height || length <= 0) return;
        if (!valid)
            return add_pairs(grey[y] + first, grey[y + down] + first + across, length,
                             [](i64) { return u8(1); });
        const u8 *one = valid[y] + first, *other = valid[y + down] + first + across;
        add_pairs(grey[y] + first, grey[y + down] + first + across, length,
                  [=](i64 x) { return u8(one[x] & other[x]); });
    }

    template <class Counts>
    void add_pairs(const T *one, const T *other, i64 length, Counts counts) {
        Key lowest = low, highest = high;
        u8 found = 0;
        for (i64 x = 0; x < length; ++x) {
            const Key a = in_order<Key>(one[x]), b = in_order<Key>(other[x]);
            const Key keep = -Key(counts(x));
            lowest = min(lowest, Key((max(a, b) & keep) | (MOST & ~keep)));
            highest = max(highest, Key((min(a, b) & keep) | (LEAST & ~keep)));
            found |= counts(x);
        }
        low = lowest, high = highest, any |= found;
    }

    void widen(double &lowest, double &highest) const {
        if (!any) return;
        lowest = min(lowest, double(in_order<T>(low)));
        highest = max(highest, double(in_order<T>(high)));
    }
};

template <class T>
static void widen_extremes(View<const T> grey, View<const u8> valid, View<double> extremes) {
    require((!valid || valid.fits(grey)) && extremes.height == 4);
    constexpr int NEIGHBOURS[][2] = {{0, 0}, {0, 1}, {1, -1}, {1, 0}, {1, 1}};
    Panels panels(0, grey.height, grey.width);
    std::mutex merging;
    on_free_cores(panels.pixels(), [&] {
        Reached<T> alone, supported;
        for (Panel panel; panels.take(panel);)
            for (i64 y = panel.top; y < panel.bottom; ++y)
#pragma GCC unroll 1
                for (const auto &[down, across] : NEIGHBOURS)
                    (down | across ? supported : alone).add(grey, valid, y, panel, down, across);
        const std::lock_guard<std::mutex> lock(merging);
        alone.widen(extremes.item(0), extremes.item(1));
        supported.widen(extremes.item(2), extremes.item(3));
    });
}

template <class Code, class Value>
static void look_up(View<const Value> table, View<const Code> codes, View<Value> values) {
    require(codes.fits(values) && table.height == 1 << 8 * sizeof(Code));
    require(table.stride == sizeof(Value));
    // The usual table for bytes is a straight line, and multiplying vectorises, unlike looking up.
    const Value first = table.item(0), step = table.item(1) - first;
    bool is_straight = sizeof(Code) == 1;
    for (int code = 0; is_straight && code < table.height; ++code)
        is_straight = table.item(code) == Value(first + step * code);
    for_each_span(codes.height, codes.width, [&](i64 y, i64 left, int length) {
        const Value *__restrict entries = table[0];
        const Code *__restrict from = codes[y] + left;
        Value *__restrict to = values[y] + left;
        if (is_straight) {
            const Value low = first, slope = step;
            for (int x = 0; x < length; ++x) to[x] = Value(low + u32(slope) * from[x]);
            return;
        }
#pragma GCC unroll 8
        for (int x = 0; x < length; ++x) to[x] = entries[from[x]];
    });
}

// The edges are nearly even, so a step or two from a guess finds the level.
template <class T>
static void count_edges_below(View<const double> edges, View<const T> grey, View<u8> levels) {
    require(grey.fits(levels) && edges.height == LEVELS - 1 && edges.stride == sizeof(double));
    const double *edge = edges[0], per_unit = (LEVELS - 2) / (edge[LEVELS - 2] - edge[0]);
    for_each_span(grey.height, grey.width, [&](i64 y, i64 left, int length) {
        for (i64 x = left; x < left + length; ++x) {
            const double value = grey[y][x];
            int level = clamped((value - edge[0]) * per_unit + 1, LEVELS - 1);
            while (level > 0 && edge[level - 1] >= value) --level;
            while (level < LEVELS - 1 && edge[level] < value) ++level;
            levels[y][x] = u8(level);
        }
    });
}

EXPORT(mix_colours, mix_colours<LUMA, u8>, mix_colours<LUMA, u16>);
EXPORT(find_saturation, mix_colours<SATURATION, u8>, mix_colours<SATURATION, u16>);
EXPORT(widen_extremes, widen_extremes<u16>, widen_extremes<short>, widen_extremes<float>,
       widen_extremes<u8>, widen_extremes<int>, widen_extremes<double>);
EXPORT(look_up, look_up<u16, u8>, look_up<u8, u8>, look_up<u16, u16>, look_up<u8, u16>);
EXPORT(count_edges_below, count_edges_below<float>, count_edges_below<double>,
       count_edges_below<int>);
