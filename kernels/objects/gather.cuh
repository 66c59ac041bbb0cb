// Walks over a block's labels.
#pragma once
#include "../prepare/strip.cuh"
#include "formulas.cuh"

template <class Visit> __device__ inline void for_each_index(i64 count, Visit visit) {
    for (i64 at = i64(blockIdx.x) * THREADS + threadIdx.x; at < count; at += gridDim.x * THREADS)
        visit(int(at));
}

template <class Visit> __device__ inline void for_each_labelled(const Block &block, Visit visit) {
    for_each_place(block.depth * block.height, block.width, [&](int row, int x) {
        if (block.labels[row * block.width + x]) visit(row / block.height, row % block.height, x);
    });
}

constexpr int PATCH_ROWS = 32, ROWS_AT_ONCE = 8;

template <class Row> __device__ inline void publish(Row *table, int label, const Row &own) {
    u64 *const fields = table[label - 1].fields;
#pragma unroll
    for (int i = 0; i < Row::FIELDS; ++i)
        if (own.fields[i] && i < Row::ADDED)
            atomicAdd(&fields[i], own.fields[i]);
        else if (own.fields[i])
            atomicMax(&fields[i], own.fields[i]);
}

// Adds each labelled pixel into its label's row, by `add(row, label, z, y, x)`. A lane walks down a
// column with its sums in registers, and lanes with one label then publish together.
template <class Row, class Add>
__device__ inline void gather(const Block &block, Row *table, Add add) {
    const int rows = block.depth * block.height, lane = threadIdx.x % WARP;
    for_each_run((rows - 1) / PATCH_ROWS + 1, block.width, [&](int patch, int x) {
        Row own{};
        int held = 0;
        const int top = patch * PATCH_ROWS;
        const int count = x < block.width ? min(rows - top, PATCH_ROWS) : 0;
        for (int first = 0; first < count; first += ROWS_AT_ONCE) {
            int labels[ROWS_AT_ONCE];
#pragma unroll
            for (int i = 0; i < ROWS_AT_ONCE; ++i)
                labels[i] =
                    first + i < count ? block.labels[(top + first + i) * block.width + x] : 0;
#pragma unroll
            for (int i = 0; i < ROWS_AT_ONCE; ++i) {
                if (!labels[i]) continue;
                if (held && held != labels[i]) publish(table, held, own), own = {};
                const int row = top + first + i, z = block.depth > 1 ? row / block.height : 0;
                add(own, held = labels[i], z, row - z * block.height, x);
            }
        }
        if (!__ballot_sync(ALL_LANES, held)) return;
        const u32 starts = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, held, 1) != held) | 1;
        const u32 later = starts >> lane >> 1;
        const int alike = later ? __ffs(later) : WARP - lane;  // From this lane on.
#pragma unroll
        for (int i = 0; i < Row::FIELDS; ++i)
            for (int distance = 1; distance < WARP; distance *= 2) {
                const u64 other = __shfl_down_sync(ALL_LANES, own.fields[i], distance);
                if (distance < alike) own.take(i, other);
            }
        if (held && starts >> lane & 1) publish(table, held, own);
    });
}
