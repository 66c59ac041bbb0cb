// The map that splitting climbs: each pixel's distance from the background, blurred.
#include "gather.cuh"

// The lines of a block along one of its axes.
struct Axis {
    int size, length, stride;

    __device__ int position(int pixel) const { return pixel / stride % length; }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    start_distances(const Block block, u32 *squares) {
    for_each_index(block.size(),
                   [&](int at) { squares[at] = block.labels[at] ? FARTHEST * FARTHEST : 0; });
}

// Looks outward until a step alone is farther than the nearest background so far.
extern "C" __global__ void __launch_bounds__(THREADS)
    spread_distances(const u32 *squares, u32 *spread, const Axis axis, int weight) {
    for_each_index(axis.size, [&](int at) {
        u64 best = squares[at];
        const int before = best ? axis.position(at) : 0, after = axis.length - 1 - before;
        for (int step = 1; step <= max(before, after); ++step) {
            const u64 way = u64(step * weight) * u32(step * weight);
            if (way >= best) break;
            if (step <= before) best = min(best, way + squares[at - step * axis.stride]);
            if (step <= after) best = min(best, way + squares[at + step * axis.stride]);
        }
        spread[at] = u32(best);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) take_roots(u32 *squares, int size) {
    for_each_index(size, [&](int at) { squares[at] = distance_of(squares[at]); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    blur_distances(const u32 *distance_map, u32 *blurred, const Axis axis, int half) {
    for_each_index(axis.size, [&](int at) {
        const int before = axis.position(at), after = axis.length - 1 - before;
        u64 sum = 0;
        for (int step = -half; step <= half; ++step)
            sum += distance_map[at + min(max(step, -before), after) * axis.stride];
        blurred[at] = sum >> 32 ? u32(sum / (2 * half + 1)) : u32(sum) / (2 * half + 1);
    });
}

constexpr int MOST_PROBES = 64;

// Each pair of basins that touch, with its highest pass, goes into a hash table of `room` rows, a
// power of 2. The row after those is set if they are too few.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_saddles(const Block block, const u32 *distance_map, u64 (*table)[2], u64 room) {
    for_each_labelled(block, [&](int z, int y, int x) {
        for_each_pass(block, distance_map, z, y, x, [&](u64 pair, u32 height) {
            for (int probe = 0; probe < MOST_PROBES; ++probe) {
                u64 *const row = table[((pair * 0x9e3779b97f4a7c15 >> 28) + probe) & (room - 1)];
                const u64 found = atomicCAS(&row[0], 0ull, pair);
                if (found && found != pair) continue;
                atomicMax(&row[1], u64(height));
                return;
            }
            atomicMax(&table[room][0], 1ull);
        });
    });
}
