// Spells a table's numbers as Python does, and edits its rows.
#include <charconv>
#include <string_view>

#include "../binding.h"

constexpr int LONGEST = 24;  // As of -1.2345678901234567e-100.

static char *put(char *to, const char *word) { return std::copy_n(word, strlen(word), to); }

// The fewest digits that give the same number back, as `repr` has them.
static char *put_real(char *to, double value, bool as_json) {
    if (!std::isfinite(value)) return put(to, as_json ? "null" : "");
    const double size = fabs(value);
    if (size && (size < 1e-4 || size >= 1e16))
        return std::to_chars(to, to + LONGEST, value, std::chars_format::scientific).ptr;
    if (i64(size) != size)
        return std::to_chars(to, to + LONGEST, value, std::chars_format::fixed).ptr;
    if (std::signbit(value)) *to++ = '-';
    return put(std::to_chars(to, to + LONGEST, i64(size)).ptr, ".0");
}

// A row of `columns` holds the bits of one column's numbers, whose NumPy kind is in `kinds`.
// `between` has the bytes before each cell and after the last, ended by the `ends`. Returns the
// length of the `text`.
static i64 spell_rows(View<const i64> columns, View<const u8> kinds, View<const u8> between,
                      View<const i64> ends, int as_json, View<u8> text) {
    const i64 cells = columns.height;
    require(kinds.height == cells && ends.height == cells + 1 &&
            ends.item(cells) == between.height);
    require(between.stride == 1 && text.stride == 1 &&
            text.height >= columns.width * (between.height + LONGEST * cells));
    for (i64 cell = 0; cell <= cells; ++cell)
        require(ends.item(cell) >= (cell ? ends.item(cell - 1) : 0));
    char *to = text.bytes;
    for (i64 row = 0; row < columns.width; ++row)
        for (i64 cell = 0, start = 0; cell <= cells; start = ends.item(cell++)) {
            for (i64 at = start, end = ends.item(cell); at < end; ++at) *to++ = between.bytes[at];
            if (cell == cells) break;
            const i64 bits = columns[cell][row];
            if (kinds.item(cell) == 'f')
                to = put_real(to, __builtin_bit_cast(double, bits), as_json);
            else if (kinds.item(cell) == 'b')
                to = put(to, as_json ? (bits ? "true" : "false") : (bits ? "True" : "False"));
            else
                to = std::to_chars(to, to + LONGEST, bits).ptr;
        }
    return to - text.bytes;
}

// Replaces as Python does, but only outside quotes if `heeds_quotes`. Returns the result's length,
// and gives it to `changed` unless that is None.
static i64 replace_bytes(View<const u8> text, View<const u8> old, View<const u8> fresh,
                         int heeds_quotes, View<u8> changed) {
    require(old.height && text.stride == 1 && old.stride == 1 && fresh.stride == 1 &&
            changed.stride <= 1);
    i64 length = 0, quotes = 0;
    auto add = [&](const char *from, i64 size) {
        require(!changed || length + size <= changed.height);
        if (changed) std::copy_n(from, size, changed.bytes + length);
        length += size;
    };
    const std::string_view all(text.bytes, text.height), sought(old.bytes, old.height);
    size_t done = 0;
    for (size_t at = 0, counted = 0; (at = all.find(sought, at)) != all.npos; at += sought.size()) {
        if (heeds_quotes) quotes += std::count(&all[counted], &all[at], '"'), counted = at;
        if (quotes % 2) continue;
        add(text.bytes + done, at - done), add(fresh.bytes, fresh.height);
        done = at + sought.size();
    }
    add(text.bytes + done, all.size() - done);
    return length;
}

EXPORT(spell_rows, spell_rows);
EXPORT(replace_bytes, replace_bytes);
