// Builds the tables in two launches, along m and then along g. A warp takes one line of 256 cells;
// blockIdx.y is the slot. The host's way is in loops/search/variances.cpp.
#include "../pixels/histogram.cuh"
#include "tables.cuh"

constexpr int THREADS = 64;
constexpr int PER_LANE = LEVELS / WARP;

__device__ inline Sums from_lane_below(const Sums &sums, int distance) {
    auto shift = [&](i64 value) { return __shfl_up_sync(ALL_LANES, value, distance); };
    const Sums shifted{shift(sums.pixels), shift(sums.grey), shift(sums.mean),
                       shift(sums.mean_squares)};
    return int(threadIdx.x % WARP) >= distance ? shifted : Sums{};
}

template <class Read, class Place> __device__ inline void running_sums(Read read, Place place) {
    const int line = (blockIdx.x * THREADS + threadIdx.x) / WARP;
    const int first = threadIdx.x % WARP * PER_LANE;
    Sums own[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) own[i] = read(line, first + i);
#pragma unroll
    for (int i = 1; i < PER_LANE; ++i) own[i] = own[i] + own[i - 1];
    Sums so_far = own[PER_LANE - 1];
    for (int distance = 1; distance < WARP; distance *= 2)
        so_far = so_far + from_lane_below(so_far, distance);
    const Sums before = from_lane_below(so_far, 1);
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) place(line, first + i) = own[i] + before;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_rows(const Histogram *histograms, Tables *tables) {
    running_sums(
        [&](int g, int m) { return Sums::of(histograms[blockIdx.y].counts[g * LEVELS + m], g, m); },
        [&](int g, int m) -> Sums & { return tables[blockIdx.y].quadrant[g][m]; });
}

extern "C" __global__ void __launch_bounds__(THREADS) sum_columns(Tables *tables) {
    auto place = [&](int m, int g) -> Sums & { return tables[blockIdx.y].quadrant[g][m]; };
    running_sums(place, place);
}
