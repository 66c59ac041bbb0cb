// Finds the runs of a mask, numbers their components, and draws them.
#include "runs.h"

static void mark_objects(View<const u8> classes, int background, int gaps, View<u8> is_marked) {
    require(is_marked.fits(classes));
    for_each_panel(0, classes.height, classes.width, [=](Panel panel) {
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const u8 *own = classes[y] + panel.left, bare = u8(background), flip = gaps != 0;
            u8 *__restrict to = is_marked[y] + panel.left;
            for (int x = 0; x < panel.width; ++x) to[x] = is_object(own[x], bare) ^ flip;
        }
    });
}

// Returns how many runs there are, which may be more than `table` holds.
static i64 find_runs(View<const u8> bits, View<int> table) {
    require(table.width == 4 && table.height);
    u64 ends = 0;
    for (int y = 0; y < bits.height; ++y)  // A row lies between zeros.
        for (u64 at = 0, before = 0, bytes = bits.width; at <= bytes; at += 8) {
            u8 tail[8] = {};
            if (at + 8 > bytes) std::copy(bits[y] + at, bits[y] + bytes, tail);
            const u64 word = load_word(at + 8 > bytes ? tail : bits[y] + at);
            for (u64 changes = word ^ (word << 1 | before); changes; changes &= changes - 1) {
                int *const run = table.clamped(ends / 2), x = 8 * at + __builtin_ctzll(changes);
                run[0] = y, run[3] = ends / 2 + 1, run[1 + ends++ % 2] = x;
            }
            before = word >> 63;
        }
    return ends / 2;
}

// Union-find: each run comes with a label of its own, which is then its link to an earlier run.
static int number_components(View<int> table, int height, int corners) {
    const Runs runs(table, ANY, ANY, table.height);
    auto link = [&](int label) -> int & { return runs.first[label - 1].label; };
    auto root_of = [&](int label) {
        while (link(label) != label) label = link(label) = link(link(label));
        return label;
    };
    runs.for_each_contact(height, corners, [&](Run run, Run other) {
        const int one = root_of(run.label), another = root_of(other.label);
        link(max(one, another)) = min(one, another);
    });
    int count = 0;
    for (int label = 1; label <= runs.count; ++label)
        link(label) = link(label) == label ? ++count : link(link(label));
    return count;
}

// `labels` starts in row `top`.
static void draw_runs(View<int> table, i64 top, View<int> labels) {
    Runs(table, labels.height, labels.width, ANY, top).walk(labels, [=](Run run) {
        std::fill(labels[run.row] + run.left, labels[run.row] + run.right, run.label);
    });
}

// `counts` gains the classes that were painted over. What is left out stays so.
static void paint_runs(View<int> table, View<const u8> chosen, int value, View<u8> classes,
                       View<i64> counts) {
    require(counts.height == 256);
    Runs(table, classes.height, classes.width, chosen.height).walk(View<u8>{}, [=](Run run) {
        if (!chosen.item(run.label - 1)) return;
        for (u8 *pixel = classes[run.row] + run.left; pixel < classes[run.row] + run.right; ++pixel)
            if (*pixel != LEFT_OUT) ++counts.item(*pixel), *pixel = u8(value);
    });
}

EXPORT(mark_objects, mark_objects);
EXPORT(find_runs, find_runs);
EXPORT(number_components, number_components);
EXPORT(draw_runs, draw_runs);
EXPORT(paint_runs, paint_runs);
