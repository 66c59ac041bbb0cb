// Counts what the DIBCO measures need, in masks of bits whose first pixel is a byte's lowest.
#include "../binding.h"
#include "../spreading.h"

constexpr int REACH = 2, SIDE = 2 * REACH + 1;

// Returns 64 of a row's pixels, with zeros beyond its end.
static u64 word_of(View<const u8> bits, i64 y, i64 word) {
    if (word < 0 || 8 * word >= bits.width) return 0;
    if (8 * word + 8 <= bits.width) return load_word(bits[y] + 8 * word);
    u8 tail[8] = {};
    std::copy(bits[y] + 8 * word, bits[y] + bits.width, tail);
    return load_word(tail);
}

// Returns the pixels that lie `dx` to the right of those in `own`.
static u64 shifted(u64 before, u64 own, u64 after, int dx) {
    return dx > 0 ? own >> dx | after << (64 - dx) : dx ? own << -dx | before >> (64 + dx) : own;
}

// For each `step` rows, a row of `alike` counts the wrong pixels whose truth is that of each of the
// 5 x 5 around them. `totals` gains the pixels that are found, true, and both.
static void count_errors(View<const u8> found, View<const u8> truth, i64 width, i64 step,
                         View<i64> alike, View<i64> totals) {
    require(found.fits(truth) && truth.width == (width + 7) / 8 && totals.height == 3);
    require(step > 0 && alike.height * step >= truth.height && alike.width == SIDE * SIDE);
    auto inside = [=](i64 word) {
        const i64 left = word < 0 ? 0 : max(width - 64 * word, i64(0));
        return left < 64 ? (1ull << left) - 1 : ~0ull;
    };
    vectorised([&] {
        i64 claimed = 0, wanted = 0, hits = 0;
        for (i64 y = 0; y < truth.height; ++y) {
            i64 *const counts = alike[y / step];
            for (i64 word = 0; 64 * word < width; ++word) {
                const u64 ours = word_of(found, y, word), own = word_of(truth, y, word);
                claimed += __builtin_popcountll(ours), wanted += __builtin_popcountll(own);
                hits += __builtin_popcountll(ours & own);
                if (ours == own) continue;
                const u64 edges[] = {inside(word - 1), inside(word), inside(word + 1)};
                for (i64 at = max(y - REACH, i64(0)); at <= min(y + REACH, truth.height - 1);
                     ++at) {
                    u64 near[3];
                    for (int i = 0; i < 3; ++i) near[i] = word_of(truth, at, word + i - 1);
                    UNROLLED
                    for (int dx = -REACH; dx <= REACH; ++dx)
                        counts[(at - y + REACH) * SIDE + dx + REACH] += __builtin_popcountll(
                            (ours ^ own) & shifted(edges[0], edges[1], edges[2], dx) &
                            ~(own ^ shifted(near[0], near[1], near[2], dx)));
                }
            }
        }
        totals.item(0) += claimed, totals.item(1) += wanted, totals.item(2) += hits;
    });
}

EXPORT(count_errors, count_errors);
