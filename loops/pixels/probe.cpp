// The levels of a sample of an image's pixels.
#include "../binding.h"

static void count_levels(View<const u8> levels, View<const u8> valid, View<i64> counts) {
    require((!valid || valid.fits(levels)) && counts.height == 256);
    constexpr int LANES = 4;  // So that equal neighbours do not wait for each other.
    i64 own[256][LANES] = {};
    for (i64 y = 0; y < levels.height; ++y)
        for (i64 x = 0; x < levels.width; ++x)
            own[levels[y][x]][x % LANES] += !valid || valid[y][x];
    for (int level = 0; level < 256; ++level)
        for (const i64 count : own[level]) counts.item(level) += count;
}

EXPORT(count_levels, count_levels);
