// The vote of each dark region's outline.
#include "runs.h"

#include "../../kernels/prepare/formulas.cuh"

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

EXPORT(count_votes, count_votes);
