// Numbers a block's components in raster order. Its slices lie below each other as one plane.
#include "components.cuh"
#include "gather.cuh"

constexpr int CHUNK_WORDS = 32;

// The components' first pixels, a bit each, and how many come before each word and each chunk.
struct Roots {
    u32 *bits, *word_starts, *chunk_starts;
    int chunks, unused;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    mark_gaps(const u8 *classes, u8 *marks, int size, int background) {
    for_each_index(size, [&](int at) { marks[at] = !is_object(classes[at], background); });
}

extern "C" __global__ void __launch_bounds__(THREADS) start_labels(const Components plane) {
    for_each_object_pixel(plane, [&](int y, int x, Run run) {
        plane.links[y * plane.width + x] = y * plane.width + x - run.before;
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    join_labels(const Components plane, int height, int corners) {
    for_each_object_pixel(plane, [&](int row, int x, Run) {
        const int y = row < height ? row : row % height;
        plane.join_left(row, x);
        if (y) plane.join_row(row, x, row - 1, corners);
        if (row < height) return;
        plane.join_row(row, x, row - height, corners);
        if (corners && y) plane.join_row(row, x, row - height - 1, true);
        if (corners && y + 1 < height) plane.join_row(row, x, row - height + 1, true);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) start_basins(const Components plane) {
    for_each_object_pixel(
        plane, [&](int y, int x, Run) { plane.links[y * plane.width + x] = y * plane.width + x; });
}

// A basin is a component of the steps uphill.
extern "C" __global__ void __launch_bounds__(THREADS)
    join_basins(const Components plane, const Block block, const u32 *distance_map) {
    for_each_object_pixel(plane, [&](int row, int x, Run) {
        plane.join(row * plane.width + x,
                   uphill(block, distance_map, row / block.height, row % block.height, x));
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    mark_roots(const Components plane, const Roots roots) {
    for_each_object_pixel(plane, [&](int y, int x, Run) {
        const int pixel = y * plane.width + x, root = plane.root(pixel);
        if (root != pixel) {
            atomicMin(&plane.links[pixel], root);
            return;
        }
        atomicOr(&roots.bits[pixel / 32], 1u << pixel % 32);
        atomicAdd(&roots.chunk_starts[pixel / 32 / CHUNK_WORDS], 1u);
    });
}

// One block turns the chunks' counts into their starts, and puts the total after them.
extern "C" __global__ void __launch_bounds__(1024) start_chunks(const Roots roots) {
    __shared__ u32 totals[1024];
    const int share = roots.chunks / int(blockDim.x) + 1;
    const int first = threadIdx.x * share, end = min(first + share, roots.chunks + 1);
    u32 count = 0;
    for (int chunk = first; chunk < end; ++chunk) count += roots.chunk_starts[chunk];
    totals[threadIdx.x] = count;
    __syncthreads();
    count = 0;
    for (int other = 0; other < int(threadIdx.x); ++other) count += totals[other];
    for (int chunk = first; chunk < end; ++chunk) {
        const u32 own = roots.chunk_starts[chunk];
        roots.chunk_starts[chunk] = count;
        count += own;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) start_words(const Roots roots) {
    for_each_index(roots.chunks, [&](int chunk) {
        u32 count = roots.chunk_starts[chunk];
        for (int word = chunk * CHUNK_WORDS; count < roots.chunk_starts[chunk + 1]; ++word) {
            roots.word_starts[word] = count;
            count += __popc(roots.bits[word]);
        }
    });
}

// Turns each link, which leads straight to a root by now, into a label.
extern "C" __global__ void __launch_bounds__(THREADS)
    number_pixels(const Components plane, const Roots roots) {
    for_each_stretch(plane, [&](int y, int left, const int *classes) {
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; ++i) {
            const int x = left + i * WARP + threadIdx.x % WARP;
            if (x >= plane.width) continue;
            int &link = plane.links[y * plane.width + x], label = 0;
            if (plane.is_object(classes[i]))
                label = roots.word_starts[link / 32] +
                        __popc(roots.bits[link / 32] << (31 - link % 32));
            link = label;
        }
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    renumber(const Block block, const int *numbers, int *target) {
    for_each_index(block.size(), [&](int at) { target[at] = numbers[block.labels[at]]; });
}

// `counts` gains the classes that were painted over. What is left out stays so.
extern "C" __global__ void __launch_bounds__(THREADS)
    paint_labels(const Block block, const u8 *chosen, u8 *classes, u64 *counts, int value) {
    __shared__ Counters<MAX_CLASSES> painted;
    painted.clear();
    for_each_index(block.size(), [&](int at) {
        if (!chosen[block.labels[at]] || classes[at] == LEFT_OUT) return;
        painted.count(classes[at]);
        classes[at] = value;
    });
    painted.add_to(counts);
}
