// Gives a page back the headlines and panels that are too wide for flattening to see.
#include "components.cuh"

struct Solids {
    Components regions;  // Its classes are the marks, and its one sum is the signed vote.
    u8 *marks;
    const u8 *classes;
};

// Leaves the marks that the threshold took for paper, and shows where pixels are left out.
extern "C" __global__ void __launch_bounds__(THREADS)
    mask_solids(const __grid_constant__ Batch<Solids> batch, int background) {
    const Solids &solids = batch.strips[blockIdx.y];
    for_each_place(solids.regions.height, solids.regions.width, [&](int y, int x) {
        const int pixel = y * solids.regions.width + x, found = solids.classes[pixel];
        if (found != background) solids.marks[pixel] = covered_mark(found);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    vote_on_solids(const __grid_constant__ Batch<Solids> batch) {
    const Components &plane = batch.strips[blockIdx.y].regions;
    for_each_object_pixel(plane, [&](int y, int x, Run) {
        const int root = plane.links[y * plane.width + x] = plane.root(y * plane.width + x);
        const int vote = solid_vote(plane.around(y, x));
        if (vote) atomicAdd(&plane.sum(0, root), u32(vote));
    });
}

// Afterwards a mark is 1 for ink, and else 0.
extern "C" __global__ void __launch_bounds__(THREADS)
    choose_solids(const __grid_constant__ Batch<Solids> batch) {
    const Solids &solids = batch.strips[blockIdx.y];
    const Components &plane = solids.regions;
    for_each_place(plane.height, plane.width, [&](int y, int x) {
        const int pixel = y * plane.width + x;
        solids.marks[pixel] = plane.has(y, x) && int(plane.sum(0, plane.links[pixel])) >= MAJORITY;
    });
}
