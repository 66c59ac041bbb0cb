// From each object's sums to its moments and intensities. gpuseg/method/measures.py explains them.
#include <cmath>

#include "block.h"

static void find_moments(View<const i64> areas, View<const u64> shapes, View<i64> boxes,
                         View<double> centroids, View<double> covariances) {
    const i64 count = areas.height;
    require(shapes.height == count && shapes.width == Shape::FIELDS && boxes.height == 6 &&
            centroids.height == 3 && covariances.height == 6 && boxes.width == count &&
            centroids.width == count && covariances.width == count);
    for (i64 object = 0; object < count; ++object) {
        const u64 *sums = shapes[object], area = areas.item(object);
        u64 origin[3], moved[3];
        double offsets[3];
        i64 length = 0;
        for (int axis = 0; axis < 3; ++axis) {
            const i64 lowest = boxes[axis][object] = ~sums[11 + axis];
            length = max(length, (boxes[3 + axis][object] = sums[14 + axis] + 1) - lowest);
            origin[axis] = i64((centroids[axis][object] = double(sums[axis]) / i64(area)) + 0.5);
            moved[axis] = sums[axis] - area * origin[axis];
            offsets[axis] = double(i64(moved[axis])) / i64(area);
        }
        const bool is_vast = i64(area) * (length / 2.0 * (length / 2.0)) >= 0x1p63;
        for (int pair = 0; pair < 6; ++pair) {
            const int one = pair % 3, other = (one + pair / 3) % 3;
            const i64 about =
                sums[3 + pair] - origin[one] * moved[other] - origin[other] * sums[one];
            covariances[pair][object] =
                is_vast ? NAN : double(about) / i64(area) - offsets[one] * offsets[other];
        }
    }
}

static void find_intensities(View<const i64> areas, View<const double> rulers,
                             View<const u64> table, View<double> columns) {
    const i64 count = areas.height;
    require(rulers.height == count && rulers.width == 2 && table.height == count &&
            table.width == Intensity::FIELDS && columns.height == 3 && columns.width == count);
    for (i64 object = 0; object < count; ++object) {
        const u64 *limbs = table[object];
        const double area = areas.item(object), limb = 1 << LIMB_BITS;
        const double factor = rulers[object][1] ? rulers[object][1] : NAN;
        const double above = i64(limbs[0]) + i64(limbs[1]) * limb, mean = above / area;
        const double variance = (i64(limbs[2]) + i64(limbs[3]) * limb) * limb * limb / area;
        const double total = columns[1][object] = rulers[object][0] * area + above / factor;
        columns[0][object] = total / area;
        columns[2][object] = std::sqrt(max(variance - mean * mean, 0.0)) / factor;
    }
}

EXPORT(find_moments, find_moments);
EXPORT(find_intensities, find_intensities);
