// Turns a plane of bytes, as of a photo that was taken upright, so that stages can go along its
// rows.
#include "../binding.h"
#include "../spreading.h"

constexpr int SIDE_BITS = 6, SIDE = 1 << SIDE_BITS, AREA = SIDE * SIDE;

// Interleaving a tile's halves rotates the bits of each byte's place by one. The last tiles overlap
// those before them.
static void transpose(View<const u8> from, View<u8> to) {
    require(from.height == to.width && from.width == to.height && min(to.width, to.height) >= SIDE);
    Turns turns{(to.height + SIDE - 1) / SIDE};
    on_free_cores(to.height * to.width / 4, [=, &turns] {
        alignas(64) u8 tile[AREA], other[AREA];
        auto interleave = [](const u8 *__restrict halves, u8 *__restrict mixed) {
            for (int i = 0; i < AREA / 2; ++i)
                mixed[2 * i] = halves[i], mixed[2 * i + 1] = halves[AREA / 2 + i];
        };
        for (i64 turn; turns.take(turn);)
            for (i64 left = 0; left < to.width; left += SIDE) {
                const i64 y = min(turn * SIDE, to.height - SIDE), x = min(left, to.width - SIDE);
                for (int i = 0; i < SIDE; ++i) std::memcpy(tile + i * SIDE, from[x + i] + y, SIDE);
                for (int i = 0; i < SIDE_BITS; i += 2)
                    interleave(tile, other), interleave(other, tile);
                for (int i = turn * SIDE - y; i < SIDE; ++i)
                    std::memcpy(to[y + i] + x, tile + i * SIDE, SIDE);
            }
    });
}

EXPORT(transpose, transpose);
