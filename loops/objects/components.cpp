// Connected components of the runs in a band.
#include "runs.h"

static int trailing_zeros(u64 word) {
#ifdef __GNUC__
    return __builtin_ctzll(word);
#else
    return int(std::log2(double(word & -word)));
#endif
}

// Calls `visit(x)` wherever a bit differs from the one before it. The row lies between zeros.
template <class Visit> static void for_each_change(const u8 *bits, i64 bytes, Visit visit) {
    u64 before = 0;
    for (i64 at = 0; at <= bytes; at += 8) {
        u8 tail[8] = {};
        if (at + 8 > bytes) std::copy(bits + at, bits + bytes, tail);
        const u64 word = load_word(at + 8 > bytes ? tail : bits + at);
        for (u64 changes = word ^ (word << 1 | before); changes; changes &= changes - 1)
            visit(8 * at + trailing_zeros(changes));
        before = word >> 63;
    }
}

static int find_runs(View<const u8> bits, int pitch, int gap, View<int> runs) {
    require(runs.height == 3 && bits.height * pitch < 1ll << 31);
    int *starts = runs[0], *ends = runs[1], *parents = runs[2], count = 0;
    for (int y = 0, upper = 0; y < bits.height; ++y) {
        const int first = count;
        bool is_open = false;
        for_each_change(bits[y], bits.width, [&](i64 x) {
            require(count < runs.width);
            is_open = !is_open;
            (is_open ? starts[count] : ends[count++]) = int(y * pitch + x + 1);
        });
        for (int run = first; run < count; ++run) {
            int root = parents[run] = run;
            while (upper < first && ends[upper] + pitch - gap < starts[run]) ++upper;
            for (int other = upper; other < first && starts[other] + pitch + gap <= ends[run];
                 ++other) {
                const int its_root = root_of(parents, other);
                parents[max(root, its_root)] = min(root, its_root);
                root = min(root, its_root);
            }
        }
        upper = first;
    }
    // A parent comes before its children, so it has its piece's number by their turn.
    for (int run = 0, pieces = 0; run < count; ++run)
        parents[run] = parents[run] == run ? pieces++ : parents[parents[run]];
    return count;
}

static void repaint(View<u8> classes, View<const int> runs, View<const u8> chosen, int value,
                    View<i64> counts) {
    require(counts.height == 256);
    for_each_run(runs, classes, 0, chosen.height, [&](i64 y, i64 left, i64 right, int piece) {
        if (!chosen.item(piece)) return;
        for (u8 *pixel = classes[y] + left; pixel < classes[y] + right; ++pixel)
            if (*pixel != LEFT_OUT) ++counts.item(*pixel), *pixel = u8(value);
    });
}

EXPORT(find_runs, find_runs);
EXPORT(repaint, repaint);
