// Folds a page that has both light and dark marks about its ground, so that all become dark.
// gpuseg/cpu/prepare/fold.py explains the rule.
#include "opening.cuh"

// A median's 8 bits are found one by one, by counting the cells that reach each trial value.
__device__ inline void slide_median(const Grid &grid, const Grid &made, int reach, bool upright) {
    for_each_place(grid.height, grid.width, [&](int y, int x) {
        const int own = upright ? y : x, first = max(own - reach, 0);
        const int last = min(own + reach, (upright ? grid.height : grid.width) - 1);
        auto count_from = [&](int least) {
            int count = 0;
            for (int i = first; i <= last; ++i)
                count += grid.at(upright ? i : y, upright ? x : i) >= least;
            return count;
        };
        const int cells = count_from(0);
        int median = 0;
        for (int bit = 1 << 15; bit >= 1 << 8; bit >>= 1)
            if (2 * count_from(median | bit) >= cells) median |= bit;
        made.at(y, x) = cells ? median : EMPTY;
    });
}

// Launched after cell_means for passes 0 to 6: four medians, two for their extremes, and the fold.
extern "C" __global__ void __launch_bounds__(THREADS)
    fold(const __grid_constant__ Batch<Sheet> batch, int pass) {
    const Sheet &sheet = batch.tiles[blockIdx.y];
    if (!sheet.mixed) return;
    const Grid ground = sheet.grid(MEANS), least = sheet.grid(BACKGROUND), most = sheet.grid(PEAKS);
    const Grid rows = sheet.grid(SPARE), other_rows = sheet.grid(SPARE + 1);
    const int reach = GROUND_REACH * sheet.reach, slack = GROUND_SLACK * sheet.reach;
    if (pass == 0 || pass == 2) {
        slide_median(ground, rows, reach, false);
    } else if (pass == 1 || pass == 3) {
        slide_median(rows, ground, reach, true);
    } else if (pass == 4) {
        slide_across<true>(ground, rows, 0, slack);
        slide_across<false>(ground, other_rows, 0, slack);
    } else if (pass == 5) {
        slide_down<true>(rows, least, 0, slack);
        slide_down<false>(other_rows, most, 0, slack);
    } else {
        const int turn = sheet.negative ? FULL : 0;  // Whatever reads them turns them again.
        for_each_place(sheet.height, sheet.width, [&](int y, int x) {
            const int row = sheet.in_cells(y), column = sheet.in_cells(x);
            u16 &own = sheet.fine[sheet.place(y, x)];
            own = folded(own ^ turn, least.at(row, column), most.at(row, column)) ^ turn;
        });
    }
}
