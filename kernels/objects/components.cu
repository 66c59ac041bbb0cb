// Finds the components. Afterwards root() leads from any object pixel to its component's first.
#include "components.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    start_components(const __grid_constant__ Batch<Components> batch) {
    const Components &plane = batch.strips[blockIdx.y];
    for_each_object_pixel(plane, [&](int y, int x, Run run) {
        const int pixel = y * plane.width + x;
        plane.links[pixel] = pixel - run.before;
        for (int i = 0; !run.before && i < plane.summed; ++i) plane.sum(i, pixel) = 0;
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    join_components(const __grid_constant__ Batch<Components> batch) {
    const Components &plane = batch.strips[blockIdx.y];
    for_each_object_pixel(plane, [&](int y, int x, Run) {
        plane.join_left(y, x);
        plane.join_row(y, x, y - 1, true);
    });
}
