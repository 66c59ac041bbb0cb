// Label images as runs, and how objects lie to each other and to what is left out.
#include "runs.h"

// Returns how many runs of one label there are. They go into `table` as far as it has room.
template <class T> static i64 find_label_runs(View<const T> labels, View<int> table) {
    require(table.width == 4);
    i64 count = 0;
    for (int y = 0; y < labels.height; ++y) {
        const T *const row = labels[y];
        for (int left = 0, right, width = labels.width; left < width; left = right) {
            for (right = left + 1; right < width && row[right] == row[left];) ++right;
            if (row[left] && count++ < table.height)
                *reinterpret_cast<Run *>(table[count - 1]) = {y, left, right, int(row[left])};
        }
    }
    return count;
}

// Flags the objects that share a side with a pixel that is left out. A layer of `classes` has
// `height` rows, and the layers `before` and `after` them may be None.
static void mark_cut(View<int> table, i64 top, int height, View<const u8> classes,
                     View<const u8> before, View<const u8> after, View<u64> extents) {
    require(height > 0 && classes.height % height == 0 && extents.width == Extent::FIELDS);
    for (const View<const u8> &layer : {before, after})
        require(!layer || (layer.height == height && layer.width == classes.width));
    Runs(table, classes.height, classes.width, extents.height, top).walk(classes, [&](Run run) {
        u64 &is_cut = extents[run.label - 1][Extent::ON_FRAME];
        auto has = [&](View<const u8> rows, i64 row) {
            return rows && std::memchr(rows[row] + run.left, LEFT_OUT, run.right - run.left);
        };
        const u8 *const own = classes[run.row];
        const int y = run.row % height, next = run.row + height;
        is_cut = is_cut || (run.left && own[run.left - 1] == LEFT_OUT) ||
                 (run.right < classes.width && own[run.right] == LEFT_OUT) ||
                 (y && has(classes, run.row - 1)) ||
                 (y + 1 < height && has(classes, run.row + 1)) ||
                 (run.row < height ? has(before, y) : has(classes, run.row - height)) ||
                 (next < classes.height ? has(classes, next) : has(after, y));
    });
}

// Gives each of `labels`, which start in row `top` of the runs' block, the nearest object within
// `reach` if `classes` has it as `background`, and otherwise 0. Of two as near, the lower wins.
// `firsts` has the index of each row's first run, and then their number.
static void find_rings(View<int> table, View<const i64> firsts, i64 top, int height, int reach,
                       View<const u8> classes, int background, View<int> labels) {
    require(table.width == 4 && height > 0 && labels.fits(classes) && reach < 1 << 14);
    const i64 rows = firsts.height - 1, width = labels.width;
    require(top >= 0 && top + labels.height <= rows && rows % height == 0);
    Turns turns{labels.height};
    on_free_cores(labels.height * width * reach / 4, [&] {
        std::vector<u64> room(width);
        u64 *const nearest = room.data();  // A squared distance, and below it a label.
        const u64 beyond = u64(reach * reach + 1) << 32;
        auto take_row = [&](i64 row, int square) {
            const int wide = int(std::sqrt(double(reach * reach - square)));
            require(firsts.item(row) >= 0 && firsts.item(row + 1) <= table.height);
            for (i64 index = firsts.item(row); index < firsts.item(row + 1); ++index) {
                const Run run = *reinterpret_cast<const Run *>(table[index]);
                const int end = int(min<i64>(i64(run.right) + wide, width));
                for (int x = max(run.left - wide, 0); x < end; ++x) {
                    const int gap = max(max(run.left - x, x + 1 - run.right), 0);
                    nearest[x] = min(nearest[x], u64(square + gap * gap) << 32 | u32(run.label));
                }
            }
        };
        for (i64 turn; turns.take(turn);) {
            const i64 z = (top + turn) / height, y = (top + turn) % height;
            std::fill_n(nearest, width, beyond);
            for (i64 dz = -min<i64>(reach, z); dz <= reach && z + dz < rows / height; ++dz)
                for (i64 dy = -min<i64>(reach, y); dy <= reach && y + dy < height; ++dy)
                    if (dz * dz + dy * dy <= reach * reach)
                        take_row((z + dz) * height + y + dy, int(dz * dz + dy * dy));
            const u8 *const own = classes[turn];
            int *const to = labels[turn];
            for (i64 x = 0; x < width; ++x) to[x] = own[x] == background ? int(nearest[x]) : 0;
        }
    });
}

// Returns how many stretches two tables share. `overlaps` gets both labels and the length of each.
static i64 find_overlaps(View<int> table, View<int> other_table, View<int> overlaps) {
    const Runs ours(table), theirs(other_table);
    require(overlaps.width == 3 && overlaps.height >= ours.count + theirs.count);
    i64 count = 0;
    for (i64 i = 0, j = 0; i < ours.count && j < theirs.count;) {
        const Run one = ours.first[i], other = theirs.first[j];
        const int length = min(one.right, other.right) - max(one.left, other.left);
        if (one.row == other.row && length > 0) {
            int *const to = overlaps[count++];
            to[0] = one.label, to[1] = other.label, to[2] = length;
        }
        ++(std::pair(one.row, one.right) < std::pair(other.row, other.right) ? i : j);
    }
    return count;
}

static int count_pieces(View<int> table, int height) {
    require(height > 0);
    const std::vector<int> pieces = Runs(table).pieces(height, true);
    return pieces.empty() ? 0 : *std::max_element(pieces.begin(), pieces.end());
}

EXPORT(find_label_runs, find_label_runs<u8>, find_label_runs<u16>, find_label_runs<u32>,
       find_label_runs<int>);
EXPORT(mark_cut, mark_cut);
EXPORT(find_rings, find_rings);
EXPORT(find_overlaps, find_overlaps);
EXPORT(count_pieces, count_pieces);
