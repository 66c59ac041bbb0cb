// Finds the runs of a mask, numbers their components, and draws them.
#include "runs.h"

// Sets a bit for each pixel of an object, or else of the `gaps`. The first is a byte's lowest.
static void mark_objects(View<const u8> classes, int background, int gaps, View<u8> bits) {
    require(bits.height == classes.height && bits.width == (classes.width + 7) / 8);
    for_each_panel(0, classes.height, classes.width, [=](Panel panel) {
        u8 marks[Panel::WIDTH + 7];
        std::fill_n(marks + panel.width, 7, 0);
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const u8 *own = classes[y] + panel.left, bare = u8(background), flip = gaps != 0;
            u8 *__restrict to = bits[y] + panel.left / 8;
            for (int x = 0; x < panel.width; ++x) marks[x] = is_object(own[x], bare) ^ flip;
            for (int byte = 0; byte < (panel.width + 7) / 8; ++byte)
                to[byte] = u8(load_word(marks + 8 * byte) * 0x0102040810204080u >> 56);
        }
    });
}

// Returns how many runs there are. They go into `table` as far as it has room, if there is one.
static i64 find_runs(View<const u8> bits, View<int> table) {
    require(!table || (table.width == 4 && table.height));
    u64 count = 0;
    vectorised([&count, bits, table] {
        u64 ends = 0;
        for (int y = 0; y < bits.height; ++y)  // A row lies between zeros.
            for (u64 at = 0, before = 0, bytes = bits.width; at <= bytes; at += 8) {
                u8 tail[8] = {};
                if (at + 8 > bytes) std::copy(bits[y] + at, bits[y] + bytes, tail);
                const u64 word = load_word(at + 8 > bytes ? tail : bits[y] + at);
                u64 changes = word ^ (word << 1 | before);
                if (!table) ends += __builtin_popcountll(changes);
                for (; table && changes; changes &= changes - 1) {
                    int *const run = table.clamped(ends / 2), x = 8 * at + __builtin_ctzll(changes);
                    run[0] = y, run[3] = ends / 2 + 1, run[1 + ends++ % 2] = x;
                }
                before = word >> 63;
            }
        count = ends / 2;
    });
    return count;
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

// Finds the fewest pairs of labels that join two layers as their runs do, and returns how many.
// Each is a slice of `height` rows. Any `shapes`, of the lower's labels, gain the pixels'
// neighbours.
static i64 join_layers(View<int> upper, View<int> lower, int height, int corners, View<u64> shapes,
                       View<int> pairs) {
    require(height > 0 && pairs.width == 2 && pairs.height &&
            (!shapes || shapes.width == Shape::FIELDS));
    std::vector<Run> both;
    int most = 0;
    both.reserve(upper.height + lower.height);
    for (const int layer : {0, 1}) {
        const View<int> table = layer ? lower : upper;
        const i64 top = table.height && table.width ? table[0][0] / height * height : 0;
        const Runs runs(table, height, ANY, layer && shapes ? shapes.height : ANY / 2, top);
        runs.walk(View<u8>{}, [&](Run run) {
            most = max(most, run.label);
            both.push_back({run.row + layer * height, run.left, run.right, run.label});
        });
    }
    std::vector<int> links(2 * i64(most) + 1);  // 0 at a root. The lower's labels come second.
    auto root_of = [&](int at) {
        for (; links[at]; at = links[at])
            if (links[links[at]]) links[at] = links[links[at]];
        return at;
    };
    i64 count = 0;
    auto join = [&](Run run, Run other) {
        if (shapes) add_neighbours(run, other, shapes[run.label - 1]);
        const int one = root_of(other.label), another = root_of(most + run.label);
        if (one == another) return;
        links[max(one, another)] = min(one, another);
        pairs.clamped(count)[0] = other.label, pairs.clamped(count)[1] = run.label, ++count;
    };
    const View<int> table{reinterpret_cast<char *>(both.data()), sizeof(Run), i64(both.size()), 4};
    Runs(table).for_each_contact(height, corners, join, true);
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
EXPORT(join_layers, join_layers);
EXPORT(draw_runs, draw_runs);
EXPORT(paint_runs, paint_runs);
