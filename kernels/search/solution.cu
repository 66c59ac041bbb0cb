// Settles each slot's thresholds: the user's, a special case, or the result of the search.
#include "../block.cuh"
#include "../pixels/histogram.cuh"
#include "occupied.cuh"
#include "score.cuh"
#include "solution.cuh"
#include "spike.cuh"

enum Origin : int { GIVEN, EXACT, OPTIMISER };

struct Request {
    Range known;
    double given[MAX_CLASSES - 1][2];
    Cuts cuts;
    Origin source;
    int classes;
    int exact_parts;   // What the exact search left for each slot: 0 if it did not run.
    int constant_cut;  // An image of one level goes to the top class if that level is above this.
    int prepares;
    Criterion criterion;
};

// From the top class down, as the searches add them. Here an empty class adds nothing.
__device__ inline void add_terms(const Scorer &scorer, const Moments *cuts, int pairs,
                                 double &score, double &between) {
    Moments upper = scorer.whole();
#pragma unroll 1
    for (int j = pairs - 1; j >= -1; --j) {
        const Moments lower = j < 0 ? Moments{} : cuts[j], part = upper - lower;
        if (part.pixels > 0)
            score += scorer.term(part), between += spread(MEAN, part) / part.pixels;
        upper = lower;
    }
}

// One block for each slot.
KERNEL(conclude, (LEVELS), const Histogram *histograms, const Tables *all_tables,
       const Found *all_exact, const Found *all_optimised, Solution *solutions,
       Solution *host_solutions, const __grid_constant__ Request request) {
    __shared__ i64 counts[LEVELS];
    __shared__ Moments cuts[MAX_CLASSES - 1];
    const Tables &tables = all_tables[blockIdx.y];
    const Scorer scorer(tables, request.criterion);
    const Occupied &occupied = find_occupied(tables);
    const int levels = occupied.count[0], lowest = levels ? occupied.levels[0][0] : 0;
    const Histogram &histogram = histograms[blockIdx.y];
    const Range range = settle_range(request.known, histogram);
    const u32 matched = histogram.matched;
    // Writing the host's copy from here is quicker than a download.
    Solution *const copies[] = {solutions + blockIdx.y, host_solutions + blockIdx.y};
    each_thread<LEVELS>([&](int level) {
        copies[1]->counts[level] = counts[level] =
            request.prepares ? i64(histogram.sampled[level])
                             : pixels_up_to(tables, 0, level) - pixels_up_to(tables, 0, level - 1);
    });
    const bool spike = has_spike(counts);

    const Found *exact = all_exact + blockIdx.y * request.exact_parts;
    Candidate optimum{INVALID, 0};  // With its first pair.
    if (request.exact_parts && levels >= request.classes) {
#pragma unroll 1
        for (int part = threadIdx.x; part < request.exact_parts; part += blockDim.x)
            optimum = better(optimum, {exact[part].score, exact[part].pairs[0]});
        optimum = block_best(optimum);
    }

    constexpr int TOP = LEVELS - 1;
    // Two levels are parted at the smallest t that keeps all of the lower one in the low class.
    const int parting = levels == 2 ? tighten(tables, lowest * LEVELS + TOP) : 0;
    i64 evaluations = 0;
    each_thread<LEVELS>([&](int j) {
        if (j >= request.classes - 1) return;
        int pair = parting;  // Or -1, which every pixel is above.
        if (request.source == GIVEN) {
            const int grey = request.cuts.level(range, request.given[j][0]);
            const int mean = request.cuts.level(range, request.given[j][1]);
            pair = min(grey, mean) < 0 ? -1 : grey * LEVELS + mean;
        } else if (levels < request.classes) {
            pair = levels < 2 && lowest > request.constant_cut ? -1 : TOP * LEVELS + TOP;
        } else if (levels > 2) {
            const Found &found = request.source == EXACT ? *exact : all_optimised[blockIdx.y];
            pair = request.source == EXACT && j == 0 ? optimum.number : found.pairs[j];
            evaluations = found.evaluations;
        }
        const int s = pair < 0 ? -1 : pair / LEVELS, t = pair % LEVELS;
        const Sums below = pair < 0 ? Sums{} : tables.quadrant[s][t];
        cuts[j] = scorer.moments(below);
        for (Solution *solution : copies)
            solution->cuts[j] = {below.pixels, below.grey, below.mean, s, t};
    });
    __syncthreads();
    if (threadIdx.x) return;

    double score = 0, between = 0;
    add_terms(scorer, cuts, request.classes - 1, score, between);
    const Sums whole = tables.whole();
    for (Solution *solution : copies) {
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
        solution->score = score;
        solution->between = between;
        solution->spike = spike;
        solution->matched = matched;
    }
}
