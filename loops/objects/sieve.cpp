// Which pixels are objects, and how steep their outlines are.
#include "../spreading.h"
#include "runs.h"

static void mark_objects(View<const u8> classes, int background, View<u8> is_object) {
    require(is_object.fits(classes));
    for_each_span(classes.height, classes.width, [=](i64 y, i64 left, int length) {
        const u8 *own = classes[y] + left, bare = u8(background);
        u8 *__restrict to = is_object[y] + left;
        for (int x = 0; x < length; ++x) to[x] = (own[x] != bare) & (own[x] != LEFT_OUT);
    });
}

// The slopes of a plane's outlines, found for part of a row at a time.
class Slopes {
  public:
    i64 total = 0, squares = 0;

    Slopes(View<const u8> classes, View<const u16> depth, int background)
        : classes(classes), depth(depth), background(u8(background)) {}

    // Call it for each run in turn. It gives -1 for one that has no outline.
    int steepest(i64 y, i64 start, i64 end) {
        int most = 0;
        for (i64 x = start; x < end;) {
            if (y != row || x >= right) find(y, x);
            // Runs are short, and a block of fixed length spares each a mispredicted branch.
            const int *from = plus_one + (x - left), count = min(min(end, right) - x, i64(BLOCK));
#pragma GCC unroll 1
            for (int i = 0; i < BLOCK; ++i) most = max(most, from[i] & (i - count) >> 31);
            x += count;
        }
        return most - 1;
    }

  private:
    static constexpr int SPAN = 512, BLOCK = 16;

    // Beyond the frame the nearest pixel stands in, which changes neither test nor range.
    void find(i64 y, i64 x) {
        row = y, left = x, right = min(x + SPAN, classes.width);
        const int length = right - left;
        const i64 first = max(left - 1, i64(0)), end = min(right + 1, classes.width);
        take_columns(first, first - left + 1, end - first);
        if (left == 0) take_columns(0, 0, 1);
        if (right == classes.width) take_columns(right - 1, length + 1, 1);
        i64 sum = 0, sum_of_squares = 0;
        for (int i = 0; i < length; ++i) {
            const u16 low = min(min(lows[i], lows[i + 1]), lows[i + 2]);
            const u16 high = max(max(highs[i], highs[i + 1]), highs[i + 2]);
            const u16 is_outline = ((kinds[i] | kinds[i + 2]) & BARE) | (kinds[i + 1] & BY_BARE);
            const u16 counts = (is_outline != 0) & (kinds[i + 1] >= OBJECT);
            const u32 slope = u16((high - low) & -counts);
            plus_one[i] = slope + counts, sum += slope, sum_of_squares += slope * slope;
        }
        total += sum, squares += sum_of_squares;
    }

    void take_columns(i64 x, int place, int length) {
        const u8 *up = classes.clamped(row - 1) + x, *down = classes.clamped(row + 1) + x;
        const u16 *above = depth.clamped(row - 1) + x, *below = depth.clamped(row + 1) + x;
        const u8 *own = classes[row] + x, bare = background;
        const u16 *middle = depth[row] + x;
        auto gap = [](u8 kind) { return u16(-(kind == LEFT_OUT)); };
#pragma GCC ivdep
        for (int i = 0; i < length; ++i) {
            const u16 a = above[i], b = middle[i], c = below[i];
            const u16 no_a = gap(up[i]), no_b = gap(own[i]), no_c = gap(down[i]);
            lows[place + i] = min(min(u16(a | no_a), u16(b | no_b)), u16(c | no_c));
            highs[place + i] = max(max(u16(a & ~no_a), u16(b & ~no_b)), u16(c & ~no_c));
            kinds[place + i] = (own[i] == bare ? BARE : OBJECT & ~no_b) |
                               ((up[i] == bare) | (down[i] == bare) ? BY_BARE : 0);
        }
    }

    enum Kind : u16 { BARE = 1, BY_BARE = 2, OBJECT = 4 };

    View<const u8> classes;
    View<const u16> depth;
    u8 background;
    i64 row = -1, left = 0, right = 0;
    u16 lows[SPAN + 2], highs[SPAN + 2], kinds[SPAN + 2];  // Of three rows, from `left - 1` on.
    int plus_one[SPAN + BLOCK] = {};  // Each slope plus one, and 0 off the outlines.
};

static void measure_outlines(View<const u8> classes, View<const u16> depth, i64 top, int background,
                             View<const int> runs, View<int> steepest, View<i64> sums) {
    require(depth.fits(classes) && sums.height == 2);
    vectorised([&] {
        Slopes slopes(classes, depth, background);
        for_each_run(
            runs, classes, top, steepest.height, [&](i64 y, i64 start, i64 end, int piece) {
                steepest.item(piece) = max(steepest.item(piece), slopes.steepest(y, start, end));
            });
        sums.item(0) += slopes.total, sums.item(1) += slopes.squares;
    });
}

EXPORT(mark_objects, mark_objects);
EXPORT(measure_outlines, measure_outlines);
