// The basins of a distance map, and the saddles between them.
#include <unordered_map>
#include <utility>

#include "merging.h"
#include "runs.h"

static Block block_of(View<int> basins, int height, View<const u32> distance_map) {
    require(basins.fits(distance_map) && is_block(basins, height) &&
            is_block(distance_map, height));
    return {basins[0], int(basins.height / height), height, int(basins.width)};
}

// Numbers `basins`, which is 0 only in the background, in raster order. Returns how many runs they
// have, which may be more than `found` holds.
static i64 number_basins(View<int> table, int height, View<const u32> distance_map,
                         View<int> basins, View<int> found) {
    const Block block = block_of(basins, height, distance_map);
    const Runs runs(table, basins.height, basins.width);
    require(found.width == 4 && found.height);
    int *const links = block.labels;  // Until it has a number: the complement of a place uphill.
    // Taken backwards, the steps that lead forwards shorten to one.
    for (i64 index = runs.count - 1; index >= 0; --index) {
        const Run run = runs.first[index];
        runs.prefetch(basins, index - AHEAD, -1), runs.prefetch(distance_map, index - AHEAD, -1);
        const int z = run.row / height, y = run.row % height;
        for (int x = run.right - 1; x >= run.left; --x) {
            const int pixel = block.index(z, y, x),
                      higher = uphill(block, distance_map[0], z, y, x);
            links[pixel] = ~higher;
            links[pixel] = links[max(higher, pixel)];
        }
    }
    int count = 0, parts = 0;
    runs.walk(basins, [&](Run run) {
        for (int x = run.left, left = x, before = 0; x < run.right; ++x) {
            const int pixel = run.row * block.width + x;
            int end = pixel;
            while (links[end] < 0 && ~links[end] != end) end = ~links[end];
            const int number = links[end] < 0 ? ++count : links[end];
            for (int at = pixel; links[at] < 0;) at = ~std::exchange(links[at], number);
            if (std::exchange(before, number) != number) ++parts, left = x;
            *reinterpret_cast<Run *>(found.clamped(parts - 1)) = {run.row, left, x + 1, number};
        }
    });
    return parts;
}

// Returns how many saddles there are, which may be more than `found` holds.
static i64 find_saddles(View<int> table, int height, View<const u32> distance_map, View<int> basins,
                        View<u64> found) {
    const Block block = block_of(basins, height, distance_map);
    const Runs runs(table, basins.height, basins.width);
    require(found.width == 2);
    // Few pixels are near another basin in an earlier row. Each run's lie in this span.
    std::vector<std::pair<int, int>> spans(table.height, {block.width, 0});
    runs.for_each_contact(height, true, [&](Run &run, Run &other) {
        if (run.label == other.label) return;
        auto &[left, right] = spans[&run - runs.first];
        left = min(left, other.left - 1), right = max(right, other.right + 1);
    });
    std::unordered_map<u64, u32> saddles;
    auto last = saddles.end();  // Most passes are of the same pair as the one before.
    auto take = [&](u64 pair, u32 pass) {
        if (last == saddles.end() || last->first != pair) last = saddles.try_emplace(pair).first;
        last->second = max(last->second, pass);
    };
    auto span = spans.begin();
    runs.walk(basins, [&](Run run) {
        const auto [left, right] = *span++;
        const int z = run.row / height, y = run.row % height;
        for (int x = run.left; x == run.left || x < min(right, run.right); x = max(x + 1, left))
            for_each_pass(block, distance_map[0], z, y, x, take);
    });
    i64 count = 0;
    for (const auto &[pair, pass] : saddles)
        if (count++ < found.height) found[count - 1][0] = pair, found[count - 1][1] = pass;
    return count;
}

// Gives `objects` each basin's object, after a 0 for the background.
static void merge_basins(View<const u64> extents, View<const u64> passes, double dip, double least,
                         View<int> objects) {
    require(extents.width == Extent::FIELDS && passes.width == 2 &&
            objects.height == extents.height + 1);
    std::vector<Basin> basins(objects.height);
    for (i64 row = 0; row < extents.height; ++row)
        basins[row + 1] = {i64(extents[row][Extent::AREA]), i64(extents[row][Extent::PEAK])};
    std::vector<Saddle> saddles(passes.height);
    for (i64 row = 0; row < passes.height; ++row) {
        const u64 one = passes[row][0] >> 32, other = u32(passes[row][0]);
        require(max(one, other) < basins.size());
        saddles[row] = {int(one), int(other), i64(passes[row][1])};
    }
    const std::vector<int> numbers = merged(std::move(basins), std::move(saddles), dip, least);
    for (i64 at = 0; at < objects.height; ++at) objects.item(at) = numbers[at];
}

EXPORT(merge_basins, merge_basins);
EXPORT(number_basins, number_basins);
EXPORT(find_saddles, find_saddles);
