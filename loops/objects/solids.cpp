// The vote of each dark region's outline.
#include "../spreading.h"
#include "runs.h"

#include "../../kernels/prepare/formulas.cuh"

static void mark_paper(View<const u8> marks, View<const u8> classes, int background, View<u8> near,
                       View<u8> is_marked) {
    require(marks.fits(classes) && marks.fits(near) && marks.fits(is_marked));
    for_each_span(marks.height, marks.width, [=](i64 y, i64 left, int length) {
        const u8 *mark = marks[y] + left, *kind = classes[y] + left, paper = u8(background);
        u8 *__restrict kept = near[y] + left, *__restrict any = is_marked[y] + left;
        for (int x = 0; x < length; ++x) {
            const u8 own = mark[x] & -u8(kind[x] == paper);
            any[x] = own != NO_SOLID, kept[x] = own | -u8(kind[x] == LEFT_OUT);
        }
    });
}

static void count_votes(View<const u8> marks, i64 top, View<const int> runs,
                        View<const i64> weights, View<i64> votes) {
    require(weights.height == 256);
    for_each_run(runs, marks, top, votes.height, [&](i64 y, i64 left, i64 right, int piece) {
        const u8 *above = marks.clamped(y - 1), *row = marks[y], *below = marks.clamped(y + 1);
        const bool is_end_row = y == 0 || y == marks.height - 1;
        i64 sum = 0;
        for (i64 x = left; x < right; ++x) {
            auto is_beside = [&](int mark) {
                return (above[x] == mark) | (below[x] == mark) | (row[x - 1] == mark) |
                       (row[x + 1] == mark);
            };
            if (is_end_row || x == 0 || x == marks.width - 1 || is_beside(LEFT_OUT))
                sum += weights.item(LEFT_OUT);
            else if (is_beside(NO_SOLID))
                sum += weights.item(row[x]);
        }
        votes.item(piece) += sum;
    });
}

EXPORT(mark_paper, mark_paper);
EXPORT(count_votes, count_votes);
