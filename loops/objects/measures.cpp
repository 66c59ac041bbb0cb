// From each object's sums to its moments and intensities, which get a column for each object.
#include "runs.h"

// Sums wrap around, so they can be moved exactly to a pixel near the centroid. There they are
// small, unless the object is vast; then the covariances are NaN.
static void find_moments(View<const i64> areas, View<const u64> shapes, View<i64> boxes,
                         View<double> centroids, View<double> covariances) {
    const i64 count = areas.height;
    require(shapes.height == count && shapes.width == Shape::FIELDS && boxes.height == 6 &&
            centroids.height == 3 && covariances.height == 6 && boxes.width == count &&
            centroids.width == count && covariances.width == count);
    for (i64 object = 0; object < count; ++object) {
        const u64 *sums = shapes[object], area = areas.item(object);
        const u64 *firsts = sums + Shape::FIRSTS, *seconds = sums + Shape::SQUARES;
        u64 origin[3], moved[3];
        double offsets[3];
        i64 length = 0;
        for (int axis = 0; axis < 3; ++axis) {
            const i64 lowest = ~sums[Shape::LOWEST + axis], end = sums[Shape::HIGHEST + axis] + 1;
            const double centroid = double(firsts[axis]) / i64(area);
            boxes[axis][object] = lowest, boxes[3 + axis][object] = end;
            centroids[axis][object] = centroid;
            length = max(length, end - lowest);
            origin[axis] = i64(centroid + 0.5);
            moved[axis] = firsts[axis] - area * origin[axis];
            offsets[axis] = double(i64(moved[axis])) / i64(area);
        }
        const bool is_vast = i64(area) * (length / 2.0 * (length / 2.0)) >= 0x1p63;
        for (int pair = 0; pair < 6; ++pair) {
            const int one = pair % 3, other = (one + pair / 3) % 3;
            const i64 about =
                seconds[pair] - origin[one] * moved[other] - origin[other] * firsts[one];
            covariances[pair][object] =
                is_vast ? NAN : double(about) / i64(area) - offsets[one] * offsets[other];
        }
    }
}

static double unordered(u64 key) {
    key = key >> 63 ? key ^ 1ull << 63 : ~key;
    double value;
    std::memcpy(&value, &key, sizeof value);
    return value;
}

static void find_rulers(View<const u64> extremes, View<double> table) {
    require(table.fits(extremes) && table.width == 2);
    for (i64 object = 0; object < table.height; ++object) {
        const double negated = unordered(extremes[object][0]);
        const double span = unordered(extremes[object][1]) + negated;
        int exponent = 0;
        std::frexp(span, &exponent);
        table[object][0] = 0 - negated;
        table[object][1] =
            std::isfinite(span) ? std::ldexp(1.0, min(2 * LIMB_BITS - exponent, 1023)) : 0;
    }
}

// Moves the sums of whole numbers from the ruler that they share to each object's own. Returns
// false if one is so large that a double would round it, since how depends on the pixels
// themselves.
static bool change_rulers(View<const u64> extents, double lowest, double scale,
                          View<const double> rulers, View<u64> sums) {
    using u128 = unsigned __int128;
    require(extents.height == sums.height && rulers.height == sums.height && rulers.width == 2 &&
            sums.width == Intensity::FIELDS);
    bool is_exact = true;
    for (i64 object = 0; object < sums.height; ++object) {
        const int from = power_of(scale) - LIMB_BITS, to = power_of(rulers[object][1]) - LIMB_BITS;
        require(0 <= from && from <= to && to <= LIMB_BITS);
        u64 *const limbs = sums[object];
        const u64 step = i64(rulers[object][0] - lowest), before = limbs[1] >> from;
        const u64 after = before - step * extents[object][Extent::AREA];
        const u128 squares = (limbs[2] + (u128(limbs[3]) << LIMB_BITS)) >> 2 * from;
        const u128 moved = (squares - u128(step) * (before + after)) << 2 * to;
        limbs[1] = after << to, limbs[2] = u64(moved) & LIMB, limbs[3] = u64(moved >> LIMB_BITS);
        is_exact &= 2 * to >= LIMB_BITS || !(limbs[3] >> 53);
    }
    return is_exact;
}

// The rows of `columns` are the mean, sum and standard deviation.
static void find_intensities(View<const i64> areas, View<const double> rulers, View<const u64> sums,
                             View<double> columns) {
    const i64 count = areas.height;
    require(rulers.height == count && rulers.width == 2 && sums.height == count &&
            sums.width == Intensity::FIELDS && columns.height == 3 && columns.width == count);
    for (i64 object = 0; object < count; ++object) {
        const u64 *limbs = sums[object];
        const double area = areas.item(object) - limbs[Intensity::MISSING], limb = 1 << LIMB_BITS;
        const double factor = rulers[object][1] ? rulers[object][1] : NAN;
        const double above = i64(limbs[0]) + i64(limbs[1]) * limb, mean = above / area;
        const double variance = (i64(limbs[2]) + i64(limbs[3]) * limb) * limb * limb / area;
        const double total = columns[1][object] = rulers[object][0] * area + above / factor;
        columns[0][object] = total / area;
        columns[2][object] = std::sqrt(max(variance - mean * mean, 0.0)) / factor;
    }
}

EXPORT(find_moments, find_moments);
EXPORT(find_rulers, find_rulers);
EXPORT(change_rulers, change_rulers);
EXPORT(find_intensities, find_intensities);
