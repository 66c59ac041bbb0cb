// Takes away the dots and lines of one pixel that stand far out, such as a camera's hot ones.
#include "sheet.h"

template <class T> static void order(T &low, T &high) {
    const T least = min(low, high);
    high = max(low, high), low = least;
}

template <class T> static void order(T &a, T &b, T &c, T &d) {
    order(a, b), order(c, d), order(a, c), order(b, d), order(b, c);
}

// The rows have a pixel more at either end. Only those of `int` may have gaps.
template <class T>
static void despeckle_row(const T *above, const T *row, const T *below, int lone,
                          u16 *__restrict to, int length) {
    for (int x = 0; x < length; ++x) {
        const T own = row[x + 1];
        auto at = [=](T value) { return std::is_signed_v<T> && value == T(EMPTY) ? own : value; };
        T a = at(above[x]), b = at(above[x + 1]), c = at(above[x + 2]), d = at(row[x]);
        T e = at(below[x]), f = at(below[x + 1]), g = at(below[x + 2]), h = at(row[x + 2]);
        order(a, b, c, d), order(e, f, g, h);
        // The third from either end, of the two ordered halves together.
        const T low = min(min(c, g), min(max(a, f), max(b, e)));
        const T high = max(max(b, f), max(min(d, g), min(c, h)));
        const T nearest = min(max(own, low), high);
        const T distance = max(own, nearest) - min(own, nearest);
        to[x] = u16(lone * T(high - low) < distance ? nearest : own);
    }
}

template <class T>
static void despeckle_panel(Sheet sheet, int lone, View<u16> clean, Panel panel) {
    auto mirrored = [](i64 place, i64 length) {
        return max(min(place < 0 ? -place : place, 2 * (length - 1) - abs(place)), i64(0));
    };
    const i64 pitch = pitch_for(panel.width + 2);
    RowOf<T> ring(3 * pitch);
    auto held = [&](i64 y) { return &ring[(y + 3) % 3 * pitch]; };
    for (i64 y = panel.top - 2; y < panel.bottom; ++y) {
        sheet.read_around(y + 1, panel, 1, EMPTY, mirrored, held(y + 1));
        if (y >= panel.top)
            despeckle_row(held(y - 1), held(y), held(y + 1), lone, clean[y] + panel.left,
                          panel.width);
    }
}

static void despeckle(View<const u16> fine, View<const u8> valid, int lone, View<u16> clean) {
    require(clean.fits(fine));
    const Sheet sheet(fine, valid);
    for_each_panel(0, fine.height, fine.width, [&](Panel panel) {
        valid ? despeckle_panel<int>(sheet, lone, clean, panel)
              : despeckle_panel<u16>(sheet, lone, clean, panel);
    });
}

EXPORT(despeckle, despeckle);
