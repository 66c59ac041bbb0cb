// From pixels to their range, and to levels or fine levels, on the host. It first reads part of a
// row in the narrowest type that is exact, with NaN for each pixel that is left out.
#include <limits>

#include "../../kernels/pixels/probe.cuh"

template <class Sample> constexpr bool IS_SHORT = IS_NARROW_INTEGER<Sample> && sizeof(Sample) <= 2;

static bool is_short(const Source &source) { return source.kind != 'f' && source.bytes <= 2; }

// The usual layouts get loops of their own, which vectorise.
template <class Sample, class Grey>
static void read_values(const Source &source, int channel, int y, int left, int length, Grey *to) {
    constexpr i64 SIZE = sizeof(Sample);
    const auto *const from = reinterpret_cast<const Sample *>(
        source.pixels + y * source.row_stride + left * source.column_stride);
    auto read = [&](int step, i64 next) {
        auto mix = [&](int how) {
            each(1, length, [&](int, int x) {
                const Sample *pixel = from + i64(step) * x;
                to[x] = mixed<Grey>(how, pixel[0], pixel[next], pixel[2 * next]);
            });
        };
        if (channel >= 0)
            each(1, length, [&](int, int x) { to[x] = from[i64(step) * x + channel * next]; });
        else
            channel == LUMA ? mix(LUMA) : channel == BRIGHTEST ? mix(BRIGHTEST) : mix(SATURATION);
    };
    if (source.column_stride == SIZE) return read(1, source.channel_stride / SIZE);
    if constexpr (IS_SHORT<Sample> && std::is_unsigned_v<Sample>) {
        if (source.channel_stride == SIZE && source.column_stride == 3 * SIZE) return read(3, 1);
        if (source.channel_stride == SIZE && source.column_stride == 4 * SIZE) return read(4, 1);
    }
    for (int x = 0; x < length; ++x) to[x] = source.value<Sample>(y, left + x, channel);
}

template <class Grey>
__attribute__((noinline)) static void read_channel(const Source &source, int channel, int y,
                                                   int left, int length, Grey *to) {
    source.with_type([&](auto sample) {
        using Sample = decltype(sample);
        if constexpr (sizeof(Grey) == 2   ? IS_SHORT<Sample> && std::is_unsigned_v<Sample>
                      : sizeof(Grey) == 4 ? IS_SHORT<Sample> || std::is_same_v<Sample, float>
                                          : !IS_SHORT<Sample>)
            vectorised([&] { read_values<Sample>(source, channel, y, left, length, to); });
    });
}

// As `Reader::grey`, for up to SPAN pixels and one more on either side. Returns what it matched.
template <class Grey>
static u32 read_greys(const Source &source, const Ignored &ignored, int y, int left, int length,
                      Grey *to) {
    read_channel(source, source.channel, y, left, length, to);
    if (const Grey white = source.white)
        each(1, length, [=](int, int x) { to[x] = white - to[x]; });
    if (std::is_integral_v<Grey> || !source.valid) return 0;
    auto keep = [=](auto counts) {
        each(1, length, [=](int, int x) {
            to[x] = counts(x) ? to[x] : std::numeric_limits<Grey>::quiet_NaN();
        });
    };
    u32 matched = 0;
    for (int i = 0; i < MAX_IGNORED; ++i) {
        const Grey value = ignored.values[i];
        if (value != ignored.values[i]) continue;
        matched |= u32(any(1, length, [=](int, int x) { return to[x] == value; })) << i;
        if (matched >> i) keep([=](int x) { return to[x] != value; });
    }
    if (source.kind == 'f') keep([=](int x) { return to[x] - to[x] == 0; });
    if (Grey alpha[SPAN + 2]; source.alpha >= 0) {
        read_channel(source, source.alpha, y, left, length, alpha);
        keep([&](int x) { return alpha[x] != 0; });
    }
    if (const i64 step = source.roi_column_stride; source.roi) {
        const u8 *roi = source.roi + y * source.roi_row_stride + left * step;
        step == 1 ? keep([=](int x) { return roi[x]; })
                  : keep([=](int x) { return roi[x * step]; });
    }
    return matched;
}

// Calls `steps` with a number of the type that holds this source's grey values.
template <class Steps> static void with_grey(const Source &source, Steps steps) {
    if (is_short(source) && source.kind == 'u' && !source.valid) return steps(u16{});
    const bool is_float = source.kind == 'f' && source.bytes == 4;
    is_short(source) || (is_float && source.channel >= 0 && source.white == 0) ? steps(0.0f)
                                                                               : steps(0.0);
}

// The largest min(pixel, brightest neighbour) is the largest minimum over pairs of neighbours, and
// likewise for the low. Beyond the frame stands another of the pixel's neighbours. NaN fails every
// comparison.
STAGE(find_range, Source, Ignored ignored, Tally *tallies, Range) {
    const Source source = work.tile();
    const int width = source.width, height = source.height;
    with_grey(source, [&](auto zero) {
        using Grey = decltype(zero);
        using Limits = std::numeric_limits<Grey>;
        constexpr Grey MOST = Limits::has_infinity ? Limits::infinity() : Limits::max();
        constexpr Grey LEAST = Limits::has_infinity ? -MOST : 0;
        __shared__ Grey rows[2][SPAN + 64], lows[2][SPAN], highs[2][SPAN];
        const int widest = min(width, SPAN);
        each(2, widest, [&](int i, int x) { lows[i][x] = MOST, highs[i][x] = LEAST; });
        auto visit = [&](Patch patch) {
            const int columns = patch.columns, before = patch.left > 0;
            const int after = patch.left + columns < width;
            for (int y = patch.top - 1; y < patch.top + patch.rows; ++y) {
                Grey *const own = rows[y & 1] + 32, *const above = rows[~y & 1] + 32;
                read_greys(source, ignored, min(abs(y), height - 1), patch.left - before,
                           columns + before + after, own - before);
                if (!after) own[columns] = width > 1 ? own[columns - 2] : own[0];
                if (!before) own[-1] = own[1];
                if (y < patch.top) continue;
                // In a lone row or column, a pixel would otherwise be its own neighbour.
                const Grey *const up = height > 1 ? above : own + 1, *const up_right =
                                                                         height > 1 ? above + 1
                                                                                    : up;
                const Grey *const up_left = height > 1 ? above - 1 : up, *const right =
                                                                             width > 1 ? own + 1
                                                                                       : above;
                each(1, columns, [&](int, int x) {
                    const Grey value = own[x], a = up_left[x], b = up[x], c = up_right[x],
                               d = right[x];
                    const Grey low = min(min(min(min(MOST, a), b), c), d);
                    const Grey high = max(max(max(max(LEAST, a), b), c), d);
                    lows[0][x] = min(lows[0][x], value), highs[0][x] = max(highs[0][x], value);
                    lows[1][x] = min(lows[1][x], max(value, low));
                    highs[1][x] = max(highs[1][x], min(value, high));
                });
            }
        };
        for_each_patch(work, height, width, visit, 4 * ROWS, SPAN);
        Tally &tally = tallies[source.slot];
        raise_key(&tally.lowest, -double(*std::min_element(lows[0], lows[0] + widest)));
        raise_key(&tally.highest, *std::max_element(highs[0], highs[0] + widest));
        if (width == 1 && height == 1) return;
        raise_key(&tally.supported_low, -double(*std::min_element(lows[1], lows[1] + widest)));
        raise_key(&tally.supported_high, *std::max_element(highs[1], highs[1] + widest));
    });
}

// Stores `convert(grey value)` for each pixel, and which pixels count. Returns what it matched.
template <class Level, class Grey, class Convert>
static u32 convert_pixels(const Work<Source> &work, const Ignored &ignored, Grey, Convert convert) {
    const Source source = work.tile();
    u32 matched = 0;
    auto visit = [&](Patch patch) {
        for (int y = patch.top; y < patch.top + patch.rows; ++y) {
            __shared__ Grey greys[SPAN];
            matched |= read_greys(source, ignored, y, patch.left, patch.columns, greys);
            const i64 place = i64(y) * source.pitch + patch.left;
            Level *const to = reinterpret_cast<Level *>(source.levels) + place;
            each(1, patch.columns, [&](int, int x) { to[x] = convert(greys[x]); });
            if (u8 *const valid = source.valid)
                each(1, patch.columns,
                     [&](int, int x) { valid[place + x] = greys[x] == greys[x]; });
        }
    };
    for_each_patch(work, source.height, source.width, visit, ROWS / 2, SPAN);
    return matched;
}

// A pixel that is left out gets level 0, so that it adds nothing to its neighbours' sums.
STAGE(quantise, Source, Ignored ignored, Tally *tallies, Range known) {
    Tally &tally = tallies[work.tile().slot];
    const LevelScale level(settle_range(known, tally));
    const double low = level.range.low, span = level.range.high - low;
    auto is_small_whole = [](double value) { return value == floor(value) && fabs(value) <= FULL; };
    with_grey(work.tile(), [&](auto zero) {
        auto store = [&](auto convert) {
            const u32 matched = convert_pixels<u8>(work, ignored, zero, convert);
            __atomic_fetch_or(&tally.matched, matched, __ATOMIC_RELAXED);
        };
        if (is_short(work.tile()) && is_small_whole(low) && is_small_whole(span) && span > 0)
            // These numbers are so small that floats truncate as integers do.
            return store([low = float(low), span = float(span)](float value) {
                return int(min(max(0.0f, ((value - low) * LEVELS - 1) / span), LEVELS - 1.0f));
            });
        either(level.is_crowded(),
               [&](auto crowded) { store([=](double value) { return level(value, crowded); }); });
    });
}

STAGE(refine, Source, Ignored ignored, Tally *tallies, Range known, Statistics *all_statistics,
      int dark) {
    Tally &tally = tallies[work.tile().slot];
    Statistics &statistics = all_statistics[work.tile().slot];
    const FineScale convert(known, tally, statistics.limit, dark);
    if (work.turn == 0) statistics.low = convert.range.low, statistics.high = convert.range.high;
    with_grey(work.tile(), [&](auto zero) {
        const u32 matched = convert_pixels<u16>(work, ignored, zero, convert);
        __atomic_fetch_or(&tally.matched, matched, __ATOMIC_RELAXED);
    });
}

// For the host's own measuring: the grey values as 16 bits if they are unsigned and short, and else
// as doubles.
STAGE(store_greys, Source, Ignored ignored) {
    with_grey(work.tile(), [&](auto zero) {
        using Stored = std::conditional_t<sizeof zero == 2, u16, double>;
        convert_pixels<Stored>(work, ignored, zero, [](auto value) { return value; });
    });
}
