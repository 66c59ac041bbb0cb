// Settles each slot's threshold: the user's, a special case, or the best candidate of the search.
#include "objective.cuh"
#include "solution.cuh"
#include "tally.cuh"

struct Request {
    Range known;
    double grey, mean;  // The user's threshold, used if no search left candidates.
    int candidates;     // For each slot; at most 256.
    int constant_cut;   // An image of one level goes to the high class if that level is above this.
};

// One block of 256 threads for each slot.
extern "C" __global__ void __launch_bounds__(LEVELS)
    conclude(const Tally *tallies, const Tables *all_tables, const Candidate *all_candidates,
             Solution *solutions, Request request) {
    const Tables &tables = all_tables[blockIdx.y];
    const Candidate *candidates = all_candidates + blockIdx.y * request.candidates;
    const Occupied &occupied = find_occupied(tables);
    const int levels = occupied.distinct[0], lowest = levels ? occupied.first[0] : 0;
    const Range range = settle_range(request.known, tallies[blockIdx.y]);
    constexpr int TOP = LEVELS - 1;

    int s, t;
    i64 evaluations = 0;
    if (!request.candidates) {
        const bool below_all = request.grey < range.low || request.mean < range.low;
        s = below_all ? -1 : range.level(request.grey);
        t = below_all ? -1 : range.level(request.mean);
    } else if (levels < 2) {
        s = t = lowest > request.constant_cut ? -1 : TOP;
    } else if (levels == 2) {
        // The smallest t that keeps every pixel of the lower level in the low class.
        s = lowest;
        t = __syncthreads_count(tables.pixels(s, threadIdx.x) < tables.pixels(s, TOP));
    } else {
        const int pair = block_best(candidates[threadIdx.x % request.candidates]).pair;
        s = pair / LEVELS;
        t = pair % LEVELS;
        evaluations = i64(candidates[0].evaluations) * request.candidates;
    }
    if (threadIdx.x) return;
    const Sums low = s < 0 ? Sums{} : tables.quadrant[s][t], whole = tables.whole();
    solutions[blockIdx.y] = {
        range.low,  range.high,         low.pixels, low.grey, low.mean, whole.pixels, whole.grey,
        whole.mean, whole.mean_squares, s,          t,        levels,   lowest,       evaluations};
}
