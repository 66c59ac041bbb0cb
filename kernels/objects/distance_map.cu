// The map that splitting climbs: each pixel's distance from the background, blurred.
#include "gather.cuh"

// The lines of a block along one of its axes.
struct Axis {
    int size, length, stride;

    __device__ int position(int pixel) const { return pixel / stride % length; }
    __device__ int line(int pixel) const { return pixel / stride / length * stride + pixel % stride; }
    __device__ int start(int line) const { return line / stride * length * stride + line % stride; }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    start_distances(const Block block, u32 *squares) {
    for_each_index(block.size(),
                   [&](int at) { squares[at] = block.labels[at] ? FARTHEST * FARTHEST : 0; });
}

constexpr int MOST_STEPS = 256;

// Looks outward until a step alone is farther than the nearest background so far. A line in which
// that takes too long is marked, and left to `spread_far`.
extern "C" __global__ void __launch_bounds__(THREADS)
    spread_distances(const u32 *squares, u32 *spread, const Axis axis, int weight, u8 *is_far) {
    for_each_index(axis.size, [&](int at) {
        u64 best = squares[at];
        const int before = best ? axis.position(at) : 0, after = axis.length - 1 - before;
        for (int step = 1; step <= max(before, after); ++step) {
            const u64 way = u64(step * weight) * u32(step * weight);
            if (way >= best) break;
            if (step > MOST_STEPS) {
                is_far[axis.line(at)] = 1;
                break;
            }
            if (step <= before) best = min(best, way + squares[at - step * axis.stride]);
            if (step <= after) best = min(best, way + squares[at + step * axis.stride]);
        }
        spread[at] = u32(best);
    });
}

// A thread takes a whole line. The places of the envelope's parabolas are stacked in its output:
// each starts after the one below it, so none is overwritten while it is needed.
extern "C" __global__ void __launch_bounds__(THREADS)
    spread_far(const u32 *squares, u32 *spread, const Axis axis, int weight, const u8 *is_far) {
    for_each_index(axis.size / axis.length, [&](int line) {
        if (!is_far[line]) return;
        const Parabolas parabolas(weight);
        const u32 *const given = squares + axis.start(line);
        u32 *const own = spread + axis.start(line);
        auto square = [&](i64 x) { return i64(given[x * axis.stride]); };
        auto start_of = [&](i64 x, i64 before) {
            return before + parabolas.lead(x - before, square(x) - square(before));
        };
        i64 last = -1, place = 0, start = 0;
        auto pop = [&] {
            if (--last >= 0) place = own[last * axis.stride];
            start = last > 0 ? start_of(place, own[(last - 1) * axis.stride]) : 0;
        };
        for (int x = 0; x < axis.length; ++x) {
            if (square(x) == Parabolas::FAR) continue;
            i64 next = 0;
            while (last >= 0 && (next = start_of(x, place)) <= start) pop();
            own[++last * axis.stride] = place = x;
            start = last ? next : 0;
        }
        for (int x = axis.length - 1; x >= 0; --x) {
            while (start > x) pop();
            own[x * axis.stride] = parabolas.height(square(place), x - place);
        }
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) take_roots(u32 *squares, int size) {
    for_each_index(size, [&](int at) { squares[at] = distance_of(squares[at]); });
}

// A thread slides a wide window over `span` pixels, so that its width does not count.
extern "C" __global__ void __launch_bounds__(THREADS)
    blur_distances(const u32 *distance_map, u32 *blurred, const Axis axis, int half) {
    const int span = half < 32 ? 1 : half, spans = (axis.length - 1) / span + 1;
    const Axis starts{axis.size / axis.length * spans, spans, axis.stride};
    for_each_index(starts.size, [&](int index) {
        const int before = starts.position(index) * span, after = axis.length - 1 - before;
        const int at = span > 1 ? axis.start(starts.line(index)) + before * axis.stride : index;
        auto near = [&](int step) {
            return distance_map[at + min(max(step, -before), after) * axis.stride];
        };
        u64 sum = 0;
        for (int step = -half; step <= half; ++step) sum += near(step);
        for (int step = 0;; ++step) {
            blurred[at + step * axis.stride] =
                sum >> 32 ? u32(sum / (2 * half + 1)) : u32(sum) / (2 * half + 1);
            if (step == min(span - 1, after)) break;
            sum = sum + near(step + half + 1) - near(step - half);
        }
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
