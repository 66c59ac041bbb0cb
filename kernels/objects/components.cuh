// The 8-connected components of the pixels of any class but the background's, by union-find over
// pixel numbers. A link only ever points to a smaller number, and is only ever lowered, so a
// component's root is its first pixel.
#pragma once
#include "../prepare/strip.cuh"
#include "cleanup.cuh"

// A whole plane of fewer than 2^31 pixels.
struct Components {
    const u8 *classes;  // Like `links`, one for each pixel.
    int *links;
    u32 *sums;  // `summed` more such planes, for the caller: each is 0 at every root.
    int width, height, background, summed;

    __device__ u32 &sum(int index, int root) const {
        return sums[i64(index) * width * height + root];
    }

    __device__ int class_at(int y, int x) const {
        return u32(y) < u32(height) && u32(x) < u32(width) ? classes[y * width + x] : LEFT_OUT;
    }

    __device__ auto around(int y, int x) const {
        return [this, y, x](int dy, int dx) { return class_at(y + dy, x + dx); };
    }

    __device__ bool is_object(int found) const { return ::is_object(found, background); }
    __device__ bool has(int y, int x) const { return is_object(class_at(y, x)); }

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

    // Joins a pixel to those that it touches in an earlier row. Joins that a neighbour in the same
    // run makes anyway are passed over.
    __device__ void join_row(int y, int x, int row, bool corners) const {
        const int pixel = y * width + x, other = row * width + x;
        const bool left = has(y, x - 1), other_left = has(row, x - 1);
        if (has(row, x)) {
            if (!(left && other_left)) join(pixel, other);
        } else if (corners) {
            if (other_left && !left) join(pixel, other - 1);
            if (has(row, x + 1) && !has(y, x + 1)) join(pixel, other + 1);
        }
    }

    // Runs start out linked only within a warp's 32 pixels.
    __device__ void join_left(int y, int x) const {
        if (x % WARP == 0 && has(y, x - 1)) join(y * width + x, y * width + x - 1);
    }
};

// The run of object pixels around a lane, within its warp's 32.
struct Run {
    int before, from_here;

    // `lanes` has a bit for each object pixel.
    __device__ static Run among(u32 lanes) {
        const u32 gaps = ~lanes, lane = threadIdx.x % WARP;
        return {int(lane - (WARP - __clz(gaps & ((1u << lane) - 1)))),
                gaps >> lane ? __ffs(gaps >> lane) - 1 : int(WARP - lane)};
    }
};

constexpr int RUNS_AT_ONCE = 8;

// Like for_each_run, but RUNS_AT_ONCE at a time: `visit(y, first column, the lane's classes)`.
template <class Visit>
__device__ inline void for_each_stretch(const Components &plane, Visit visit) {
    for_each_run(plane.height, (plane.width + RUNS_AT_ONCE - 1) / RUNS_AT_ONCE,
                 [&](int y, int place) {
                     const int left = place / WARP * WARP * RUNS_AT_ONCE;
                     int classes[RUNS_AT_ONCE];
#pragma unroll
                     for (int i = 0; i < RUNS_AT_ONCE; ++i)
                         classes[i] = plane.class_at(y, left + i * WARP + place % WARP);
                     visit(y, left, classes);
                 });
}

// Visits each object pixel, with its `Run`. They are few, so a warp first gathers them into a list.
template <class Visit>
__device__ inline void for_each_object_pixel(const Components &plane, Visit visit) {
    __shared__ u32 lists[THREADS / WARP][RUNS_AT_ONCE * WARP];
    u32 *const list = lists[threadIdx.x / WARP];
    const int lane = threadIdx.x % WARP;
    for_each_stretch(plane, [&](int y, int left, const int *classes) {
        int count = 0;
#pragma unroll
        for (int i = 0; i < RUNS_AT_ONCE; ++i) {
            const bool is_object = plane.is_object(classes[i]);
            const u32 lanes = __ballot_sync(ALL_LANES, is_object);
            if (!lanes) continue;
            const Run run = Run::among(lanes);
            if (is_object)
                list[count + __popc(lanes & ((1u << lane) - 1))] =
                    (i * WARP + lane) << 16 | run.before << 8 | run.from_here;
            count += __popc(lanes);
        }
        if (!count) return;
        __syncwarp();
        for (int i = lane; i < count; i += WARP)
            visit(y, left + int(list[i] >> 16), Run{int(list[i] >> 8 & 255), int(list[i] & 255)});
        __syncwarp();
    });
}
