// Weighs the pieces of objects and of solids, and chooses among them. The arrays of a strip start
// in row `top`, and reach one row beyond its runs unless the frame is there.
#include "runs.h"

constexpr int SPAN = 512, BLOCK = 16;

// A span of a row: which of its pixels are on an outline, and their `outline_slope`s.
struct Outlines {
    alignas(64) u16 slopes[SPAN + BLOCK];
    alignas(64) u8 flags[SPAN];
    Slopes totals;

    // The kernel's form, a pixel at a time, takes over twice as long as these columns and then
    // rows.
    template <bool HasGaps>
    void find(View<const u8> classes, View<const u16> contrast, u8 bare, i64 y, i64 left,
              int length) {
        enum : u8 { BARE = 1, BY_BARE = 2, OBJECT = 4 };
        // Of three rows, from `left - 1` on.
        alignas(64) u16 lows[SPAN + 2], highs[SPAN + 2];
        alignas(64) u8 kinds[SPAN + 2];
        for (const int i : {0, length + 1}) lows[i] = FULL, highs[i] = kinds[i] = 0;
        // Above and below the frame the nearest row stands in, which changes neither test nor
        // range.
        const u8 *up = classes.clamped(y - 1), *own = classes[y], *down = classes.clamped(y + 1);
        const u16 *above = contrast.clamped(y - 1), *middle = contrast[y],
                  *below = contrast.clamped(y + 1);
        auto gap = [](u8 kind) { return u16(-(HasGaps && kind == LEFT_OUT)); };
        for (i64 x = max(left - 1, i64(0)); x < min(left + length + 1, contrast.width); ++x) {
            const u16 a = above[x], b = middle[x], c = below[x];
            const u16 no_a = gap(up[x]), no_b = gap(own[x]), no_c = gap(down[x]);
            const i64 i = x - left + 1;
            lows[i] = min(min(u16(a | no_a), u16(b | no_b)), u16(c | no_c));
            highs[i] = max(max(u16(a & ~no_a), u16(b & ~no_b)), u16(c & ~no_c));
            kinds[i] = (own[x] == bare ? u8(BARE) : u8(OBJECT & ~no_b)) |
                       (((up[x] == bare) | (down[x] == bare)) ? u8(BY_BARE) : u8(0));
        }
        for (int i = 0; i < length; ++i) {
            const u8 is_outline = ((kinds[i] | kinds[i + 2]) & BARE) | (kinds[i + 1] & BY_BARE);
            flags[i] = (is_outline != 0) & (kinds[i + 1] >= OBJECT);
        }
        u32 sum = 0, lower = 0, upper = 0;  // The squares' halves.
        for (int i = 0; i < length; ++i) {
            const u16 least = min(min(lows[i], lows[i + 1]), lows[i + 2]);
            const u16 most = max(max(highs[i], highs[i + 1]), highs[i + 2]);
            const u16 slope = slopes[i] = u16(most - least) * flags[i];
            sum += slope, lower += u16(u32(slope) * slope), upper += u16(u32(slope) * slope >> 16);
        }
        totals.sum += sum, totals.squares += (u64(upper) << 16) + lower;
    }

    // The `STEEPEST` of up to BLOCK pixels. The fixed length spares a mispredicted branch.
    int steepest(int first, u16 count) const {
        static constexpr u16 PLACES[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        u16 most = 0;
#pragma GCC unroll 1
        for (int i = 0; i < BLOCK; ++i)
            most = max(most, u16(slopes[first + i] & -u16(PLACES[i] < count)));
        return most + (most || std::memchr(flags + first, 1, count));
    }
};

// `sums` gains each piece's `Sum`s, and `totals` the plane's `Slopes`. `contrast` may be None.
static void weigh_objects(View<int> table, i64 top, View<const u8> classes,
                          View<const u16> contrast, int background, View<int> sums,
                          View<u64> totals) {
    require((!contrast || contrast.fits(classes)) && sums.height == 2 && totals.height == 2);
    vectorised([&] {
        Outlines outlines{};
        int row = -1, left = 0, right = 0;
        bool has_gaps = false;
        for (i64 y = 0; contrast && y < classes.height && !has_gaps; ++y)
            has_gaps = std::memchr(classes[y], LEFT_OUT, classes.width);
        Runs(table, classes.height, classes.width, sums.width, top).walk(View<u8>{}, [&](Run run) {
            int most = sums[STEEPEST][run.label - 1];
            for (int x = run.left, count; contrast && x < run.right; x += count) {
                if (run.row != row || x >= right) {
                    row = run.row, left = x, right = min(i64(x) + SPAN, contrast.width);
                    has_gaps
                        ? outlines.find<true>(classes, contrast, background, row, x, right - x)
                        : outlines.find<false>(classes, contrast, background, row, x, right - x);
                }
                count = min(min(run.right, right) - x, BLOCK);
                most = max(most, outlines.steepest(x - left, count));
            }
            sums[AREA][run.label - 1] += run.right - run.left, sums[STEEPEST][run.label - 1] = most;
        });
        totals.item(0) += outlines.totals.sum, totals.item(1) += outlines.totals.squares;
    });
}

static void choose_dropped(View<const int> sums, View<const u64> totals, u32 least_size,
                           int least_edge, int sure_slope, View<u8> chosen) {
    require(sums.height == 2 && sums.width == chosen.height && totals.height == 2);
    const int needed = Slopes{totals.item(0), totals.item(1)}.needed(least_edge, sure_slope);
    for (i64 i = 0; i < chosen.height; ++i)
        chosen.item(i) = is_removed(sums[AREA][i], sums[STEEPEST][i], least_size, needed);
}

static void vote_on_solids(View<int> table, i64 top, View<const u8> classes, View<const u8> marks,
                           int background, View<i64> votes) {
    require(marks.fits(classes));
    auto vote = [=](i64 y, i64 x, bool is_inside) {
        return solid_vote([=](int dy, int dx) -> int {
            if (!is_inside && (u64(y + dy) >= u64(marks.height) || u64(x + dx) >= u64(marks.width)))
                return LEFT_OUT;
            const int found = classes[y + dy][x + dx], mark = marks[y + dy][x + dx];
            return found == background ? mark : covered_mark(found);
        });
    };
    vectorised([&] {
        Runs(table, marks.height, marks.width, votes.height, top).walk(marks, [=](Run run) {
            // Away from the frame there is no test, so that part is done in vectors.
            const int first = run.row && run.row + 1 < marks.height ? max(run.left, 1) : run.right;
            const int end = max(first, min<int>(run.right, marks.width - 1));
            i64 sum = 0;
            for (int x = run.left; x < first; ++x) sum += vote(run.row, x, false);
            for (int x = first; x < end; ++x) sum += vote(run.row, x, true);
            for (int x = end; x < run.right; ++x) sum += vote(run.row, x, false);
            votes.item(run.label - 1) += sum;
        });
    });
}

static int solid_majority() { return MAJORITY; }

EXPORT(weigh_objects, weigh_objects);
EXPORT(choose_dropped, choose_dropped);
EXPORT(vote_on_solids, vote_on_solids);
EXPORT(solid_majority, solid_majority);
