// Drops the objects that are too small, or blurred all round as bleed-through is.
#include "painter.cuh"

struct Objects {
    Components components;
    const u16 *contrast;  // `pitch` to a row; null if edges do not matter.
    const u8 *solids;     // Not 0 where the background becomes class 0; or null.
    u8 *mask, *dropped;   // The second is packed, or null.
    Slopes *slopes;
    int pitch, slot;
    u32 least_size;
    int sure_slope;
};

// The range of the contrasts around an object pixel that has background beside it, or else -1.
__device__ inline int outline_slope(const Objects &objects, int y, int x) {
    const Components &plane = objects.components;
    if (!is_beside(plane.around(y, x), plane.background)) return -1;
    int least = FULL, most = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) {
            if (plane.class_at(y + dy, x + dx) == LEFT_OUT) continue;
            const int contrast = objects.contrast[i64(y + dy) * objects.pitch + x + dx];
            least = min(least, contrast), most = max(most, contrast);
        }
    return most - least;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    weigh_objects(const __grid_constant__ Batch<Objects> batch) {
    const Objects &objects = batch.strips[blockIdx.y];
    const Components &plane = objects.components;
    u64 slopes = 0, squares = 0;
    for_each_object_pixel(plane, [&](int y, int x, Run run) {
        const int root = plane.root(y * plane.width + x);
        plane.links[y * plane.width + x] = root;
        // Reading first spares a large object's root most of the atomics.
        if (!run.before && plane.sum(AREA, root) < objects.least_size)
            atomicAdd(&plane.sum(AREA, root), u32(run.from_here));
        const int slope = objects.contrast ? outline_slope(objects, y, x) : -1;
        if (slope < 0) return;
        slopes += slope, squares += u32(slope) * u32(slope);
        u32 &steepest = plane.sum(STEEPEST, root);
        if (steepest <= u32(slope)) atomicMax(&steepest, u32(slope + 1));
    });
    auto sum = [](u64 a, u64 b) { return a + b; };
    slopes = warp_reduce(slopes, sum), squares = warp_reduce(squares, sum);
    if (threadIdx.x % WARP || !slopes) return;
    atomicAdd(&objects.slopes->sum, slopes);
    atomicAdd(&objects.slopes->squares, squares);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    draw_kept(const __grid_constant__ Batch<Objects> batch, const Solution *solutions,
              u64 *all_lost, const __grid_constant__ Drawing drawing, int least_edge) {
    const Objects &objects = batch.strips[blockIdx.y];
    const Components &plane = objects.components;
    __shared__ Painter painter;
    painter.begin(drawing, solutions[objects.slot]);
    const int needed = objects.slopes->needed(least_edge, objects.sure_slope);

    for_each_stretch(plane, [&](int y, int left, const int *classes) {
        // All the reading comes first, so that the runs' loads overlap.
        const int first = left + threadIdx.x % WARP;
        int roots[RUNS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; ++i)
            roots[i] =
                plane.is_object(classes[i]) ? plane.links[y * plane.width + first + i * WARP] : -1;
        bool changes[RUNS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; ++i) {
            const int root = roots[i];
            changes[i] = root >= 0 ? is_removed(plane.sum(AREA, root), plane.sum(STEEPEST, root),
                                                objects.least_size, needed)
                                   : classes[i] == plane.background && objects.solids &&
                                         objects.solids[y * plane.width + first + i * WARP];
        }
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; ++i) {
            if (left + i * WARP >= plane.width) break;
            const int x = first + i * WARP;
            const bool is_dropped = changes[i] && roots[i] >= 0;
            if (changes[i]) painter.lost.count(classes[i]);
            if (objects.dropped) store_bit(objects.dropped, plane.width, y, x, is_dropped);
            const int label = is_dropped ? plane.background : changes[i] ? 0 : classes[i];
            painter.draw(drawing, objects.mask, plane.width, y, x, label);
        }
    });
    painter.end(all_lost, objects.slot);
}
