// A patch with the rim around it, for stages that look at neighbours.
#pragma once
#include "strip.cuh"

constexpr int MISSING = 1 << 24;  // Above any sum of 49 levels, so that one sum counts both.

// The centre stands in for each neighbour that is MISSING from a sum.
__device__ inline int filled(u32 sum, int centre) { return sum % MISSING + sum / MISSING * centre; }

// These say which place stands for one beyond the frame.
struct Nearest {
    __device__ int operator()(int i, int length) const { return min(max(i, 0), length - 1); }
};
struct Mirrored {
    __device__ int operator()(int i, int length) const {
        return max(min(abs(i), (length - 1) - (abs(i) - (length - 1))), 0);
    }
};

template <class T, int Rim> struct Held {
    static constexpr int MARGIN = LINE_BYTES ? LINE_BYTES / sizeof(T) : Rim;
    static constexpr int PITCH = COLUMNS + 2 * MARGIN;
    T values[ROWS + 2 * Rim][PITCH];

    __device__ T &at(int y, int x) { return values[y + Rim][x + MARGIN]; }
    __device__ T at(int y, int x) const { return values[y + Rim][x + MARGIN]; }

    // `row(y)(x)` is a value of the whole plane.
    template <class Row, class Inside = Nearest>
    __device__ void load(Patch patch, int height, int width, Row row, Inside inside = {}) {
        auto near = [&](int y) { return row(inside(patch.top + y - Rim, height)); };
        by_rows(patch.rows + 2 * Rim, patch.columns, [&](int y) {
            return
                [=, to = &at(y - Rim, 0), from = near(y)](int x) { to[x] = from(patch.left + x); };
        });
        by_rows<2 * Rim>(patch.rows + 2 * Rim, 2 * Rim, [&](int y) {
            return [=, to = &at(y - Rim, 0), from = near(y)](int x) {
                x += x < Rim ? -Rim : patch.columns - Rim;
                to[x] = from(inside(patch.left + x, width));
            };
        });
    }

    __device__ void load(Patch patch, Grid grid) {
        load(patch, grid.height, grid.width,
             [&](int y) { return [row = grid.row(y)](int x) { return row[x]; }; });
    }

    // Combines all values within the rim's width of a place.
    template <class V, class Combine>
    __device__ V fold(int y, int x, V start, Combine combine) const {
        UNROLLED
        for (int dy = -Rim; dy <= Rim; ++dy) {
            UNROLLED
            for (int dx = -Rim; dx <= Rim; ++dx) start = combine(start, at(y + dy, x + dx));
        }
        return start;
    }

    // EMPTY is passed over: as unsigned it loses every minimum, and as signed every maximum.
    __device__ int least(int y, int x) const {
        return fold(y, x, EMPTY, [](u32 one, u32 other) { return min(one, other); });
    }
    __device__ T most(int y, int x) const {
        return fold(y, x, at(y, x), [](T one, T other) { return one < other ? other : one; });
    }
};
