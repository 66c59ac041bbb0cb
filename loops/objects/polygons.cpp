// Objects' outlines along the sides of their pixels, spelt as GeoJSON's coordinates.
//
// Pixels that share only a corner are separate polygons, and a hole that touches the outside at a
// corner stays a hole. So no ring touches itself, as the Simple Features standard demands.
#include <charconv>

#include "runs.h"

// Each run has two edges: 2 * index goes down its left end, and the next one up its right end.
// Returns the edge that follows each.
static std::vector<i64> link_edges(const std::vector<Run> &runs) {
    std::vector<i64> next(2 * runs.size());
    auto place = [&](i64 edge) {  // Where a left and a right end meet, the left comes first.
        return edge % 2 ? 2 * i64(runs[edge / 2].right) + 1 : 2 * i64(runs[edge / 2].left);
    };
    for (i64 upper = 0, lower = 0, total = next.size(); upper < total;) {
        const i64 middle = lower;
        i64 end = lower;
        while (end < total && runs[end / 2].row == runs[lower / 2].row) end += 2;
        auto take = [&] {
            const bool is_upper = lower == end || (upper < middle && place(upper) <= place(lower));
            return is_upper ? upper++ : lower++;
        };
        while (upper < middle || lower < end) {  // Each two are the ends of a level stretch.
            const i64 one = take(), other = take();
            (one < middle) == (one % 2 == 0) ? next[one] = other : next[other] = one;
        }
        upper = middle;
    }
    return next;
}

// Writes a line for each label from 1 to `count`, with its polygons, as far as `text` has room.
// Returns the whole length. Coordinates are scaled, and rounded to whole numbers.
static i64 spell_polygons(View<int> table, int count, double down, double across, View<u8> text) {
    const Runs runs(table, ANY, ANY, count);
    const std::vector<int> pieces = runs.pieces(int(ANY - 1), false);
    const int total = pieces.empty() ? 0 : *std::max_element(pieces.begin(), pieces.end());
    const auto by_piece = grouped(runs.count, total, [&](i64 index) { return pieces[index]; });
    const auto by_label = grouped(total, count, [&](i64 piece) {
        return runs.first[by_piece.order[by_piece.starts[piece]]].label;
    });
    i64 length = 0;
    auto put = [&](char letter) {
        if (length++ < text.height) text.item(length - 1) = u8(letter);
    };
    auto put_number = [&](double value) {
        char digits[24];
        std::for_each(digits, std::to_chars(digits, digits + 24, i64(value + 0.5)).ptr, put);
    };
    auto put_point = [&](char before, int x, int y) {
        put(before), put('['), put_number(x * across), put(','), put_number(y * down), put(']');
    };
    std::vector<Run> own;
    auto put_polygon = [&] {
        std::vector<i64> next = link_edges(own);
        auto x_of = [&](i64 edge) { return edge % 2 ? own[edge / 2].right : own[edge / 2].left; };
        for (i64 first = 0; first < i64(next.size()); ++first) {  // The outer ring comes first.
            if (next[first] < 0) continue;
            put(first ? ',' : '[');
            int start[2] = {-1, -1};
            for (i64 edge = first, after; (after = next[edge]) >= 0; edge = after) {
                const int y = own[edge / 2].row + (edge % 2 == 0);
                next[edge] = -1;
                if (x_of(edge) == x_of(after)) continue;
                put_point(start[0] < 0 ? '[' : ',', x_of(edge), y), put_point(',', x_of(after), y);
                if (start[0] < 0) start[0] = x_of(edge), start[1] = y;
            }
            put_point(',', start[0], start[1]), put(']');
        }
        put(']');
    };
    for (int label = 0; label < count; put('\n'), ++label)
        for (i64 at = by_label.starts[label]; at < by_label.starts[label + 1]; ++at) {
            const i64 piece = by_label.order[at];
            own.clear();
            for (i64 i = by_piece.starts[piece]; i < by_piece.starts[piece + 1]; ++i)
                own.push_back(runs.first[by_piece.order[i]]);
            if (at > by_label.starts[label]) put(',');
            put_polygon();
        }
    return length;
}

EXPORT(spell_polygons, spell_polygons);
