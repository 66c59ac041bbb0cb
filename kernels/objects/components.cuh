// The 8-connected components of the pixels of any class but the background's, by union-find over
// pixel numbers. A link only ever points to a smaller number, and is only ever lowered, so a
// component's root is its first pixel.
#pragma once
#include "../prepare/sheet.cuh"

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

    __device__ bool has(int y, int x) const {
        const int found = class_at(y, x);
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
