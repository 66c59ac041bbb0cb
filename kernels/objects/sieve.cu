// Drops the objects that are too small, or blurred all round as bleed-through is. An object is
// 8-connected pixels of any class but the background's, found by union-find over pixel numbers.
// A link only ever points to a smaller number, and is only ever lowered.
#include "../prepare/sheet.cuh"
#include "../search/solution.cuh"

constexpr int LEFT_OUT = 255;

// Cleared by setting every byte to 0.
struct Sifted {
    u64 slopes, slope_squares, lost[MAX_CLASSES];
};

// A whole plane of fewer than 2^31 pixels.
struct Objects {
    const u8 *labels;  // Class numbers; like the next three, one for each pixel.
    int *links;
    u32 *areas, *steepest;  // Valid at roots; 1 more than the slope, so that 0 means no outline.
    const u16 *depth;       // `pitch` to a row; null if edges do not matter.
    u8 *output;
    Sifted *sifted;
    int width, height, pitch, slot;
    u32 least_size;
    int background;

    __device__ int label(int y, int x) const {
        return u32(y) < u32(height) && u32(x) < u32(width) ? labels[y * width + x] : LEFT_OUT;
    }

    __device__ bool has(int y, int x) const {
        const int found = label(y, x);
        return found != background && found != LEFT_OUT;
    }

    // Halves the path on the way.
    __device__ int root(int pixel) const {
        const volatile int *fresh = links;
        for (int parent = fresh[pixel]; parent != pixel; parent = fresh[pixel]) {
            const int above = fresh[parent];
            if (above != parent) atomicMin(&links[pixel], above);
            pixel = above;
        }
        return pixel;
    }

    __device__ void join(int one, int other) const {
        while ((one = root(one)) != (other = root(other))) {
            const int larger = max(one, other);
            other = min(one, other);
            // If another thread linked it first, what it linked to has to be joined instead.
            if ((one = atomicMin(&links[larger], other)) == larger) return;
        }
    }
};

// The run of object pixels around a lane, within its warp's 32.
struct Run {
    int before, from_here;

    __device__ explicit Run(bool is_object) {
        const u32 gaps = ~__ballot_sync(ALL_LANES, is_object), lane = threadIdx.x % WARP;
        before = lane - (WARP - __clz(gaps & ((1u << lane) - 1)));
        from_here = gaps >> lane ? __ffs(gaps >> lane) - 1 : WARP - lane;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    start_objects(const __grid_constant__ Batch<Objects> batch) {
    const Objects &plane = batch.tiles[blockIdx.y];
    for_each_run(plane.height, plane.width, [&](int y, int x) {
        const Run run(plane.has(y, x));
        if (!run.from_here) return;
        const int pixel = y * plane.width + x;
        plane.links[pixel] = pixel - run.before;
        if (!run.before) plane.areas[pixel] = plane.steepest[pixel] = 0;
    });
}

// Joins that a neighbour in the same run makes anyway are passed over.
extern "C" __global__ void __launch_bounds__(THREADS)
    join_objects(const __grid_constant__ Batch<Objects> batch) {
    const Objects &plane = batch.tiles[blockIdx.y];
    for_each_place(plane.height, plane.width, [&](int y, int x) {
        if (!plane.has(y, x)) return;
        const int pixel = y * plane.width + x, above = pixel - plane.width;
        const bool left = plane.has(y, x - 1), above_left = plane.has(y - 1, x - 1);
        if (left && x % WARP == 0) plane.join(pixel, pixel - 1);
        if (plane.has(y - 1, x)) {
            if (!(left && above_left)) plane.join(pixel, above);
        } else {
            if (above_left && !left) plane.join(pixel, above - 1);
            if (plane.has(y - 1, x + 1) && !plane.has(y, x + 1)) plane.join(pixel, above + 1);
        }
    });
}

// The range of the depths around an object pixel that has background beside it, or else -1.
__device__ inline int outline_slope(const Objects &plane, int y, int x) {
    auto outside = [&](int dy, int dx) { return plane.label(y + dy, x + dx) == plane.background; };
    if (!(outside(-1, 0) || outside(1, 0) || outside(0, -1) || outside(0, 1))) return -1;
    int least = FULL, most = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) {
            if (plane.label(y + dy, x + dx) == LEFT_OUT) continue;
            const int depth = plane.depth[i64(y + dy) * plane.pitch + x + dx];
            least = min(least, depth), most = max(most, depth);
        }
    return most - least;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    weigh_objects(const __grid_constant__ Batch<Objects> batch) {
    const Objects &plane = batch.tiles[blockIdx.y];
    u64 slopes = 0, squares = 0;
    for_each_run(plane.height, plane.width, [&](int y, int x) {
        const Run run(plane.has(y, x));
        if (!run.from_here) return;
        const int root = plane.root(y * plane.width + x);
        plane.links[y * plane.width + x] = root;
        // Reading first spares a large object's root most of the atomics.
        if (!run.before && plane.areas[root] < plane.least_size)
            atomicAdd(&plane.areas[root], u32(run.from_here));
        const int slope = plane.depth ? outline_slope(plane, y, x) : -1;
        if (slope < 0) return;
        slopes += slope, squares += u32(slope) * u32(slope);
        if (plane.steepest[root] <= u32(slope)) atomicMax(&plane.steepest[root], u32(slope + 1));
    });
    auto sum = [](u64 a, u64 b) { return a + b; };
    slopes = warp_reduce(slopes, sum), squares = warp_reduce(squares, sum);
    if (threadIdx.x % WARP || !slopes) return;
    atomicAdd(&plane.sifted->slopes, slopes);
    atomicAdd(&plane.sifted->slope_squares, squares);
}

struct Drawing {
    u8 values[MAX_CLASSES];
    int classes, left_out, packed, mean;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    draw_kept(const __grid_constant__ Batch<Objects> batch, const Solution *solutions,
              const __grid_constant__ Drawing drawing, int least_edge) {
    const Objects &plane = batch.tiles[blockIdx.y];
    __shared__ Counters<MAX_CLASSES> lost;
    __shared__ u8 values[MAX_CLASSES];
    if (int(threadIdx.x) < drawing.classes)
        values[threadIdx.x] = drawing.mean
                                  ? mean_level(solutions[plane.slot], threadIdx.x, drawing.classes)
                                  : drawing.values[threadIdx.x];
    lost.clear();
    // Sharp outlines weigh more in this mean, so that bleed-through barely lowers it.
    const u64 slopes = plane.sifted->slopes;
    const int needed = slopes ? int(plane.sifted->slope_squares / slopes) * least_edge : -100;

    for_each_run(plane.height, plane.width, [&](int y, int x) {
        int label = plane.label(y, x);
        if (plane.has(y, x)) {
            const int root = plane.links[y * plane.width + x];
            if (plane.areas[root] < plane.least_size ||
                (int(plane.steepest[root]) - 1) * 100 < needed) {
                lost.count(label);
                label = plane.background;
            }
        }
        const int value = x >= plane.width    ? 0
                          : label == LEFT_OUT ? drawing.left_out
                                              : values[label];
        if (drawing.packed) {
            // Mirrored within each eight, so that the first pixel is the highest bit.
            const u32 eight =
                __ballot_sync(ALL_LANES, __shfl_xor_sync(ALL_LANES, value, 7)) >> x % WARP;
            if (x % 8 == 0 && x < plane.width)
                plane.output[y * ((plane.width + 7) / 8) + x / 8] = eight;
        } else if (x < plane.width) {
            plane.output[y * plane.width + x] = value;
        }
    });
    lost.add_to(plane.sifted->lost);
}
