// The measures of gpuseg/method/pictures.py. In NumPy they would hold the GIL for a millisecond.
#include <algorithm>
#include <cmath>

#include "../binding.h"

namespace {

constexpr int BLOCKS = 32, AREA = BLOCKS * BLOCKS;

struct Blocks {
    float values[BLOCKS][BLOCKS] = {};

    float quantile(float share) const {
        std::vector<float> all(AREA);
        memcpy(all.data(), values, sizeof values);
        const auto place = all.begin() + int(share * AREA);
        std::nth_element(all.begin(), place, all.end());
        return *place;
    }
};

Blocks brightest(View<const u8> page, int colour) {
    Blocks blocks;
    for (i64 y = 0; y < page.height; ++y)
        for (i64 block = 0, x = 0; block < BLOCKS; ++block) {
            u8 most = 0;
            for (; x < (block + 1) * page.width / BLOCKS; ++x)
                most = max(most, page[y][x * page.samples + colour]);
            float &own = blocks.values[((y + 1) * BLOCKS - 1) / page.height][block];
            own = max(own, float(most));
        }
    return blocks;
}

}  // namespace

// Gives the most rough blocks in any `window` of blocks, and how many blocks are off-colour.
static void count_odd_blocks(View<const u8> page, double rough, int window, double off_colour,
                             View<int> counts) {
    require((page.samples == 1 || page.samples == 3) && counts.height == 2);
    require(min(page.height, page.width) >= BLOCKS && window > 0 && window <= BLOCKS - 2);
    Blocks colours[3], grey, hues[2];
    for (int i = 0; i < 3; ++i) colours[i] = i < page.samples ? brightest(page, i) : colours[0];
    for (int y = 0; y < BLOCKS; ++y)
        for (int x = 0; x < BLOCKS; ++x) {
            auto at = [&](int i) { return colours[i].values[y][x]; };
            grey.values[y][x] = at(0) + at(1) + at(2);
            // The 16 steadies the hue of dark blocks.
            for (int i : {0, 1}) hues[i].values[y][x] = std::log((at(i + 1) + 16) / (at(i) + 16));
        }
    const double limit = rough * grey.quantile(0.9f);
    const float usual[2] = {hues[0].quantile(0.5f), hues[1].quantile(0.5f)};
    int sums[BLOCKS][BLOCKS] = {}, most = 0, off = 0;  // A summed-area table of rough blocks.
    for (int y = 0; y < BLOCKS; ++y)
        for (int x = 0; x < BLOCKS; ++x) {
            auto is_off = [&](int i) {
                return std::abs(hues[i].values[y][x] - usual[i]) > off_colour;
            };
            off += is_off(0) || is_off(1);
            if (min(x, y) == 0 || max(x, y) == BLOCKS - 1) continue;
            auto bends = [&](int down, int across) {
                const auto &own = grey.values;
                return std::abs(own[y - down][x - across] + own[y + down][x + across] -
                                2 * own[y][x]) > limit;
            };
            sums[y][x] =
                (bends(1, 0) && bends(0, 1)) + sums[y - 1][x] + sums[y][x - 1] - sums[y - 1][x - 1];
            if (const int top = y - window, left = x - window; min(top, left) >= 0)
                most = max(most, sums[y][x] - sums[top][x] - sums[y][left] + sums[top][left]);
        }
    counts.item(0) = most, counts.item(1) = off;
}

EXPORT(count_odd_blocks, count_odd_blocks);
