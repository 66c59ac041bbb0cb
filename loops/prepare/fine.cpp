// From grey values that are too wide for a table to fine levels.
#include "sheet.h"

#include "../../kernels/pixels/formulas.cuh"

template <class T>
static void scale_values(double low, double scale, int turn, View<const T> grey, View<u16> fine) {
    require(grey.fits(fine));
    for_each_span(grey.height, grey.width, [=](i64 y, i64 left, int length) {
        const T *from = grey[y] + left;
        u16 *__restrict to = fine[y] + left;
        for (int x = 0; x < length; ++x)
            to[x] = u16(clamped((from[x] - low) * scale + 0.5, FULL) ^ turn);
    });
}

EXPORT(scale_values, scale_values<float>, scale_values<double>, scale_values<int>);
