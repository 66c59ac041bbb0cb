// The sums over each label that its size and shape come from.
#include "gather.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    add_extents(const Block block, Extent *table, const Place place, const u32 *distance_map) {
    gather(block, table, [&](Extent &own, int, int z, int y, int x) {
        own.add(block, place, z, y, x, distance_map ? distance_map[block.index(z, y, x)] : 0);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    add_shapes(const Block block, Shape *table, const Place place) {
    gather(block, table,
           [&](Shape &own, int, int z, int y, int x) { own.add(block, place, z, y, x); });
}
