// The rounded mean of each pixel's window, a row of a panel at a time, with edge pixels repeated.
#pragma once
#include "../binding.h"
#include "../spreading.h"

constexpr int MOST_RADIUS = 15;
constexpr int MOST_SHORT_RADIUS = 7;  // Up to here, a window's sum fits 16 bits.

// Sums over the window. Those of each column move down a row at a time.
class WindowSums {
  public:
    WindowSums(View<const u8> plane, int radius) : plane(plane), radius(radius) {}

    void move_to(i64 y, Panel panel) {
        const int first = int(-min(i64(radius), panel.left));
        const int end = int(min(i64(panel.width + radius), plane.width - panel.left));
        u16 *__restrict sums = columns + MARGIN;
        if (y == panel.top) {
            std::fill(sums + first, sums + end, 0);
            for (i64 near = y - radius; near <= y + radius; ++near) {
                const u8 *__restrict row = plane.clamped(near) + panel.left;
                for (int x = first; x < end; ++x) sums[x] += row[x];
            }
        } else {
            const u8 *__restrict in = plane.clamped(y + radius) + panel.left;
            const u8 *__restrict out = plane.clamped(y - radius - 1) + panel.left;
            for (int x = first; x < end; ++x) sums[x] += in[x] - out[x];
        }
        std::fill(sums - radius, sums + first, sums[first]);
        std::fill(sums + end, sums + panel.width + radius, sums[end - 1]);
    }

    u16 of_three(int x) const {
        return columns[MARGIN + x - 1] + columns[MARGIN + x] + columns[MARGIN + x + 1];
    }

    const int *of_row(int width) {
        const u16 *sums = columns + MARGIN;
        if (radius <= MOST_SHORT_RADIUS) {  // Vectors add so few columns sooner than a running sum.
            alignas(64) u16 narrow[Panel::WIDTH];
            for (int x = 0; x < width; ++x) narrow[x] = sums[x];
            for (int near = 1; near <= radius; ++near)
                for (int x = 0; x < width; ++x) narrow[x] += sums[x - near] + sums[x + near];
            for (int x = 0; x < width; ++x) totals[x] = narrow[x];
            return totals;
        }
        int total = 0;
        for (int x = -radius; x < radius; ++x) total += sums[x];
        for (int x = 0; x < width; total -= sums[x++ - radius])
            totals[x] = total += sums[x + radius];
        return totals;
    }

  private:
    static constexpr int MARGIN = 32;  // A cache line, so that no store lies across two.
    View<const u8> plane;
    int radius;
    alignas(64) u16 columns[Panel::WIDTH + 2 * MARGIN];
    int totals[Panel::WIDTH];
};

// Levels are 0 wherever `valid`, if there is one, is 0.
class WindowMeans {
  public:
    WindowMeans(View<const u8> levels, View<const u8> valid, int window)
        : levels(levels), valid(valid), window(window), sums(levels, window / 2),
          counts(valid, window / 2) {}

    static void check(View<const u8> levels, View<const u8> valid, i64 top, i64 rows, int window) {
        require((!valid || valid.fits(levels)) && top >= 0 && top + rows <= levels.height);
        require(window >= 1 && window / 2 <= MOST_RADIUS);
    }

    // Call it for each of the panel's rows in turn.
    const u8 *row(i64 y, Panel panel) {
        if (window == 1) return levels[y] + panel.left;
        const int width = panel.width;
        sums.move_to(y, panel);
        if (window == 3 && !valid) {
            // 7282 / 65536 is a ninth, exactly enough for sums up to 9 * 255.
            for (int x = 0; x < width; ++x) means[x] = u8(u16(sums.of_three(x) + 4) * 7282u >> 16);
            return means;
        }
        const int *__restrict totals = sums.of_row(width);
        if (valid) {
            counts.move_to(y, panel);
            const int *__restrict counted = counts.of_row(width);
            for (int x = 0; x < width; ++x) means[x] = rounded(totals[x], max(counted[x], 1));
        } else {
            for (int x = 0, area = window * window; x < width; ++x)
                means[x] = rounded(totals[x], area);
        }
        return means;
    }

  private:
    // Floats divide in vectors, and for numbers this small they truncate as integers do.
    static u8 rounded(int total, int count) {
        return u8(int(float(total + count / 2) / float(count)));
    }

    View<const u8> levels, valid;
    int window;
    WindowSums sums, counts;
    alignas(64) u8 means[Panel::WIDTH];
};
