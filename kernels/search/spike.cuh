// As `has_spike` in gpuseg/method/suspicion.py.
#pragma once
#include "../common.cuh"

constexpr int LEAST_SPIKE = 1000, REACH = 24, LEAST_GAP = 4;

// Every thread of a block of 256 must call this, once, with the pixels of its own level.
__device__ inline bool has_spike(i64 own) {
    __shared__ i64 counts[LEVELS], sums[LEVELS / WARP];
    __shared__ u32 occupied[LEVELS / WARP];
    const int level = threadIdx.x;
    const i64 sum = warp_reduce(own, [](i64 one, i64 other) { return one + other; });
    const u32 lanes = __ballot_sync(ALL_LANES, own > 0);
    counts[level] = own;
    if (level % WARP == 0) sums[level / WARP] = sum, occupied[level / WARP] = lanes;
    __syncthreads();
    i64 total = 0;
    int before = __popc(lanes & ((1u << level % WARP) - 1)), all = 0;
    for (int warp = 0; warp < LEVELS / WARP; ++warp) {
        total += sums[warp];
        all += __popc(occupied[warp]);
        if (warp < level / WARP) before += __popc(occupied[warp]);
    }

    bool towers = own > 0 && own * LEAST_SPIKE >= total;
    if (towers) {
        const bool is_end = before == 0 || before == all - 1;
        auto at = [&](int other) { return u32(other) < LEVELS ? counts[other] : 0; };
        bool is_apart = false;
        i64 beside = 2, dip = 0;
        for (int side = -1; side <= 1; side += 2) {
            i64 nearest = 0;
            for (int step = 1; step <= REACH && (is_end || !nearest); ++step) {
                const i64 count = at(level + side * step);
                if (count && !nearest)
                    is_apart = step >= LEAST_GAP && at(level + side * (step + 1));
                if (!nearest) nearest = count;
                if (count && (!dip || count < dip)) dip = count;
            }
            beside += nearest;
        }
        const bool fades = (dip - 2) * 1024 <= min(own, total - own);
        towers = is_end ? (is_apart && own > 16) || (fades && own > 8 * beside)
                        : own > (beside + 4) * (2 * own > total ? 16 : 2);
    }
    return __syncthreads_count(towers);
}
