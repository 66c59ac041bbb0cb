// Fills the holes: 4-connected background that does not reach the frame. A pixel that is left out
// stays so, and lets the outside through as background does.
#include "painter.cuh"

// The components' one sum is their area, until that is over `largest`, or they reach the frame.
struct Gaps {
    Components plane;
    u8 *mask;
    int slot;
    u32 largest;
};

__device__ inline bool is_gap(const Components &plane, int y, int x) {
    return u32(y) < u32(plane.height) && u32(x) < u32(plane.width) && !plane.has(y, x);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    start_gaps(const __grid_constant__ Batch<Gaps> batch) {
    const Components &plane = batch.strips[blockIdx.y].plane;
    for_each_run(plane.height, plane.width, [&](int y, int x) {
        const Run run = Run::among(__ballot_sync(ALL_LANES, is_gap(plane, y, x)));
        if (!run.from_here) return;
        const int pixel = y * plane.width + x;
        plane.links[pixel] = pixel - run.before;
        if (!run.before) plane.sum(0, pixel) = 0;
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    join_gaps(const __grid_constant__ Batch<Gaps> batch) {
    const Components &plane = batch.strips[blockIdx.y].plane;
    for_each_place(plane.height, plane.width, [&](int y, int x) {
        if (!is_gap(plane, y, x)) return;
        const int pixel = y * plane.width + x;
        const bool left = is_gap(plane, y, x - 1);
        if (left && x % WARP == 0) plane.join(pixel, pixel - 1);
        if (is_gap(plane, y - 1, x) && !(left && is_gap(plane, y - 1, x - 1)))
            plane.join(pixel, pixel - plane.width);
    });
}

// Only where large holes stay open.
extern "C" __global__ void __launch_bounds__(THREADS)
    weigh_gaps(const __grid_constant__ Batch<Gaps> batch) {
    const Gaps &gaps = batch.strips[blockIdx.y];
    const Components &plane = gaps.plane;
    for_each_run(plane.height, plane.width, [&](int y, int x) {
        const Run run = Run::among(__ballot_sync(ALL_LANES, is_gap(plane, y, x)));
        if (!run.from_here || run.before) return;
        u32 &area = plane.sum(0, plane.root(y * plane.width + x));
        if (area <= gaps.largest) atomicAdd(&area, u32(run.from_here));
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    open_gaps(const __grid_constant__ Batch<Gaps> batch) {
    const Components &plane = batch.strips[blockIdx.y].plane;
    auto open = [&](int y, int x) {
        if (is_gap(plane, y, x)) atomicMax(&plane.sum(0, plane.root(y * plane.width + x)), ~0u);
    };
    for_each_place(2, plane.width, [&](int side, int x) { open(side * (plane.height - 1), x); });
    for_each_place(2, plane.height, [&](int side, int y) { open(y, side * (plane.width - 1)); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    draw_filled(const __grid_constant__ Batch<Gaps> batch, const Solution *solutions, u64 *all_lost,
                const __grid_constant__ Drawing drawing, int hole_class) {
    const Gaps &gaps = batch.strips[blockIdx.y];
    const Components &plane = gaps.plane;
    __shared__ Painter painter;
    painter.begin(drawing, solutions[gaps.slot]);
    for_each_run(plane.height, plane.width, [&](int y, int x) {
        int label = plane.class_at(y, x);
        if (label == plane.background &&
            plane.sum(0, plane.root(y * plane.width + x)) <= gaps.largest) {
            painter.lost.count(FILLED);
            label = hole_class;
        }
        painter.draw(drawing, gaps.mask, plane.width, y, x, label);
    });
    painter.end(all_lost, gaps.slot);
}
