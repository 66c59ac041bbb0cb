// One side of a convex hull, built from the top down.
#pragma once
#include "runs.h"

struct Corner {
    i64 row, gap;
};

// Adds a row's gap from the frame, and drops the corners that this leaves within the hull.
inline void extend(std::vector<Corner> &side, Corner next) {
    for (i64 n; (n = side.size()) > 1; side.pop_back()) {
        const Corner a = side[n - 2], b = side[n - 1];
        if ((b.gap - a.gap) * (next.row - b.row) < (next.gap - b.gap) * (b.row - a.row)) break;
    }
    side.push_back(next);
}
