// The relief that splitting climbs. Lines run along the middle axis of three.
#include <unordered_map>

#include "../spreading.h"
#include "block.h"

// Has `change(line, length, scratch)` rework each line in place. Lines that lie side by side are
// copied out together, so that each cache line is read once.
template <class Change> static void for_each_line(View<u32> values, Change change) {
    constexpr i64 TOGETHER = 16;
    const i64 length = values.width, stride = values.samples;
    const i64 across = (stride + TOGETHER - 1) / TOGETHER, pitch = length + TOGETHER;
    Turns turns{values.height * across};
    on_free_cores(values.height * length * stride, [&] {
        std::vector<u32> lines(min(stride, TOGETHER) * pitch);
        std::vector<i64> scratch(3 * length);
        for (i64 turn; turns.take(turn);) {
            const i64 left = turn % across * TOGETHER, count = min(stride - left, TOGETHER);
            u32 *const first = values[turn / across] + left;
            if (stride == 1) {
                change(first, length, scratch.data());
                continue;
            }
            for (i64 at = 0; at < length; ++at)
                for (i64 i = 0; i < count; ++i) lines[i * pitch + at] = first[at * stride + i];
            for (i64 i = 0; i < count; ++i) change(&lines[i * pitch], length, scratch.data());
            for (i64 at = 0; at < length; ++at)
                for (i64 i = 0; i < count; ++i) first[at * stride + i] = lines[i * pitch + at];
        }
    });
}

// The lower envelope of one parabola for each place (Meijster, Roerdink and Hesselink, 2000).
static void spread_along(u32 *line, i64 length, i64 weight, i64 *scratch) {
    constexpr i64 FAR = i64(FARTHEST) * FARTHEST;
    i64 *const places = scratch, *const squares = places + length, *const starts = squares + length;
    const i64 reach = FARTHEST / weight + 1, step = weight * weight;
    auto square_at = [&](i64 x, i64 kept) {
        const i64 way = min(abs(x - places[kept]), 4 * reach);
        return squares[kept] + way * way * step;
    };
    // How far past a parabola's place the next is the lower. Far apart, the middle does as well.
    auto lead = [=](i64 gap, i64 rise) {
        if (gap > 2 * reach) return gap / 2 + 1;
        const i64 sum = rise + gap * gap * step;
        return sum / (2 * gap * step) + (sum >= 0);
    };
    i64 last = -1;
    for (i64 x = 0; x < length; ++x) {
        if (line[x] == FAR) continue;
        i64 start = 0;
        for (; last >= 0; --last) {
            start = places[last] + lead(x - places[last], line[x] - squares[last]);
            if (start > starts[last]) break;
        }
        ++last, places[last] = x, squares[last] = line[x], starts[last] = last ? start : 0;
    }
    for (i64 x = length - 1; x >= 0 && last >= 0; --x) {
        while (starts[last] > x) --last;
        line[x] = u32(min(square_at(x, last), FAR));
    }
}

static void spread_distances(View<u32> squares, int weight) {
    require(weight > 0 && weight <= int(FARTHEST));
    for_each_line(squares, [=](u32 *line, i64 length, i64 *scratch) {
        // Nothing beyond a background pixel is nearer than that, so each run is done alone.
        for (i64 x = 0; x < length; ++x) {
            if (!line[x]) continue;
            const i64 first = max(x - 1, i64(0));
            while (x < length && line[x]) ++x;
            spread_along(line + first, min(x + 1, length) - first, weight, scratch);
        }
    });
}

static void take_roots(View<u32> squares) {
    for_each_span(squares.height, squares.width, [=](i64 y, i64 left, int length) {
        u32 *const row = squares[y] + left;
        for (int x = 0; x < length; ++x)
            if (row[x]) row[x] = relief_of(row[x]);
    });
}

static void blur_relief(View<u32> relief, int half) {
    require(half >= 0);
    for_each_line(relief, [=](u32 *line, i64 length, i64 *sums) {
        auto at = [=](i64 x) { return i64(line[min(max(x, i64(0)), length - 1)]); };
        i64 sum = 0;
        for (i64 x = -half - 1; x < half; ++x) sum += at(x);
        for (i64 x = 0; x < length; ++x) sums[x] = sum += at(x + half) - at(x - half - 1);
        const double share = 1.0 / (2 * half + 1);  // With the half added, this rounds as `/` does.
        for (i64 x = 0; x < length; ++x) line[x] = int((double(sums[x]) + 0.5) * share);
    });
}

static i64 find_saddles(View<int> basins, View<const u32> relief, View<u64> table) {
    const Block block = block_of(basins, relief);
    require(table.width == 2);
    std::unordered_map<u64, u32> saddles;
    for_each_labelled_run(block, [&](int z, int y, int left, int right, int) {
        u64 last = 0;
        u32 *highest = nullptr;
        for (int x = left; x < right; ++x)
            for_each_pass(block, relief[0], z, y, x, [&](u64 pair, u32 height) {
                if (pair != last) highest = &saddles[last = pair];
                *highest = max(*highest, height);
            });
    });
    i64 count = 0;
    for (const auto &[pair, height] : saddles)
        if (count++ < table.height) table[count - 1][0] = pair, table[count - 1][1] = height;
    return count;
}

EXPORT(spread_distances, spread_distances);
EXPORT(take_roots, take_roots);
EXPORT(blur_relief, blur_relief);
EXPORT(find_saddles, find_saddles);
