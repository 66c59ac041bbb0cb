// Takes away the dots and lines of one pixel that stand far out, such as a camera's hot ones.
#include "sheet.h"

static void order(int &low, int &high) {
    const int least = min(low, high);
    high = max(low, high), low = least;
}

static void order(int &a, int &b, int &c, int &d) {
    order(a, b), order(c, d), order(a, c), order(b, d), order(b, c);
}

static void despeckle_row(const int *above, const int *row, const int *below, int lone,
                          u16 *__restrict to, int length) {
    for (int x = 0; x < length; ++x) {
        const int own = row[x + 1];
        auto at = [=](int value) { return value == EMPTY ? own : value; };
        int a = at(above[x]), b = at(above[x + 1]), c = at(above[x + 2]), d = at(row[x]);
        int e = at(below[x]), f = at(below[x + 1]), g = at(below[x + 2]), h = at(row[x + 2]);
        order(a, b, c, d), order(e, f, g, h);
        // The third from either end, of the two ordered halves together.
        const int low = min(min(c, g), min(max(a, f), max(b, e)));
        const int high = max(max(b, f), max(min(d, g), min(c, h)));
        const int nearest = min(max(own, low), high);
        const int is_lone = (lone * (high - low) - abs(own - nearest)) >> 31;
        to[x] = u16(own + ((nearest - own) & is_lone));
    }
}

static void despeckle(View<const u16> fine, View<const u8> valid, int lone, View<u16> clean) {
    require(clean.fits(fine));
    const Sheet sheet(fine, valid);
    auto mirrored = [](i64 place, i64 length) {
        return max(min(place < 0 ? -place : place, 2 * (length - 1) - abs(place)), i64(0));
    };
    for_each_panel(
        0, fine.height, fine.width,
        [&](Panel panel) {
            Row ring(3 * (panel.width + 2));
            auto held = [&](i64 y) { return &ring[(y + 3) % 3 * (panel.width + 2)]; };
            for (i64 y = panel.top - 2; y < panel.bottom; ++y) {
                sheet.read_around(y + 1, panel, 1, EMPTY, mirrored, held(y + 1));
                if (y >= panel.top)
                    despeckle_row(held(y - 1), held(y), held(y + 1), lone, clean[y] + panel.left,
                                  panel.width);
            }
        },
        2 * NARROW);
}

EXPORT(despeckle, despeckle);
