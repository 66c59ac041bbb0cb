// From pixels to their range, and to levels or fine levels, on the host. It first reads part of a
// row as floats, or as doubles where those are not exact, with NaN for each pixel that is left out.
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
        if constexpr (sizeof(Grey) == 8 ? !IS_SHORT<Sample>
                                        : IS_SHORT<Sample> || std::is_same_v<Sample, float>)
            vectorised([&] { read_values<Sample>(source, channel, y, left, length, to); });
    });
}

// As `Reader::grey`, for up to SPAN pixels and one more on either side. Returns what it matched.
template <class Grey>
static u32 read_greys(const Source &source, const Ignored &ignored, int y, int left, int length,
                      Grey *to) {
    read_channel(source, source.channel, y, left, length, to);
    if (const Grey white = source.white) each(1, length, [=](int, int x) { to[x] = white - to[x]; });
    if (!source.valid) return 0;
    auto keep = [=](auto counts) {
        each(1, length, [=](int, int x) { to[x] = counts(x) ? to[x] : Grey(NAN); });
    };
    u32 matched = 0;
    for (int i = 0; i < MAX_IGNORED; ++i) {
        const Grey value = ignored.values[i];
        if (value != ignored.values[i]) continue;
        matched |= u32(any(1, length, [=](int, int x) { return to[x] == value; })) << i;
        if (matched >> i) keep([=](int x) { return to[x] != value; });
    }
    if (source.kind == 'f') keep([=](int x) { return std::abs(to[x]) < Grey(INFINITY); });
    if (Grey alpha[SPAN + 2]; source.alpha >= 0) {
        read_channel(source, source.alpha, y, left, length, alpha);
        keep([&](int x) { return alpha[x] != 0; });
    }
    if (const i64 step = source.roi_column_stride; source.roi) {
        const u8 *roi = source.roi + y * source.roi_row_stride + left * step;
        step == 1 ? keep([=](int x) { return roi[x]; }) : keep([=](int x) { return roi[x * step]; });
    }
    return matched;
}

// Calls `steps` with a float or a double, whichever holds this source's grey values.
template <class Steps> static void with_grey(const Source &source, Steps steps) {
    const bool is_float = source.kind == 'f' && source.bytes == 4;
    is_short(source) || (is_float && source.channel >= 0 && source.white == 0) ? steps(0.0f)
                                                                               : steps(0.0);
}

// The two lows are negated, so that all four are maxima. The largest min(pixel, brightest
// neighbour) is the largest minimum over pairs of neighbours. NaN fails every comparison.
STAGE(find_range, Source, Ignored ignored, Tally *tallies, Range) {
    const Source source = work.tile();
    with_grey(source, [&](auto zero) {
        using Grey = decltype(zero);
        constexpr Grey LEAST = -INFINITY;
        __shared__ Grey rows[2][SPAN + 32], most[4][SPAN];
        const int widest = min(source.width, SPAN);
        each(4, widest, [&](int i, int x) { most[i][x] = LEAST; });
        auto greater = [](Grey best, Grey other) { return other > best ? other : best; };
        auto visit = [&](Patch patch) {
            const int before = patch.left > 0, after = patch.left + patch.columns < source.width;
            std::fill_n(rows[0], patch.columns + 17, NAN), std::fill_n(rows[1], patch.columns + 17, NAN);
            for (int y = max(patch.top - 1, 0); y < patch.top + patch.rows; ++y) {
                Grey *const own = rows[y % 2] + 16, *const above = rows[1 - y % 2] + 16;
                read_greys(source, ignored, y, patch.left - before, patch.columns + before + after,
                           own - before);
                each(1, patch.columns, [&](int, int x) {
                    Grey high = LEAST, low = -LEAST;
                    UNROLLED
                    for (const Grey other : {above[x - 1], above[x], above[x + 1], own[x + 1]})
                        high = greater(high, other), low = other < low ? other : low;
                    most[0][x] = greater(most[0][x], -own[x]);
                    most[1][x] = greater(most[1][x], own[x]);
                    most[2][x] = greater(most[2][x], -(low > own[x] ? low : own[x]));
                    most[3][x] = greater(most[3][x], high < own[x] ? high : own[x]);
                });
            }
        };
        for_each_patch(work, source.height, source.width, visit, 2 * ROWS, SPAN);
        Tally &tally = tallies[source.slot];
        u64 *keys[] = {&tally.lowest, &tally.highest, &tally.supported_low, &tally.supported_high};
        for (int i = 0; i < 4; ++i) raise_key(keys[i], *std::max_element(most[i], most[i] + widest));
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
                each(1, patch.columns, [&](int, int x) { valid[place + x] = greys[x] == greys[x]; });
        }
    };
    for_each_patch(work, source.height, source.width, visit, ROWS / 2, SPAN);
    return matched;
}

// A pixel that is left out gets level 0, so that it adds nothing to its neighbours' sums.
STAGE(quantise, Source, Ignored ignored, Tally *tallies, Range known) {
    Tally &tally = tallies[work.tile().slot];
    const Range range = settle_range(known, tally);
    const double span = range.high - range.low, levels_per_unit = LEVELS / span;
    auto store = [&](auto zero, auto level) {
        const u32 matched = convert_pixels<u8>(work, ignored, zero, level);
        __atomic_fetch_or(&tally.matched, matched, __ATOMIC_RELAXED);
    };
    auto is_small_whole = [](double value) { return value == floor(value) && fabs(value) <= FULL; };
    if (is_short(work.tile()) && is_small_whole(range.low) && is_small_whole(span) && span > 0)
        // These numbers are so small that floats truncate as integers do.
        return store(0.0f, [low = float(range.low), whole = float(span)](float value) {
            const float level = ((value - low) * LEVELS - 1) / whole;
            return int(min(max(0.0f, level), LEVELS - 1.0f));
        });
    // Unless rounding has crowded the edges, a guess is off by one level at most.
    const bool is_crowded =
        !(span > 1e-9 * max(fabs(range.low), fabs(range.high)) && std::isnormal(levels_per_unit));
    with_grey(work.tile(), [&](auto zero) {
        either(is_crowded, [&](auto crowded) {
            store(zero, [=](double value) {
                int level = clamped((value - range.low) * levels_per_unit, LEVELS - 1);
                if (crowded) return range.level(value, level);
                level -= (level > 0) & !(range.edge(level - 1) < value);
                return level + ((level < LEVELS - 1) & (range.edge(level) < value));
            });
        });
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
    auto same = [](auto value) { return value; };
    if (is_short(work.tile()) && work.tile().kind == 'u')
        return void(convert_pixels<u16>(work, ignored, 0.0f, [](float value) { return int(value); }));
    with_grey(work.tile(), [&](auto zero) { convert_pixels<double>(work, ignored, zero, same); });
}
