// Minima, maxima and openings on the grid of cells.
#pragma once
#include "sheet.cuh"

constexpr int SOLID_INK = 40, SOLID_BRIGHT = 150;  // As in gpuseg/cpu/prepare/background.py.

// EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
template <bool Lowest, bool Across>
__device__ inline int slide(const Grid &grid, int y, int x, int reach) {
    const int centre = Across ? x : y, length = Across ? grid.width : grid.height;
    const int first = max(centre - reach, 0), last = min(centre + reach, length - 1);
    const int *from = Across ? &grid.at(y, first) : &grid.at(first, x);
    const int step = Across ? 1 : grid.width;
    int best = EMPTY;
#pragma unroll 4
    for (int i = first; i <= last; ++i, from += step)
        best = Lowest ? int(min(u32(best), u32(*from))) : max(best, *from);
    return best;
}

// The least cell within `reach`, and then the greatest within one more. On a page the window may
// hang over the edge, which makes a black border of any width background.
struct Opening {
    int reach, overhang;
    Grid wide, floor, tall;  // After each of the first three passes; the last reuses the first.

    __device__ Opening(const Grid &means, int *room, int reach, bool dark)
        : reach(reach), overhang(dark ? reach : 0) {
        floor = {room, means.width + 2 * overhang, means.height + 2 * overhang};
        wide = {floor.end(), floor.width, means.height};
        tall = {floor.end(), means.width, floor.height};
    }

    __device__ int *end() const { return floor.end() + (floor.end() - floor.cells); }

    __device__ void pass(int number, const Grid &means) const {
        const Grid made = number == 0 ? wide : number == 1 ? floor : tall;
        for_each_place(made.height, made.width, [&](int y, int x) {
            made.at(y, x) = number == 0   ? slide<true, true>(means, y, x - overhang, reach)
                            : number == 1 ? slide<true, false>(wide, y - overhang, x, reach)
                                          : slide<false, true>(floor, y, x + overhang, reach + 1);
        });
    }

    __device__ int result(int y, int x) const {
        return slide<false, false>(tall, y + overhang, x, reach + 1);
    }
};
