// The background and the local peak of a field of fluorescent cells, on the grid of cell means.
#include "held.cuh"

constexpr int CALM =
    6;  // Per cent of the typical contrast. Empty ground is no rougher somewhere nearby.
constexpr int SINK = 10;  // The background lies this many times the excess roughness under tissue.
constexpr int HAZE_REACH = 2;  // In cells; what is wider on both sides is haze, and no dim nucleus.
// The peak is this many times the haze, up to this per cent of the typical contrast.
constexpr int HAZE = 12, MOST_HAZE = 125;

enum FieldGrid { ROUGHNESS = SPARE, STEPS, OPENED_ROUGHNESS, GREATEST_STEPS, FLOORS = SPARE };

// The range in each 3 x 3: of the cells' heights above the narrow opening, and of that opening.
STAGE(find_roughness, FineStrip) {
    const FineStrip strip = work.strip();
    __shared__ Held<int, 1> held;
    const Grid means = strip.grid(MEANS), nears = strip.grid(BACKGROUND);
    for_each_patch(work, means.height, means.width, [&](Patch patch) {
        auto store_ranges = [&](Grid made) {
            each(patch.rows, patch.columns, [&](int y, int x) {
                const int range = held.most(y, x) - held.least(y, x);
                made.at(y, x) = held.at(y, x) == EMPTY ? EMPTY : range;
            });
        };
        held.load(patch, means.height, means.width, [&](int y) {
            return [mean = means.row(y), near = nears.row(y)](int x) {
                const int level = mean[x] - near[x] + FULL;
                return mean[x] == EMPTY ? EMPTY : level;
            };
        });
        store_ranges(strip.grid(ROUGHNESS).from(patch));
        held.load(patch, nears);
        store_ranges(strip.grid(STEPS).from(patch));
    });
}

// In place of settle_background. The narrow opening is lowered towards the wide one where it has
// found no empty ground. That is so in tissue, which is rough all over, and on a colony, which
// unlike the bright middle of uneven light rises mostly in one step.
STAGE(settle_field, FineStrip) {
    const FineStrip strip = work.strip();
    const int typical = strip.typical ? strip.typical : FULL;
    for_each_patch(work, strip.grid(0).height, strip.grid(0).width, [&](Patch patch) {
        auto grid = [&](int index) { return strip.grid(index).from(patch); };
        const Grid means = grid(MEANS), nears = grid(BACKGROUND), wides = grid(PEAKS);
        const Grid roughness = grid(OPENED_ROUGHNESS), steps = grid(GREATEST_STEPS);
        each(patch.rows, patch.columns, [&](int y, int x) {
            const int near = nears.at(y, x), wide = wides.at(y, x), mean = means.at(y, x);
            const int excess = roughness.at(y, x) - typical * CALM / 100;
            const bool is_colony =
                ((near - wide) * 100 > typical * SOLID_BRIGHT) & (2 * steps.at(y, x) > near - wide);
            const int background = is_colony ? wide : max(near - SINK * max(excess, 0), wide);
            nears.at(y, x) = background;
            wides.at(y, x) = mean == EMPTY ? EMPTY : max(mean - background, 0);
        });
    });
}

// In haze the peak is raised, so that only what is as bright as a nucleus counts there. Pass 0
// comes before find_peaks, while the grid of peaks holds contrasts, and pass 1 after it.
STAGE(find_haze, FineStrip, int pass) {
    const FineStrip strip = work.strip();
    __shared__ Held<int, HAZE_REACH> held;
    const Grid from = strip.grid(pass ? int(FLOORS) : PEAKS);
    const int most = min(strip.typical * MOST_HAZE / 100, FULL);
    for_each_patch(work, from.height, from.width, [&](Patch patch) {
        const Grid made = strip.grid(pass ? int(PEAKS) : FLOORS).from(patch);
        held.load(patch, from);
        either(pass, [&](auto raises) {
            each(patch.rows, patch.columns, [&](int y, int x) {
                made.at(y, x) = raises ? max(made.at(y, x), min(HAZE * held.most(y, x), most))
                                       : held.least(y, x);
            });
        });
    });
}
