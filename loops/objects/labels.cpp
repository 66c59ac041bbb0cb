// Numbers a block's components, and its basins, in raster order.
#include "../spreading.h"
#include "block.h"
#include "runs.h"

static int number_components(View<const u8> is_object, int corners, View<int> labels) {
    const Block block = block_of(labels, is_object);
    const int rows = block.depth * block.height, width = block.width;
    struct Run {
        int left, right;
    };
    std::vector<Run> runs;
    std::vector<int> parents, firsts(rows + 1);
    auto join_rows = [&](int row, int other) {
        for (int run = firsts[row], near = firsts[other]; run < firsts[row + 1]; ++run) {
            const int end = firsts[other + 1];
            while (near < end && runs[near].right + corners <= runs[run].left) ++near;
            for (int at = near; at < end && runs[at].left < runs[run].right + corners; ++at) {
                const int own = root_of(parents.data(), run), its = root_of(parents.data(), at);
                parents[max(own, its)] = min(own, its);
            }
        }
    };
    for (int row = 0; row < rows; ++row) {
        const u8 *const pixels = is_object[0] + i64(row) * width;
        auto next = [&](int from, int value) {
            const void *const found = memchr(pixels + from, value, width - from);
            return found ? int(static_cast<const u8 *>(found) - pixels) : width;
        };
        for (int x = next(0, 1); x < width; x = next(runs.back().right, 1)) {
            parents.push_back(int(runs.size()));
            runs.push_back({x, next(x, 0)});
        }
        firsts[row + 1] = int(runs.size());
        const int y = row % block.height, above = row - block.height;
        if (y) join_rows(row, row - 1);
        if (above < 0) continue;
        join_rows(row, above);
        if (corners && y) join_rows(row, above - 1);
        if (corners && y + 1 < block.height) join_rows(row, above + 1);
    }
    int count = 0;  // A parent comes before its children, so it has its label by their turn.
    for (int run = 0; run < int(runs.size()); ++run)
        parents[run] = parents[run] == run ? ++count : parents[parents[run]];
    for (int row = 0; row < rows; ++row) {
        int *const out = block.labels + i64(row) * width;
        std::fill(out, out + width, 0);
        for (int run = firsts[row]; run < firsts[row + 1]; ++run)
            std::fill(out + runs[run].left, out + runs[run].right, parents[run]);
    }
    return count;
}

// `basins` must hold zeros. The way uphill is followed as far as a pixel that has its number.
static int number_basins(View<int> labels, View<const u32> relief, View<int> basins) {
    const Block block = block_of(labels, relief, basins);
    int *const numbers = basins[0];
    int count = 0;
    std::vector<int> way;
    for_each_labelled_run(block, [&](int z, int y, int left, int right, int) {
        for (int x = left; x < right; ++x) {
            int pixel = block.index(z, y, x), at[] = {z, y, x};
            for (way.clear(); !numbers[pixel];) {
                way.push_back(pixel);
                const int step = uphill(block, relief[0], at[0], at[1], at[2]) - pixel;
                const int axis = abs(step) >= block.height * block.width ? 0
                                 : abs(step) >= block.width              ? 1
                                                                         : 2;
                if (!step) numbers[pixel] = ++count;
                at[axis] += step > 0 ? 1 : -1, pixel += step;
            }
            for (const int passed : way) numbers[passed] = numbers[pixel];
        }
    });
    return count;
}

static void look_up_labels(View<int> labels, View<const int> numbers, View<int> target) {
    const Block block = block_of(labels, target);
    if (target[0] != block.labels) std::fill(target[0], target[0] + block.size(), 0);
    for_each_labelled_run(block, [&](int z, int y, int left, int right, int label) {
        require(label > 0 && label < numbers.height);
        std::fill_n(target[0] + block.index(z, y, left), right - left, numbers.item(label));
    });
}

static void paint_labels(View<int> labels, View<const u8> chosen, int value, View<u8> classes,
                         View<i64> counts) {
    const Block block = block_of(labels, classes);
    for_each_labelled_run(block, [&](int z, int y, int left, int right, int label) {
        require(label > 0 && label < chosen.height);
        u8 *const row = classes[0] + block.index(z, y, 0);
        for (int x = left; x < right && chosen.item(label); ++x)
            if (row[x] < counts.height) ++counts.item(row[x]), row[x] = u8(value);
    });
}

EXPORT(number_components, number_components);
EXPORT(number_basins, number_basins);
EXPORT(look_up_labels, look_up_labels);
EXPORT(paint_labels, paint_labels);
