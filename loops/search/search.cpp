// The search's kernels on the host, and its own form of the summed-area tables.
#define CLASSES MAX_CLASSES
#include "../../kernels/search/exact.cu"
#include "../../kernels/search/heuristic.cu"
#include "../../kernels/search/polish.cu"
#include "../../kernels/search/solution.cu"

static void sum_quadrants(const u64 *counts, Tables &tables) {
    vectorised([&] {
        static const Sums nothing[LEVELS]{};
        for (int g = 0; g < LEVELS; ++g) {
            const Sums *above = g ? tables.quadrant[g - 1] : nothing;
            Sums row{};
            for (int m = 0; m < LEVELS; ++m) {
                if (const u64 count = counts[g * LEVELS + m]) row = row + Sums::of(count, g, m);
                tables.quadrant[g][m] = above[m] + row;
            }
        }
    });
}

static void sum_tables(const Tally *tallies, Tables *tables) {
    sum_quadrants(tallies[blockIdx.y].counts, tables[blockIdx.y]);
}

static void score_chains(View<const u64> histogram, Criterion criterion, View<const int> chains,
                         View<double> scores) {
    require(histogram.height == LEVELS * LEVELS && histogram.stride == sizeof(u64));
    require(chains.height == scores.height && chains.width < MAX_CLASSES);
    std::vector<Tables> tables(1);
    sum_quadrants(histogram[0], tables[0]);
    const ThresholdObjective<Chains> objective({2 * int(chains.width)}, {tables[0], criterion},
                                               find_occupied(tables[0]));
    for (i64 i = 0; i < chains.height; ++i) scores.item(i) = objective.score(chains[i]);
}

static void set_main_thread(unsigned long thread) { main_thread = thread; }

EXPORT(score_chains, score_chains);
EXPORT(set_main_thread, set_main_thread);
static const bool exported_kernels[] = {BLOCK_KERNEL(sum_tables, ), BLOCK_KERNEL(scan, ),
                                        BLOCK_KERNEL(read_chain, ), BLOCK_KERNEL(search, ),
                                        BLOCK_KERNEL(polish, ),     BLOCK_KERNEL(conclude, )};
