// Each pixel's class, drawn as bytes or packed bits.
#include "window.h"

// From bytes of 0 or 1, with 15 more of room after them. The first pixel is the highest bit.
static void pack(u8 *__restrict bytes, int width, u8 *__restrict packed) {
    alignas(64) u8 bits[Panel::WIDTH / 8];
    for (int x = 0; x < width; ++x) bytes[x] = -bytes[x];
    std::memset(bytes + width, 0, 15);
#pragma GCC unroll 4
    for (int i = 0; i < (width + 15) / 16; ++i) {
        const u32 both = top_bits(bytes + 16 * i);
        bits[2 * i] = u8(both), bits[2 * i + 1] = u8(both >> 8);
    }
    for (int i = 0; i < (width + 7) / 8; ++i) {
        u8 byte = u8(bits[i] << 4 | bits[i] >> 4);
        byte = (byte & 0x33) << 2 | (byte >> 2 & 0x33);
        packed[i] = (byte & 0x55) << 1 | (byte >> 1 & 0x55);
    }
}

static void store(u8 *bytes, Panel panel, bool packed, u8 *row) {
    if (packed) return pack(bytes, panel.width, row + panel.left / 8);
    std::memcpy(row + panel.left, bytes, panel.width);
}

static void check_output(View<u8> output, i64 rows, i64 width, bool packed) {
    require(output.height >= rows && output.width == (packed ? (width + 7) / 8 : width));
}

// Each pair that a pixel is above swaps one class's value for the next one's.
static void draw_classes(View<const u8> levels, View<const u8> valid, i64 top, i64 rows, int window,
                         View<const i64> pairs, View<const u8> values, bool packed,
                         View<u8> output) {
    WindowMeans::check(levels, valid, top, rows, window);
    check_output(output, rows, levels.width, packed);
    require(pairs.width == 2 && values.height == LEVELS && pairs.height < MAX_CLASSES);
    for_each_panel(top, rows, levels.width, [&](const Panel panel) {
        WindowMeans window_means(levels, valid, window);
        alignas(64) u8 drawn[Panel::WIDTH + 15];
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const u8 *__restrict own = levels[y] + panel.left;
            const u8 *__restrict means = window_means.row(y, panel);
            std::memset(drawn, values.item(0), panel.width);
            for (int pair = 0; pair < pairs.height; ++pair) {
                const u8 s = u8(pairs[pair][0]), t = u8(pairs[pair][1]);
                const u8 change = values.item(pair) ^ values.item(pair + 1);
                const u8 otherwise = pairs[pair][0] < 0 ? change : 0;
                for (int x = 0; x < panel.width; ++x)
                    drawn[x] ^= (own[x] > s) | (means[x] > t) ? change : otherwise;
            }
            if (const u8 *__restrict counts = valid ? valid[y] + panel.left : nullptr)
                for (int x = 0, left_out = values.item(LEFT_OUT); x < panel.width; ++x)
                    drawn[x] = counts[x] ? drawn[x] : u8(left_out);
            store(drawn, panel, packed, output[y - top]);
        }
    });
}

// Comparing with each class is quicker than a look-up, as long as there are few.
static void recolour(View<const u8> classes, int count, View<const u8> values, bool packed,
                     View<u8> output) {
    check_output(output, classes.height, classes.width, packed);
    require(values.height == LEVELS && count <= MAX_CLASSES);
    for_each_panel(0, classes.height, classes.width, [&](const Panel panel) {
        alignas(64) u8 drawn[Panel::WIDTH + 15];
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const u8 *__restrict own = classes[y] + panel.left;
            std::memset(drawn, values.item(LEFT_OUT), panel.width);
            for (u8 index = 0; index < count; ++index) {
                const u8 change = values.item(index) ^ values.item(LEFT_OUT);
                for (int x = 0; x < panel.width; ++x) drawn[x] ^= own[x] == index ? change : 0;
            }
            store(drawn, panel, packed, output[y]);
        }
    });
}

EXPORT(draw_classes, draw_classes);
EXPORT(recolour, recolour);
