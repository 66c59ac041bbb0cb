// The background and the local peak, on a grid of cells whose size follows the radius. A window is
// at most 99 cells wide whatever the radius, and a larger radius has fewer cells.
#include "cells.cuh"
#include "held.cuh"

constexpr int SOLID_INK = 40;  // Per cent darker than the wide opening: solid ink, not a stain.

STAGE(cell_means, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ CellFolder<SumAndCount> folder;
    for_each_patch_of_cells(work, [&](Patch patch) {
        const Grid means = strip.grid(MEANS).from(patch);
        folder.fold(strip, strip.fine, strip.turn(), patch, [&](int y, int x, auto sum, int count) {
            const int mean =
                count == 4 ? int(sum + 2) >> 2 : quotient(sum + count / 2, max(count, 1));
            means.at(y, x) = count ? mean : EMPTY;
        });
    });
}

// The grids of background and peaks come in with a narrow and a wide opening. The wide one stands
// in where the narrow one has swallowed a solid object. The peaks go out as the cells' contrasts.
STAGE(settle_background, FineStrip, int dark) {
    const FineStrip strip = work.strip();
    const int typical = strip.typical ? strip.typical : FULL;
    for_each_patch(work, strip.grid(0).height, strip.grid(0).width, [&](Patch patch) {
        const Grid means = strip.grid(MEANS).from(patch),
                   nears = strip.grid(BACKGROUND).from(patch);
        const Grid wides = strip.grid(PEAKS).from(patch);
        each(patch.rows, patch.columns, [&](int y, int x) {
            const int near = nears.at(y, x), wide = wides.at(y, x);
            const int limit = dark ? (FULL - wide) * SOLID_INK : typical * SOLID_BRIGHT;
            nears.at(y, x) = (near - wide) * 100 > limit ? wide : near;
        });
        auto is_border = [&](int y, int x) { return FULL - nears.at(y, x) < strip.darkest_paper; };
        either(dark && any(patch.rows, patch.columns, is_border), [&](auto has_border) {
            each(patch.rows, patch.columns, [&](int y, int x) {
                const int mean = means.at(y, x), ground = nears.at(y, x);
                const int ink = ink_contrast(mean, ground, strip.darkest_paper, has_border);
                wides.at(y, x) = mean == EMPTY ? EMPTY : dark ? ink : max(mean - ground, 0);
            });
        });
    });
}

// Pass 0 takes the deepest cell of each 3 x 3. Pass 1 averages those, and adds a quarter, as cells
// are means.
STAGE(find_peaks, FineStrip, int pass) {
    const FineStrip strip = work.strip();
    __shared__ Held<int, 1> held;
    const Grid from = strip.grid(pass ? MEANS : PEAKS);
    for_each_patch(work, from.height, from.width, [&](Patch patch) {
        const Grid made = strip.grid(pass ? PEAKS : MEANS).from(patch);
        held.load(patch, from);
        if (pass == 0)
            return each(patch.rows, patch.columns,
                        [&](int y, int x) { made.at(y, x) = held.most(y, x); });
        each(patch.rows, patch.columns, [&](int y, int x) {
            const int own = held.at(y, x);
            const u32 sum = held.fold(
                y, x, 0, [&](int sum, int value) { return sum + (value == EMPTY ? own : value); });
            made.at(y, x) = own == EMPTY ? EMPTY : min(int(sum * 5 / 36), FULL);
        });
    });
}
