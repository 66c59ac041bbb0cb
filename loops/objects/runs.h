// Labels are held as runs; see gpuseg/cpu/objects/runs.py. A block's slices lie below each other.
#pragma once
#include "../binding.h"
#include "../spreading.h"

#include "../../kernels/objects/cleanup.cuh"
#include "../../kernels/objects/formulas.cuh"

struct Run {
    int row, left, right, label;
};

// Counts the pairs of pixels that share a side, and a corner, in runs of rows that follow each
// other.
inline void add_neighbours(Run run, Run other, u64 *shape) {
    auto overlap = [=](int shift) {
        return max(min(run.right + shift, other.right) - max(run.left + shift, other.left), 0);
    };
    shape[Shape::SIDES] += overlap(0);
    shape[Shape::CORNERS] += overlap(-1) + overlap(1);
}

constexpr i64 ANY = 1ll << 31, AHEAD = 8;
constexpr u64 LIMB = (1 << LIMB_BITS) - 1;

// Returns the exponent of a power of 2.
inline int power_of(double scale) { return int(__builtin_bit_cast(u64, scale) >> 52) - 1023; }

// Whether an array of two axes can be taken for a block with slices of this height.
template <class T> bool is_block(View<T> rows, int height) {
    return height > 0 && rows.height % height == 0 && rows.height * rows.width < ANY &&
           (rows.height == 1 || rows.stride == rows.width * i64(sizeof(T)));
}

// A table of runs in raster order, checked to lie within these rows, columns and labels.
struct Runs {
    Run *first;
    i64 count, top;

    Runs(View<int> table, i64 rows = ANY, i64 width = ANY, i64 labels = ANY, i64 top = 0)
        : first(reinterpret_cast<Run *>(table[0])), count(table.height), top(top) {
        require(table.width == 4 && (count < 2 || table.stride == sizeof(Run)));
        for (const Run *run = first; run < first + count; ++run)
            require(run->row >= (run > first ? run[-1].row : top) && run->row < top + rows &&
                    run->left >= 0 && run->left < run->right && run->right <= width &&
                    u32(run->label - 1) < labels);
    }

    // Visits the runs with their rows counted from `top`. `plane` is what they read, or None.
    template <class T, class Visit> void walk(View<T> plane, Visit visit) const {
        for (const Run *run = first; run < first + count; ++run) {
            prefetch(plane, run - first + AHEAD);
            visit(Run{int(run->row - top), run->left, run->right, run->label});
        }
    }

    // The processor cannot foresee where runs lie. Unless it is inlined, GCC drops this as idle.
    template <class T>
    __attribute__((always_inline)) void prefetch(View<T> plane, i64 index, int dy = 0) const {
        if (!plane || u64(index) >= u64(count)) return;
        const Run run = first[index];
        for (const int x : {run.left, run.left + (run.right - run.left) / 2, run.right - 1})
            __builtin_prefetch(plane.clamped(run.row - top + dy) + x);
    }

    // Calls `visit(run, other)` for the runs in earlier rows, of slices this high, that touch each.
    // With `across`, only those in earlier slices count.
    template <class Visit>
    void for_each_contact(int height, bool corners, Visit visit, bool across = false) const {
        const int rows_around[][2] = {{0, -1}, {-1, 0}, {-1, -1}, {-1, 1}};
        const int ways = !count || first[count - 1].row < height ? 1 : corners ? 4 : 2;
        for (int way = across; way < ways; ++way)
            for (Run *run = first, *near = first; run < first + count; ++run) {
                const auto [dz, dy] = rows_around[way];
                if (ways > 1 && u32(run->row % height + dy) >= u32(height)) continue;
                const int row = run->row + dz * height + dy, left = run->left - corners;
                while (near->row < row || (near->row == row && near->right <= left)) ++near;
                for (Run *other = near; other->row == row && other->left - corners < run->right;)
                    visit(*run, *other++);
            }
    }

    // Returns each run's piece, from 1 in raster order. A piece is runs of one label that touch.
    std::vector<int> pieces(int height, bool corners) const {
        std::vector<int> links(count);
        for (int index = 0; index < count; ++index) links[index] = index;
        auto root_of = [&](i64 index) {
            while (links[index] != index) index = links[index] = links[links[index]];
            return int(index);
        };
        for_each_contact(height, corners, [&](const Run &run, const Run &other) {
            if (run.label != other.label) return;
            const int one = root_of(&run - first), another = root_of(&other - first);
            links[max(one, another)] = min(one, another);
        });
        for (int index = 0, total = 0; index < count; ++index)
            links[index] = links[index] == index ? ++total : links[links[index]];
        return links;
    }
};

// Indices in the order of their groups, and where each group starts among them.
struct Groups {
    std::vector<i64> order, starts;
};

// Sorts `count` indices into `groups`, which `group_of` numbers from 1.
template <class GroupOf> Groups grouped(i64 count, i64 groups, GroupOf group_of) {
    Groups found{std::vector<i64>(count), std::vector<i64>(groups + 2)};
    for (i64 index = 0; index < count; ++index) ++found.starts[group_of(index) + 1];
    for (i64 group = 1; group <= groups; ++group) found.starts[group + 1] += found.starts[group];
    for (i64 index = 0; index < count; ++index)
        found.order[found.starts[group_of(index)]++] = index;
    return found;
}
