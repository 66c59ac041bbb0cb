// Sliding minima and maxima on the grid of cells. Each device has its own way: slide.cu is the
// card's, and loops/prepare/slide.cpp the host's.
#pragma once
#include "strip.cuh"

// An opening is what is left when all that is narrower than the window is taken away: the least
// within reach, and then the greatest within one more, so that interpolation leaves no rim along a
// step. On a page the window may hang over the edge, which makes a black border of any width
// background.
enum SlideKind { LEAST, GREATEST, OPENING, PAGE_OPENING };

struct Slide {
    int kind, source, target;  // The last two are grids.
    int radii;                 // 0 for no slide.
};

constexpr int TO_PEAK = -1;  // In place of radii, the strip's `peak_reach`.

struct Slides {
    Slide each[2];  // They must not depend on each other, and an opening comes first.
};

// Along one axis.
struct Window {
    int reach, overhang;

    // A window that is longer than the grid sees nothing more, but its overhang would take memory.
    __device__ Window(const FineStrip &strip, const Slide &slide, int cells)
        : reach(min(slide.radii == TO_PEAK ? strip.peak_reach : slide.radii * strip.reach,
                    cells - 1)),
          overhang(slide.kind == PAGE_OPENING ? reach : 0) {}
};

// EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
template <bool Lowest> __device__ inline int better(int one, int other) {
    return Lowest ? int(min(u32(one), u32(other))) : max(one, other);
}
