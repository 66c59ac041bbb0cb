// Whether one level towers over its neighbours, and not because a tail was clipped to it.
#pragma once
#include "../block.cuh"

constexpr int LEAST_SPIKE = 1000;  // A spike holds at least one pixel in this many.
constexpr int REACH = 24;          // Levels that are further apart are no neighbours.
constexpr int LEAST_GAP = 4;

// `is_end` is whether the level is the first or the last that has pixels.
__device__ inline bool towers(const i64 *counts, int level, i64 total, bool is_end) {
    const i64 own = counts[level];
    if (own == 0 || own * LEAST_SPIKE < total) return false;
    auto at = [&](int other) { return u32(other) < LEVELS ? counts[other] : 0; };
    bool is_apart = false;
    i64 beside = 2, dip = 0;  // Small counts tower by chance.
    for (int side = -1; side <= 1; side += 2) {
        i64 nearest = 0;
        for (int step = 1; step <= REACH && (is_end || !nearest); ++step) {
            const i64 count = at(level + side * step);
            // A gap counts only if the levels beyond it lie close, unlike a stretched image's.
            if (count && !nearest) is_apart = step >= LEAST_GAP && at(level + side * (step + 1));
            if (!nearest) nearest = count;
            if (count && (!dip || count < dip)) dip = count;
        }
        beside += nearest;
    }
    // A calm background fills one level too, but then holds most of the pixels.
    if (!is_end) return own > (beside + 4) * (2 * own > total ? 16 : 2);
    const bool fades = (dip - 2) * 1024 <= min(own, total - own);
    return (is_apart && own > 16) || (fades && own > 8 * beside);
}

// Every thread of a block of 256 must call this, once it has written its own level's count.
__device__ inline bool has_spike(const i64 *counts) {
    i64 total = 0;
    int first = LEVELS, last = 0;
    each_thread<LEVELS>([&](int level) {
        total += counts[level];
        if (counts[level]) first = min(first, level), last = level;
    });
    total = fold_block(total, [](i64 one, i64 other) { return one + other; });
    first = fold_block(first, [](int one, int other) { return min(one, other); });
    last = fold_block(last, [](int one, int other) { return max(one, other); });
    bool found = false;
    each_thread<LEVELS>(
        [&](int level) { found |= towers(counts, level, total, level == first || level == last); });
    return __syncthreads_count(found);
}
