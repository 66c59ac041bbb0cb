// How the card takes a stage's steps: a block's threads share the places, and then wait for each
// other. host.cuh is the host's way, and stage.cuh explains both.
#pragma once
#include "../common.cuh"

constexpr int THREADS = 256;
constexpr int ROWS = 32, COLUMNS = 64;  // Of a patch, at most.
constexpr int SPAN = THREADS;           // The columns of a step that has only one row.

constexpr int LINE_BYTES = 0;  // If not 0, rows are quicker where they start at a multiple of this.

template <class Strip> struct Work : Batch<Strip> {
    __device__ const Strip &strip() const { return this->strips[blockIdx.y]; }

    __device__ bool is_first() const { return blockIdx.x == 0 && threadIdx.x == 0; }

    template <class Visit> __device__ void share(u32 turns, Visit visit) const {
        for (u32 turn = blockIdx.x; turn < turns; turn += gridDim.x) visit(turn);
    }
};

#ifndef STAGE_BOUNDS
#define STAGE_BOUNDS THREADS
#endif
#define STAGE(name, Strip, ...)                                                                    \
    extern "C" __global__ void __launch_bounds__(STAGE_BOUNDS)                                     \
        name(const __grid_constant__ Work<Strip> work, ##__VA_ARGS__)

// Calls `visit(y, x)` for each place. `columns` is at most `Widest`.
template <int Widest = COLUMNS, class Visit>
__device__ inline void each(int rows, int columns, Visit visit) {
    if constexpr (THREADS % Widest == 0) {
        if (const int x = threadIdx.x % Widest; x < columns)
#pragma unroll 4
            for (int y = threadIdx.x / Widest; y < rows; y += THREADS / Widest) visit(y, x);
    } else {
#pragma unroll 2
        for (u32 i = threadIdx.x; i < rows * Widest; i += THREADS)
            if (int(i % Widest) < columns) visit(int(i / Widest), int(i % Widest));
    }
    __syncthreads();
}

// Calls `row(y)(x)`, where `row` works out what a whole row shares.
template <int Widest = COLUMNS, class Row>
__device__ inline void by_rows(int rows, int columns, Row row) {
    each<Widest>(rows, columns, [&](int y, int x) { row(y)(x); });
}

// As `by_rows`, for places that mostly get the same result. The host first calls `guess(y)(x)`,
// which stores that result and returns whether it may be wrong, and skips blocks without a doubt.
template <class Guess, class Row>
__device__ inline void by_rows_guessing(int rows, int columns, Guess, Row row) {
    by_rows(rows, columns, row);
}

// Calls `visit(y, x, turn)` for each place, with one turn after another.
template <int Widest = COLUMNS, class Visit>
__device__ inline void each_in_turns(int rows, int columns, int turns, Visit visit) {
    each<Widest>(rows, columns, [&](int y, int x) {
#pragma unroll 4
        for (int turn = 0; turn < turns; ++turn) visit(y, x, turn);
    });
}

// Calls `run(y, runs[x])(x)`, where `run` works out what the places of one run share. That spares
// the host a look-up for each. But it may first go up to OVERRUN places past a run's end, or a
// row's.
constexpr int OVERRUN = 0;
template <class Run>
__device__ inline void by_runs(int rows, int columns, const int *runs, Run run) {
    each(rows, columns, [&](int y, int x) { run(y, runs[x])(x); });
}

// For work that few places need, and that may branch.
template <class Test, class Visit>
__device__ inline void each_where(int rows, int columns, Test test, Visit visit) {
    each(rows, columns, [&](int y, int x) {
        if (test(y, x)) visit(y, x);
    });
}

template <int Widest = COLUMNS, class Test>
__device__ inline bool any(int rows, int columns, Test test) {
    bool found = false;
    each<Widest>(rows, columns, [&](int y, int x) { found |= test(y, x); });
    return __syncthreads_or(found);
}

// These three gather what each thread has found. All threads call them, outside any step.
__device__ inline void add_to(u64 *total, u64 own) {
    own = warp_reduce(own, [](u64 one, u64 other) { return one + other; });
    if (threadIdx.x % WARP == 0 && own) atomicAdd(total, own);
}

__device__ inline void raise_to(u64 *greatest, u64 own) {
    own = warp_reduce(own, [](u64 one, u64 other) { return max(one, other); });
    if (threadIdx.x % WARP == 0 && own) atomicMax(greatest, own);
}

// Few warps find a bit still clear, so few write.
__device__ inline void set_bits(u32 *all, u32 own) {
    own = warp_reduce(own, [](u32 one, u32 other) { return one | other; });
    if (threadIdx.x % WARP == 0 && own && (own & ~*all)) atomicOr(all, own);
}

// A block's histogram. All but `count` are steps.
template <int Bins> struct Counters {
    u32 counts[Bins];

    __device__ void clear() {
        for (int i = threadIdx.x; i < Bins; i += THREADS) counts[i] = 0;
        __syncthreads();
    }

    __device__ void count(int bin, u32 times = 1) { atomicAdd(&counts[bin], times); }

    // Counts `row(y)(x)` for each place, unless that is `Bins`.
    template <class Row> __device__ void count_rows(int rows, int columns, Row row) {
        each(rows, columns, [&](int y, int x) {
            if (const int bin = row(y)(x); bin < Bins) count(bin);
        });
    }

    __device__ void add_to(u64 *totals) {
        __syncthreads();
        for (int i = threadIdx.x; i < Bins; i += THREADS)
            if (counts[i]) atomicAdd(&totals[i], u64(counts[i]));
    }
};

// The host compiles what is called through this only once, and not into each stage that uses it.
template <class Steps> __device__ inline void apart(Steps steps) { steps(); }

// Arithmetic that the host does in floats, since its vectors cannot divide integers.
template <class Whole> __device__ inline int quotient(Whole dividend, int divisor) {
    return dividend / u32(divisor);
}

// `part * scale / whole`, for a product of 32 bits and a result of 16.
__device__ inline int scaled(int part, int scale, int whole) { return u32(part) * scale / whole; }

__device__ inline int top_bit(int value) { return 31 - __clz(value); }

// The rest is for kernels that only the card has.

// Shares height x width places among the warps of grid row blockIdx.y, 32 adjacent ones at a time.
// All lanes of a warp call `visit`, so x may lie beyond the width.
template <class Visit> __device__ inline void for_each_run(int height, int width, Visit visit) {
    if (height <= 0 || width <= 0) return;
    const u32 across = (width + WARP - 1) / WARP, warps = gridDim.x * (THREADS / WARP);
    const u32 first = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    const u32 down_step = warps / across, across_step = warps % across;
    for (u32 y = first / across, run = first % across; y < u32(height); y += down_step) {
        visit(int(y), int(run * WARP + threadIdx.x % WARP));
        if ((run += across_step) >= across) run -= across, ++y;
    }
}

template <class Visit> __device__ inline void for_each_place(int height, int width, Visit visit) {
    for_each_run(height, width, [&](int y, int x) {
        if (x < width) visit(y, x);
    });
}
