// From pixels to their range, and to levels or fine levels.
#define STAGE_BOUNDS THREADS, 4  // Or the steps take so many registers that plain images slow down.
#include "greys.cuh"
#include "probe.cuh"
#ifndef ON_HOST
#include "plain.cuh"
#endif

constexpr int RANGE_ROWS = 8, LEVEL_ROWS = ROWS / 4;  // Of a patch, which is SPAN wide.

// The largest min(pixel, brightest neighbour) is the largest minimum over pairs of neighbours, and
// likewise for the low. Beyond the frame stands another of the pixel's neighbours.
template <class Grey>
__device__ inline void find_extremes(const Work<Source> &work, const Ignored &ignored, Grey *greys,
                                     Histogram &histogram) {
    const Source source = work.strip();
    const int width = source.width, height = source.height, widest = min(width, SPAN - 2);
    const Grey MOST = sizeof(Grey) == 2 ? FULL : INFINITY,
               LEAST = sizeof(Grey) == 2 ? 0 : -INFINITY;
    // NaN fails every comparison, so these keep it on the left and pass over it on the right.
    auto lesser = [](Grey one, Grey other) { return other < one ? other : one; };
    auto greater = [](Grey one, Grey other) { return other > one ? other : one; };
    __shared__ Grey lows[2][SPAN], highs[2][SPAN];  // Of each column: all, and supported.
    each<SPAN>(2, widest, [&](int i, int x) { lows[i][x] = MOST, highs[i][x] = LEAST; });
    // In a lone row or column, the one neighbour stands for all four.
    const i64 up = height > 1 ? -GREY_PITCH : 1, right = width > 1 ? 1 : up;
    const i64 aside = height > 1 && width > 1;
    auto visit = [&](Patch patch) {
        const int before = patch.left > 0, after = patch.left + patch.columns < width;
        const int columns = patch.columns;
        Grey *const first = greys + 1 + GREY_PITCH;
        auto read = [&](int top, int rows, Grey *to) {
            const Patch held{top, patch.left - before, rows, columns + before + after};
            read_greys(source, ignored, held, to - before);
        };
        if (height > 1 && patch.top == 0) read(1, 1, first - GREY_PITCH);
        const int above = patch.top > 0;
        read(patch.top - above, patch.rows + above, first - above * GREY_PITCH);
        if (width > 1 && !(before && after))
            each<1>(patch.rows + 1, 1, [&](int y, int) {
                Grey *const row = first + (y - 1) * GREY_PITCH;
                if (!before) row[-1] = row[1];
                if (!after) row[columns] = row[columns - 2];
            });
        each_in_turns<SPAN>(1, columns, patch.rows, [&](int, int x, int y) {
            const Grey *const own = first + y * GREY_PITCH + x, value = *own;
            const Grey a = own[up - aside], b = own[up], c = own[up + aside], d = own[right];
            const Grey low = lesser(lesser(lesser(lesser(MOST, a), b), c), d);
            const Grey high = greater(greater(greater(greater(LEAST, a), b), c), d);
            lows[0][x] = lesser(lows[0][x], value), highs[0][x] = greater(highs[0][x], value);
            lows[1][x] = lesser(lows[1][x], greater(value, low));
            highs[1][x] = greater(highs[1][x], lesser(value, high));
        });
    };
    for_each_patch(work, height, width, visit, RANGE_ROWS, widest);
    for (int i = 0; i <= (width > 1 || height > 1); ++i) {
        Grey low = MOST, high = LEAST;
        each<SPAN>(1, widest, [&](int, int x) {
            low = lesser(low, lows[i][x]), high = greater(high, highs[i][x]);
        });
        raise_key(i ? &histogram.supported_low : &histogram.lowest, -double(low));
        raise_key(i ? &histogram.supported_high : &histogram.highest, high);
    }
}

STAGE(find_range, Source, const __grid_constant__ Ignored ignored, Histogram *histograms, Range) {
    const Source &source = work.strip();
    Histogram &histogram = histograms[source.slot];
#ifndef ON_HOST
    if (is_plain(source)) return find_plain_range(source, ignored.values[0], histogram);
#endif
    with_greys<RANGE_ROWS + 1>(source,
                               [&](auto greys) { find_extremes(work, ignored, greys, histogram); });
}

// `choose(store)` calls `store(convert)` for each patch, which stores `convert(grey value)` for its
// pixels. This also stores which of them count, and returns the ignored values that it met.
template <class Level, class Grey, class Choose>
__device__ inline u32 convert_pixels(const Work<Source> &work, const Ignored &ignored, Grey *greys,
                                     Choose choose) {
    const Source source = work.strip();
    u32 matched = 0;
    auto visit = [&](Patch patch) {
        matched |= read_greys(source, ignored, patch, greys);
        auto store = [&](auto *plane, auto value) {
            each<SPAN>(patch.rows, patch.columns, [&](int y, int x) {
                plane[i64(patch.top + y) * source.pitch + patch.left + x] =
                    value(greys[y * GREY_PITCH + x]);
            });
        };
        choose([&](auto convert) { store(reinterpret_cast<Level *>(source.levels), convert); });
        if (source.valid) store(source.valid, [](Grey grey) { return grey == grey; });
    };
    for_each_patch(work, source.height, source.width, visit, LEVEL_ROWS, SPAN);
    return matched;
}

// A pixel that is left out gets level 0, so that it adds nothing to its neighbours' sums.
STAGE(quantise, Source, const __grid_constant__ Ignored ignored, Histogram *histograms,
      Range known) {
    const Source &source = work.strip();
    Histogram &histogram = histograms[source.slot];
    const LevelScale level(settle_range(known, histogram));
#ifndef ON_HOST
    if (is_plain(source)) return quantise_plain(source, ignored.values[0], histogram, level.range);
#endif
    const double low = level.range.low, span = level.range.high - low;
    auto is_small_whole = [](double value) { return value == floor(value) && fabs(value) <= FULL; };
    const bool is_whole =
        is_short(source) && is_small_whole(low) && is_small_whole(span) && span > 0;
    const bool is_crowded = level.is_crowded();
    with_greys<LEVEL_ROWS>(source, [&](auto greys) {
        auto choose = [&](auto store) {
            if (sizeof *greys == 2 && low == -1 && span == LEVELS)
                return store([](auto value) { return min(int(value), LEVELS - 1); });
            if (sizeof *greys == 2 && is_whole && low >= 0 && LEVELS % int(span) == 0)
                return store([low = u16(low), span = u16(span),
                              step = u16(LEVELS / int(span))](auto value) {
                    const u16 above = u16(value) > low ? u16(u16(value) - low) : u16(0);
                    return u16(u16((above < span ? above : span) * step) - (above > 0));
                });
            if (sizeof *greys < 8 && is_whole)  // So small that floats truncate as integers do.
                return store([low = float(low), span = float(span)](float value) {
                    return int(min(max(0.0f, ((value - low) * LEVELS - 1) / span), LEVELS - 1.0f));
                });
            either(is_crowded, [&](auto crowded) {
                store([=](double value) { return level(value, crowded); });
            });
        };
        set_bits(&histogram.matched, convert_pixels<u8>(work, ignored, greys, choose));
    });
}

STAGE(quantise_at_cuts, Source, const __grid_constant__ Ignored ignored, Histogram *histograms,
      Range known, const Cuts *given) {
    const Cuts &cuts = *given;  // Too large for a parameter, beside the batch.
    Histogram &histogram = histograms[work.strip().slot];
    const LevelScale level(settle_range(known, histogram));
    const int count = cuts.moving(level.range);
    __shared__ int tops[2 * (MAX_CLASSES - 1)];
    each(1, count, [&](int, int i) { tops[i] = cuts.level(level.range, cuts.values[i]); });
    auto parted = [](int level, bool is_above, int top) {
        return is_above ? max(level, top + 1) : min(level, top);
    };
    with_greys<LEVEL_ROWS>(work.strip(), [&](auto greys) {
        auto choose = [&](auto store) {
            if (count == 1 && !level.is_crowded())
                return store([=, cut = cuts.values[0], top = tops[0]](double value) {
                    return value == value ? parted(level(value, Known<false>{}), value > cut, top)
                                          : 0;
                });
            store([&](double value) {
                int own = level(value, Known<true>{});
                for (int i = 0; i < count; ++i) own = parted(own, value > cuts.values[i], tops[i]);
                return value == value ? own : 0;
            });
        };
        set_bits(&histogram.matched, convert_pixels<u8>(work, ignored, greys, choose));
    });
}

STAGE(refine, Source, const __grid_constant__ Ignored ignored, Histogram *histograms, Range known,
      Statistics *all_statistics, int dark) {
    const Source &source = work.strip();
    Histogram &histogram = histograms[source.slot];
    Statistics &statistics = all_statistics[source.slot];
    const FineScale convert(known, histogram, dark);
    if (work.is_first()) statistics.low = convert.range.low, statistics.high = convert.range.high;
#ifndef ON_HOST
    if (is_plain(source)) return convert_plain<u16>(source, ignored.values[0], histogram, convert);
#endif
    with_greys<LEVEL_ROWS>(source, [&](auto greys) {
        auto choose = [&](auto store) {
            if (sizeof *greys == 2 && convert.range.low == 0 && convert.range.high == LEVELS - 1)
                return store([turn = u16(convert.turn)](u16 value) {
                    return u16((value < LEVELS - 1 ? value : u16(LEVELS - 1)) * 257) ^ turn;
                });
            store(convert);
        };
        set_bits(&histogram.matched, convert_pixels<u16>(work, ignored, greys, choose));
    });
}

#ifdef ON_HOST
// For the host's measuring: 16 bits where the samples are unsigned and short, and else doubles.
STAGE(store_greys, Source, Ignored ignored) {
    with_greys<LEVEL_ROWS>(work.strip(), [&](auto greys) {
        using Stored = std::conditional_t<sizeof *greys == 2, u16, double>;
        convert_pixels<Stored>(work, ignored, greys,
                               [](auto store) { store([](auto value) { return value; }); });
    });
}
#endif
