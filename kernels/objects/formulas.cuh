// What is worked out for each pixel of an object, by the kernels and by the compiled loops alike.
// gpuseg/method/objects.py explains the terms.
#pragma once
#include "../numbers.cuh"

constexpr u32 FARTHEST = 65535;   // No distance is more.
constexpr int DISTANCE_BITS = 8;  // Below a distance's own, so that blurring rounds little.
constexpr int LIMB_BITS = 26;

// Fewer than 2^31 pixels. A page has a depth of 1.
struct Block {
    int *labels;
    int depth, height, width;

    __device__ int size() const { return depth * height * width; }
    __device__ int index(int z, int y, int x) const { return (z * height + y) * width + x; }

    __device__ int label(int z, int y, int x) const {
        const bool inside = u32(z) < u32(depth) && u32(y) < u32(height) && u32(x) < u32(width);
        return inside ? labels[index(z, y, x)] : 0;
    }
};

struct Place {
    int z, y, depth, height;
};

// Empty when every byte is 0. Sums wrap around, and a minimum is kept as its complement's maximum.
template <int Added, int Greatest> struct Sums {
    static constexpr int ADDED = Added, FIELDS = Added + Greatest;
    u64 fields[FIELDS];

    __device__ void take(int field, u64 value) {
        fields[field] = field < Added ? fields[field] + value : max(fields[field], value);
    }
};

struct Extent : Sums<1, 2> {
    enum { AREA, ON_FRAME, PEAK };

    // Takes `length` pixels of a row at once, whose highest `distance_map` is given.
    __device__ void add(const Block &block, const Place &place, int z, int y, int x,
                        u32 distance_map, int length = 1) {
        z += place.z, y += place.y;
        const bool on_lid = place.depth && (z == 0 || z == place.depth - 1);
        take(AREA, length);
        take(ON_FRAME,
             on_lid || y == 0 || y == place.height - 1 || x == 0 || x == block.width - length);
        take(PEAK, distance_map);
    }
};

struct Shape : Sums<11, 6> {
    // Where each kind of field starts. The two kinds of neighbours have one, and the others three.
    enum { FIRSTS, SQUARES = 3, PRODUCTS = 6, SIDES = 9, CORNERS, LOWEST, HIGHEST = 14 };

    __device__ void add(const Block &block, const Place &place, int z, int y, int x) {
        const u32 at[] = {u32(z + place.z), u32(y + place.y), u32(x)};
        for (int axis = 0; axis < 3; ++axis) {
            take(FIRSTS + axis, at[axis]);
            take(SQUARES + axis, u64(at[axis]) * at[axis]);
            take(PRODUCTS + axis, u64(at[axis]) * at[(axis + 1) % 3]);
            take(LOWEST + axis, ~u64(at[axis]));
            take(HIGHEST + axis, at[axis]);
        }
        if (place.depth) return;
        const int own = block.label(0, y, x);
        take(SIDES, (block.label(0, y, x - 1) == own) + (block.label(0, y - 1, x) == own));
        take(CORNERS,
             (block.label(0, y - 1, x - 1) == own) + (block.label(0, y - 1, x + 1) == own));
    }
};

struct Extremes : Sums<0, 2> {
    __device__ void add(double value) {
        if (value == value) take(0, ordered(-value)), take(1, ordered(value));
    }
};

struct Intensity : Sums<5, 0> {
    enum { MISSING = 4 };  // The pixels that are NaN.

    // `ruler` is the object's lowest value, and the factor that spreads its values over two limbs.
    __device__ void add(double value, const double *ruler) {
        if (value != value) return take(MISSING, 1);
        if (ruler[1] == 0) return;
        const double above = (value - ruler[0]) * ruler[1];
        const u64 parts[] = {u64(i64(above)), u64(i64(above * above * 0x1p-52))};
        for (int i = 0; i < 2; ++i) {
            take(2 * i, parts[i] & ((1 << LIMB_BITS) - 1));
            take(2 * i + 1, parts[i] >> LIMB_BITS);
        }
    }
};

// The squared distances along a line are the lower envelope of a parabola for each place (Meijster,
// Roerdink and Hesselink, 2000).
struct Parabolas {
    static constexpr i64 FAR = i64(FARTHEST) * FARTHEST;
    i64 reach, step;

    __device__ explicit Parabolas(i64 weight)
        : reach(FARTHEST / weight + 1), step(weight * weight) {}

    __device__ u32 height(i64 lowest, i64 offset) const {
        const i64 way = min(max(offset, -offset), 4 * reach), square = lowest + way * way * step;
        return u32(square < FAR ? square : FAR);
    }

    // How far past a parabola's place the next is the lower. Far apart, the middle does as well.
    __device__ i64 lead(i64 gap, i64 rise) const {
        if (gap > 2 * reach) return gap / 2 + 1;
        const i64 sum = rise + gap * gap * step;
        return sum / (2 * gap * step) + (sum >= 0);
    }
};

// Rounded down. A float is off by less than 1.
__device__ inline u32 distance_of(u32 square) {
    u32 root = min(u32(sqrtf(float(square))), FARTHEST);
    root -= root * root > square;
    root += root < FARTHEST && (root + 1) * (root + 1) <= square;
    return root << DISTANCE_BITS;
}

// The highest of an object pixel and those that share a face with it; the last of equals.
__device__ inline int uphill(const Block &block, const u32 *distance_map, int z, int y, int x) {
    u64 best = 0;
    auto consider = [&](int z, int y, int x) {
        if (!block.label(z, y, x)) return;
        const int pixel = block.index(z, y, x);
        best = max(best, u64(distance_map[pixel]) << 32 | pixel);
    };
    consider(z, y, x);
    for (int step = -1; step < 2; step += 2)
        consider(z + step, y, x), consider(z, y + step, x), consider(z, y, x + step);
    return int(u32(best));
}

// Calls `visit(pair of labels, height)` for each earlier neighbour that lies in another basin.
template <class Visit>
__device__ inline void for_each_pass(const Block &block, const u32 *distance_map, int z, int y,
                                     int x, Visit visit) {
    const int pixel = block.index(z, y, x), own = block.labels[pixel];
    // Of the 27 places around it in raster order, its own is 13, and its slice's start at 9.
    for (int place = z ? 0 : 9; place < 13; ++place) {
        const int at[] = {z + place / 9 - 1, y + place / 3 % 3 - 1, x + place % 3 - 1};
        const int other = block.label(at[0], at[1], at[2]);
        if (other && other != own)
            visit(u64(min(own, other)) << 32 | max(own, other),
                  min(distance_map[pixel], distance_map[block.index(at[0], at[1], at[2])]));
    }
}
