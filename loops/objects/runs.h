// The runs of one band, as `Runs` in gpuseg/cpu/objects/components.py describes them.
#pragma once
#include "../binding.h"

// Calls `visit(y, left, right, piece)` for each run. The band lies in `plane` from row `top` on.
template <class T, class Visit>
void for_each_run(View<const int> runs, View<T> plane, i64 top, i64 pieces, Visit visit) {
    require(runs.height == 3 && top >= 0);
    const i64 pitch = plane.width + 2;
    i64 y = top, row_start = 1;
    for (i64 run = 0; run < runs.width; ++run) {
        while (runs[0][run] >= row_start + pitch) ++y, row_start += pitch;
        const i64 left = runs[0][run] - row_start, right = runs[1][run] - row_start;
        const int piece = runs[2][run];
        require(y < plane.height && left >= 0 && right <= plane.width && piece >= 0 &&
                piece < pieces);
        visit(y, left, right, piece);
    }
}

inline int root_of(int *parents, int run) {
    while (parents[run] != run) run = parents[run] = parents[parents[run]];
    return run;
}
