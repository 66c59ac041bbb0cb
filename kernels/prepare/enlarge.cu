// Enlarges fine levels a whole number of times, by bilinear interpolation.
#include "../stage.cuh"

struct Enlargement {
    const u16 *fine;
    const u8 *valid;  // Null if every pixel counts.
    u16 *large_fine;
    u8 *large_valid;
    int pitch, large_pitch, width, height;  // The last two are those before enlarging.
};

// Along one axis: the pixel in which a new one lies, the next nearest, and that one's 256ths.
struct Between {
    int own, other;
    u32 share;

    __device__ static Between at(int place, int scale, int length) {
        const int own = place / scale, offset = 2 * (place - own * scale) + 1 - scale;
        const int other = min(max(own + (offset < 0 ? -1 : 1), 0), length - 1);
        return {own, other, u32(128 * abs(offset) / scale)};
    }

    // A neighbour that is left out has no share.
    __device__ u32 mix(u32 first, u32 second, u32 counts) const {
        return first * (256 - share * counts) + second * share * counts;
    }
};

STAGE(enlarge, Enlargement, int scale) {
    const Enlargement strip = work.strip();
    constexpr int MOST_ROWS = ROWS / 2 + 3;
    __shared__ Between columns[COLUMNS];
    __shared__ u32 widened[MOST_ROWS][COLUMNS];
    __shared__ u8 counts[MOST_ROWS][COLUMNS];
    for_each_patch(work, strip.height * scale, strip.width * scale, [&](Patch patch) {
        const int first = max(patch.top / scale - 1, 0);
        const int end = min((patch.top + patch.rows - 1) / scale + 2, strip.height);
        each(1, patch.columns,
             [&](int, int x) { columns[x] = Between::at(patch.left + x, scale, strip.width); });
        either(strip.valid, [&](auto gaps) {
            by_rows(end - first, patch.columns, [&](int y) {
                return [&, y, start = i64(first + y) * strip.pitch](int x) {
                    const Between across = columns[x];
                    const i64 own = start + across.own, other = start + across.other;
                    widened[y][x] = across.mix(strip.fine[own], strip.fine[other],
                                               gaps ? strip.valid[other] : 1);
                    if (gaps) counts[y][x] = strip.valid[own];
                };
            });
            by_rows(patch.rows, patch.columns, [&](int y) {
                const Between down = Between::at(patch.top + y, scale, strip.height);
                return [&, down, own = down.own - first, other = down.other - first,
                        start = i64(patch.top + y) * strip.large_pitch + patch.left](int x) {
                    const u32 sum =
                        down.mix(widened[own][x], widened[other][x], gaps ? counts[other][x] : 1);
                    strip.large_fine[start + x] = (sum + 32768) >> 16;
                    if (gaps) strip.large_valid[start + x] = counts[own][x];
                };
            });
        });
    });
}
