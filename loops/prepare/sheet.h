// What the loops of preparation share: planes with gaps, and histograms that threads add up.
#pragma once
#include "../binding.h"
#include "../spreading.h"

#include "../../kernels/prepare/formulas.cuh"

constexpr int CACHE_LINE = 64;

// A vector of numbers that straddles two cache lines takes twice as long to load or store.
template <class T> struct OnCacheLine {
    using value_type = T;
    static constexpr std::align_val_t LINE{CACHE_LINE};

    OnCacheLine() = default;
    template <class Other> OnCacheLine(OnCacheLine<Other>) {}

    T *allocate(size_t count) { return static_cast<T *>(operator new(count * sizeof(T), LINE)); }
    void deallocate(T *items, size_t) { operator delete(items, LINE); }
    bool operator==(OnCacheLine) const { return true; }
    bool operator!=(OnCacheLine) const { return false; }
};

template <class T> using RowOf = std::vector<T, OnCacheLine<T>>;
using Row = RowOf<int>;

// So that rows which follow each other in one buffer all start on a cache line.
inline i64 pitch_for(i64 length) {
    constexpr i64 PER_LINE = CACHE_LINE / sizeof(u16);  // Of the narrowest numbers that rows hold.
    return (length + PER_LINE - 1) / PER_LINE * PER_LINE;
}

constexpr int NARROW = 640;  // A dozen rows of so many pixels fit the first cache.

// The rows of a narrow panel are too short for the processor to fetch the next ahead by itself.
template <class T> void prefetch(View<T> plane, i64 y, Panel panel) {
#ifdef __GNUC__
    const T *row = plane.clamped(y) + panel.left;
    for (int x = 0; x < panel.width; x += CACHE_LINE / sizeof(T)) __builtin_prefetch(row + x, 0, 2);
#endif
}

// 16-bit values, of which only some may count.
struct Sheet {
    View<const u16> values;
    View<const u8> valid;

    Sheet(View<const u16> values, View<const u8> valid) : values(values), valid(valid) {
        require(values && (!valid || valid.fits(values)));
    }

    bool counts(i64 y, i64 x) const { return !valid || valid[y][x]; }

    // Part of a row, with `gap` for each pixel that is left out.
    template <class T> void read(i64 y, i64 left, i64 length, int gap, T *__restrict to) const {
        const u16 *from = values[y] + left;
        for (i64 x = 0; x < length; ++x) to[x] = from[x];
        if (!valid) return;
        const u8 *counted = valid[y] + left;
        for (i64 x = 0; x < length; ++x) to[x] = counted[x] ? to[x] : gap;
    }

    // With `rim` more on either side. `inside(place, length)` says what stands beyond the frame.
    template <class Inside, class T>
    void read_around(i64 y, Panel panel, int rim, int gap, Inside inside, T *to) const {
        y = inside(y, values.height);
        read(y, panel.left, panel.width, gap, to + rim);
        for (int step = 0; step < rim; ++step)
            for (const int x : {-1 - step, panel.width + step})
                read(y, inside(panel.left + x, values.width), 1, gap, to + rim + x);
    }
};

template <class T, class Pixel> bool is_grid_of(View<T> grid, View<Pixel> plane, int cell) {
    return cell > 0 && grid.height == (plane.height + cell - 1) / cell &&
           grid.width == (plane.width + cell - 1) / cell;
}

// Of whole numbers from 0 up. Doubles hold them exactly, and unlike integers divide in vectors.
inline int quotient(double dividend, int divisor) { return int(dividend / divisor); }

// `part * scale / whole` for a quotient of 16 bits. A float's guess is off by one at most.
inline int scaled(int part, int scale, int whole) {
    const int guess = int(float(part) * float(scale) / float(whole));
    const int rest = int(u32(part) * scale - u32(guess) * whole);
    return guess + (rest >= whole) - (rest < 0);
}

// As `bin_of` in kernels/prepare/sheet.cuh, by a float's exponent.
template <int Bits> int bin_of(int value) {
    const float number = float(value | 1 << Bits);
    int word;
    std::memcpy(&word, &number, sizeof word);
    const int shift = (word >> 23) - 127 - Bits;
    return (shift << Bits) + (value >> shift);
}

// One thread's histogram, which is added to `totals` in the end. Bin `Bins` is thrown away.
template <int Bins> class Counters {
  public:
    Counters(i64 *totals, std::mutex &merging) : totals(totals), merging(merging) {}

    ~Counters() {
        const std::lock_guard<std::mutex> lock(merging);
        for (int i = 0; i < Bins * LANES; ++i) totals[i / LANES] += counts[i];
    }

    // Counts `bin(x)` for each x below `length`. Lanes keep equal neighbours from waiting in turn.
    template <class Bin> void count(int length, Bin bin) {
        int *__restrict to = places.data();
        for (int x = 0; x < length; ++x) to[x] = bin(x) * LANES + (x & (LANES - 1));
        i64 *__restrict sums = counts.data();
#pragma GCC unroll 4
        for (int x = 0; x < length; ++x) ++sums[to[x]];
    }

  private:
    static constexpr int LANES = 4;
    i64 *totals;
    std::mutex &merging;
    std::vector<i64> counts = std::vector<i64>((Bins + 1) * LANES);
    Row places = Row(Panel::WIDTH);
};

inline bool has_bins(View<i64> histogram, i64 bins) {
    return histogram.height * histogram.width == bins &&
           histogram.stride == i64(histogram.width * sizeof(i64));
}

// Panels of a grid, with the threads that its pixels pay for.
template <class T, class Visit> void for_each_cell_panel(View<T> grid, int cell, Visit visit) {
    Panels panels(0, grid.height, grid.width);
    on_free_cores(panels.pixels() * cell * cell, [&] {
        for (Panel panel; panels.take(panel);) visit(panel);
    });
}
