// The background and the local peak, on a grid of cells whose size follows the radius. A window is
// at most 195 cells wide whatever the radius, and a larger radius has fewer cells.
#include "cells.cuh"
#include "held.cuh"

constexpr int SOLID_INK = 40;  // Per cent darker than the wide opening: solid ink, not a stain.
constexpr int SHADE = 60;      // Per cent of the typical paper's brightness.
constexpr int TEXTURE_REACH = 5, TEXTURES = 5;

STAGE(cell_means, FineStrip, int target) {
    const FineStrip strip = work.strip();
    __shared__ CellFolder<SumAndCount> folder;
    for_each_patch_of_cells(work, [&](Patch patch) {
        const Grid means = strip.grid(target).from(patch);
        folder.fold(strip, strip.fine, strip.turn(), patch, [&](int y, int x, auto sum, int count) {
            const int mean =
                count == 4 ? int(sum + 2) >> 2 : quotient(sum + count / 2, max(count, 1));
            means.at(y, x) = count ? mean : EMPTY;
        });
    });
}

// How far the calmest 3 x 3 cells within reach stand out from the narrow opening. Writing has calm
// paper beside it, but the table under a page has none. It goes to SPARE, and only in the shade.
STAGE(find_texture, FineStrip) {
    const FineStrip strip = work.strip();
    // Patches are nearly square, since most are passed over and the rest have a wide rim.
    constexpr int REACH = TEXTURE_REACH, RIM = REACH + 1, TALL = 32, WIDEST = 128;
    constexpr int BROAD = WIDEST - 2 * RIM;
    using Cells = u16[TALL + 2 * RIM][WIDEST];
    __shared__ Cells one, other, mosts;
    const Grid means = strip.grid(MEANS), grounds = strip.grid(BACKGROUND);
    const int shade = level_at(strip, SHADE);
    auto visit = [&](Patch patch) {
        const Grid own = grounds.from(patch), textures = strip.grid(SPARE).from(patch);
        if (!any<WIDEST>(patch.rows, patch.columns,
                         [&](int y, int x) { return own.at(y, x) > shade; }))
            return;
        // One more than each cell's excess, or 0 if it is EMPTY or beyond the frame.
        const int rows = patch.rows + 2 * RIM, columns = patch.columns + 2 * RIM;
        by_rows<WIDEST>(rows, columns, [&](int y) {
            const int wanted = patch.top - RIM + y, row = min(max(wanted, 0), means.height - 1);
            return [&, y, mean = means.row(row), ground = grounds.row(row),
                    width = u32(means.width * (row == wanted))](int x) {
                const int at = patch.left - RIM + x;
                const int counts = -((u32(at) < width) & (mean[at] != EMPTY));
                one[y][x] =
                    min(max((mean[at] & counts) - (ground[at] & counts), 0) + 1, FULL) & counts;
            };
        });
        each<WIDEST>(rows - 2, columns, [&](int y, int x) {
            other[y][x] = max(max(one[y][x], one[y + 1][x]), one[y + 2][x]);
        });
        // Where there is no cell, this is FULL, which loses every minimum.
        each<WIDEST>(rows - 2, columns - 2, [&](int y, int x) {
            const u16 most = max(max(other[y][x], other[y][x + 1]), other[y][x + 2]);
            mosts[y][x] = u16(most - 1) | -u16(one[y + 1][x + 1] == 0);
        });
        auto least = [](auto value) {
            u16 found = FULL;
            UNROLLED
            for (int i = 0; i <= 2 * REACH; ++i) found = min(found, value(i));
            return found;
        };
        each<WIDEST>(patch.rows, columns - 2, [&](int y, int x) {
            other[y][x] = least([&](int i) { return mosts[y + i][x]; });
        });
        each<WIDEST>(patch.rows, patch.columns, [&](int y, int x) {
            textures.at(y, x) = least([&](int i) { return other[y][x + i]; });
        });
    };
    for_each_patch(work, means.height, means.width, visit, TALL, BROAD);
}

// The grids of background and peaks come in with a narrow and a wide opening. The wide one stands
// in where the narrow one has swallowed a solid object. The peaks go out as the cells' contrasts.
// On a page, the background in the shade takes in its texture.
STAGE(settle_background, FineStrip, int dark, int is_page) {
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
        const Grid textures = strip.grid(SPARE).from(patch);
        auto is_shaded = [&, shade = level_at(strip, SHADE)](int y, int x) {
            return (nears.at(y, x) > shade) & (means.at(y, x) != EMPTY);
        };
        if (is_page && any(patch.rows, patch.columns, is_shaded))
            each(patch.rows, patch.columns, [&](int y, int x) {
                const int texture = textures.at(y, x) & -is_shaded(y, x);
                nears.at(y, x) = min(nears.at(y, x) + TEXTURES * texture, FULL);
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

// Gives each cell of `target` what `filter(y, x)` makes of the 3 x 3 around it in `source`.
template <class Filter>
__device__ inline void filter_cells(const Work<FineStrip> &work, Held<int, 1> &held, int source,
                                    int target, Filter filter) {
    const Grid from = work.strip().grid(source), to = work.strip().grid(target);
    for_each_patch(work, from.height, from.width, [&](Patch patch) {
        const Grid made = to.from(patch);
        held.load(patch, from);
        each(patch.rows, patch.columns, [&](int y, int x) { made.at(y, x) = filter(y, x); });
    });
}

// Takes the deepest of each 3 x 3 cells. For so few, this is quicker than a slide.
STAGE(widen_cells, FineStrip, int source, int target) {
    __shared__ Held<int, 1> held;
    filter_cells(work, held, source, target, [&](int y, int x) { return held.most(y, x); });
}

// Takes so many quarters of the mean of each 3 x 3 cells.
STAGE(average_cells, FineStrip, int source, int target, int quarters) {
    __shared__ Held<int, 1> held;
    filter_cells(work, held, source, target, [&, quarters](int y, int x) {
        const int own = held.at(y, x);
        const u32 sum = held.fold(
            y, x, 0, [&](int sum, int value) { return sum + (value == EMPTY ? own : value); });
        return own == EMPTY ? EMPTY : min(int(sum * quarters / 36), FULL);
    });
}
