// Finds the components. Afterwards root() leads from any object pixel to its component's first.
#include "components.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    start_components(const __grid_constant__ Batch<Components> batch) {
    const Components &plane = batch.tiles[blockIdx.y];
    for_each_object_pixel(plane, [&](int y, int x, Run run) {
        const int pixel = y * plane.width + x;
        plane.links[pixel] = pixel - run.before;
        for (int i = 0; !run.before && i < plane.summed; ++i) plane.sum(i, pixel) = 0;
    });
}

// Joins that a neighbour in the same run makes anyway are passed over.
extern "C" __global__ void __launch_bounds__(THREADS)
    join_components(const __grid_constant__ Batch<Components> batch) {
    const Components &plane = batch.tiles[blockIdx.y];
    for_each_object_pixel(plane, [&](int y, int x, Run) {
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
