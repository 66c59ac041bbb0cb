// Settles each slot's thresholds: the user's, a special case, or the result of the search.
#include "../pixels/tally.cuh"
#include "occupied.cuh"
#include "score.cuh"
#include "solution.cuh"
#include "spike.cuh"

enum Source : int { GIVEN, EXACT, OPTIMISER };

struct Request {
    Range known;
    double given[MAX_CLASSES - 1][2];
    Source source;
    int classes;
    int exact_parts;   // What the exact search left for each slot: 0 if it did not run, up to 256.
    int constant_cut;  // An image of one level goes to the top class if that level is above this.
    int prepares, unused;
};

// One block of 256 threads for each slot. Thread j settles pair j.
extern "C" __global__ void __launch_bounds__(LEVELS)
    conclude(const Tally *tallies, const Tables *all_tables, const Found *all_exact,
             const Found *all_optimised, Solution *solutions, Solution *host_solutions,
             const __grid_constant__ Request request) {
    const Tables &tables = all_tables[blockIdx.y];
    const Occupied &occupied = find_occupied(tables);
    const int levels = occupied.count[0], lowest = levels ? occupied.levels[0][0] : 0;
    const Tally &tally = tallies[blockIdx.y];
    const Range range = settle_range(request.known, tally);
    const int level = threadIdx.x;
    const i64 count = request.prepares
                          ? i64(tally.sampled[level])
                          : pixels_up_to(tables, 0, level) - pixels_up_to(tables, 0, level - 1);
    const u32 matched = tally.matched;
    host_solutions[blockIdx.y].counts[level] = count;
    const bool spike = has_spike(count);
    const int j = min(int(threadIdx.x), request.classes - 2);
    constexpr int TOP = LEVELS - 1;

    const Found *exact = all_exact + blockIdx.y * request.exact_parts;
    Candidate optimum{INVALID, 0};
    if (request.exact_parts && levels >= request.classes) {
        const Found &part = exact[threadIdx.x % request.exact_parts];
        optimum = {part.score, part.pairs[j]};
        if (request.exact_parts > 1) optimum = block_best(optimum);
    }

    int s, t;
    i64 evaluations = 0;
    if (request.source == GIVEN) {
        const double grey = request.given[j][0], mean = request.given[j][1];
        const bool below_all = grey < range.low || mean < range.low;
        s = below_all ? -1 : range.level(grey);
        t = below_all ? -1 : range.level(mean);
    } else if (levels < request.classes) {
        s = t = levels < 2 && lowest > request.constant_cut ? -1 : TOP;
    } else if (levels == 2) {
        // The smallest t that keeps every pixel of the lower level in the low class.
        s = lowest;
        t = __syncthreads_count(tables.pixels(s, threadIdx.x) < tables.pixels(s, TOP));
    } else {
        const Found &found = request.source == EXACT ? *exact : all_optimised[blockIdx.y];
        const int pair = request.source == EXACT ? optimum.pair : found.pairs[j];
        s = pair / LEVELS;
        t = pair % LEVELS;
        evaluations = found.evaluations;
    }
    if (threadIdx.x != j) return;
    const Sums below = s < 0 ? Sums{} : tables.quadrant[s][t], whole = tables.whole();
    // Writing the host's copy from here is quicker than a download.
    Solution *const copies[] = {solutions + blockIdx.y, host_solutions + blockIdx.y};
    for (Solution *solution : copies) {
        solution->cuts[j] = {below.pixels, below.grey, below.mean, s, t};
        if (j) continue;
        solution->low = range.low;
        solution->high = range.high;
        solution->pixels = whole.pixels;
        solution->grey = whole.grey;
        solution->mean = whole.mean;
        solution->mean_squares = whole.mean_squares;
        solution->levels = levels;
        solution->lowest = lowest;
        solution->evaluations = evaluations;
        solution->optimum = optimum.score;
        solution->spike = spike;
        solution->matched = matched;
    }
}
