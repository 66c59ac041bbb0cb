// Deflates rows for PNG: a mask's several times quicker than libdeflate, and to about the same
// size.
//
// Less the row above it, a mask is nearly all zeros. So there is no search for matches: runs of
// zero words repeat the last byte, and other words are spelt out in a Huffman code made for them.
#include <numeric>
#include <queue>

#include "../binding.h"
#include "../spreading.h"

constexpr int END_OF_BLOCK = 256, SYMBOLS = 286, LONGEST_MATCH = 258, UP_FILTER = 2;
constexpr int LONGEST_CODE = 12;  // Four of them fit the bit buffer.
constexpr i64 BLOCK_BYTES = 256 << 10, HEADER_BYTES = 208;
constexpr int SHORT_RUN = LONGEST_MATCH / 8;  // In words.
constexpr int SAMPLED_WORDS = 7;              // A picture's code is made for one word in so many.

struct Code {
    u32 bits, length;
};

struct BitWriter {
    u8 *to;
    u64 pending = 0;
    u32 count = 0;

    void put(Code code) { pending |= u64(code.bits) << count, count += code.length; }

    void flush() {
        store_word(to, pending);
        to += count / 8, pending >>= count & 56, count %= 8;
    }
};

// A match's symbol, and the extra bits that say which of its lengths it has.
static std::pair<int, Code> length_symbol(int length) {
    if (length == LONGEST_MATCH) return {SYMBOLS - 1, {}};
    const u32 extra = 29 - __builtin_clz((length - 3) | 4);
    return {257 + 4 * int(extra) + ((length - 3) >> extra),
            {(length - 3) & ((1u << extra) - 1), extra}};
}

// Calls `put(symbol, extra bits)` for a run of one value. A match repeats the byte before it.
template <class Put> static void spell_run(i64 run, bool follows_value, Put put, u8 value = 0) {
    if (run && !follows_value) put(value, Code{}), --run;
    for (int length; run >= 3; run -= length) {
        const auto [symbol, extra] = length_symbol(length = int(min(run, i64(LONGEST_MATCH))));
        put(symbol, Code{extra.bits, extra.length + 1});  // With the distance's code.
    }
    while (run--) put(value, Code{});
}

// Calls `word` for each 8 bytes that are `flagged`, and `put` for the rest. But the zero words
// before each, if few or none, go to `short_run`, since a branch on them would be mispredicted.
template <class Word, class ShortRun, class Put>
static void parse(const u8 *bytes, i64 size, u8 *flagged, Word word, ShortRun short_run, Put put) {
    int next = 0;
    bool follows_zero = false;
    for_each_flagged(flagged, int(size / 8), [&](int at) {
        if (at - next <= SHORT_RUN)
            short_run(at - next, follows_zero);
        else
            spell_run(8 * (at - next), follows_zero, put);
        const u64 eight = load_word(bytes + 8 * at);
        word(eight), next = at + 1, follows_zero = !(eight >> 56);
    });
    spell_run(8 * (size / 8 - next), follows_zero, put);
    for (i64 at = size / 8 * 8; at < size; ++at) put(bytes[at], Code{});
}

// Returns where each run of one value starts, and then `size`.
static std::vector<int> run_starts(const u8 *bytes, int size) {
    constexpr int CHUNK = 4096;
    std::vector<int> starts{0};
    u8 changes[CHUNK + 64];
    for (int first = 1; first < size; first += CHUNK) {
        const int count = min(CHUNK, size - first);
        const u8 *own = bytes + first;
        for (int i = 0; i < count; ++i) changes[i] = -(own[i] != own[i - 1]);
        for_each_flagged(changes, count, [&](int i) { starts.push_back(first + i); });
    }
    starts.push_back(size);
    return starts;
}

// Canonical and bit-reversed, as deflate sends them. Rare symbols count as commoner until all fit.
static std::vector<Code> huffman_codes(const u32 *counts) {
    std::vector<Code> codes(SYMBOLS);
    const u32 total = std::accumulate(counts, counts + SYMBOLS, 0u);
    for (u32 least = 1 + (total >> LONGEST_CODE), longest = ~0u; longest > LONGEST_CODE;
         least *= 2) {
        using Node = std::pair<i64, int>;  // The weight is negated, so the lightest is on top.
        std::priority_queue<Node> nodes;
        int parents[2 * SYMBOLS] = {}, made = SYMBOLS;
        for (int symbol = 0; symbol < SYMBOLS; ++symbol)
            if (counts[symbol]) nodes.push({-i64(max(counts[symbol], least)), symbol});
        for (; nodes.size() > 1; ++made) {
            i64 weight = 0;
            for (int child = 0; child < 2; ++child, nodes.pop())
                weight += nodes.top().first, parents[nodes.top().second] = made;
            nodes.push({weight, made});
        }
        longest = 0;
        for (int symbol = 0; symbol < SYMBOLS; ++symbol) {
            codes[symbol] = {};
            for (int node = symbol; parents[node]; node = parents[node]) ++codes[symbol].length;
            longest = max(longest, codes[symbol].length);
        }
    }
    for (u32 length = 1, next = 0; length <= LONGEST_CODE; ++length, next *= 2)
        for (Code &code : codes) {
            if (code.length != length) continue;
            for (u32 bit = 0; bit < length; ++bit)
                code.bits |= (next >> bit & 1) << (length - 1 - bit);
            ++next;
        }
    return codes;
}

// One distance code, for a distance of 1, and every code length sent plainly in four bits.
static void put_header(BitWriter &out, const std::vector<Code> &codes, bool is_last) {
    for (Code field : {Code{is_last, 1}, {2, 2}, {SYMBOLS - 257, 5}, {0, 5}, {15, 4}})
        out.put(field);
    for (int i = 0; i < 19; ++i) out.put({i < 3 ? 0u : 4u, 3}), out.flush();
    for (int symbol = 0; symbol <= SYMBOLS; ++symbol) {
        const u32 length = symbol < SYMBOLS ? codes[symbol].length : 1;
        for (int bit = 3; bit >= 0; --bit) out.put({length >> bit & 1, 1});
        out.flush();
    }
}

// Returns a code for these bytes, of which `spelt` words are flagged.
static std::vector<Code> codes_for(const u8 *bytes, i64 size, u8 *flagged, i64 spelt) {
    u32 counts[8][SYMBOLS] = {};  // A set for each byte of a word, or zeros would queue for one.
    auto word = [&](u64 eight) {
        for (int i = 0; i < 8; ++i) ++counts[i][eight >> 8 * i & 255];
    };
    if (8 * spelt > size - size / 4 && size > BLOCK_BYTES / 4) {  // A picture, and no mask.
        for (i64 at = 0; at + 8 <= size; at += 8 * SAMPLED_WORDS) word(load_word(bytes + at));
        for (u32 &count : counts[0]) ++count;
    } else {
        u32 runs[SHORT_RUN + 1][2] = {};
        parse(
            bytes, size, flagged, word, [&](int words, bool how) { ++runs[words][how]; },
            [&](int symbol, Code) { ++counts[0][symbol]; });
        for (int i = 0; i < 2 * (SHORT_RUN + 1); ++i)
            spell_run(i / 2 * 8, i % 2,
                      [&](int symbol, Code) { counts[0][symbol] += runs[i / 2][i % 2]; });
    }
    for (int i = 1; i < 8; ++i)
        for (int value = 0; value < 256; ++value) counts[0][value] += counts[i][value];
    counts[0][END_OF_BLOCK] = 1;
    return huffman_codes(counts[0]);
}

static BitWriter deflate_block(const u8 *__restrict bytes, i64 size, u8 *__restrict flagged,
                               bool is_last, BitWriter out) {
    int spelt = 0;
    for (i64 i = 0; i < size / 8; ++i) spelt += (flagged[i] = -(load_word(bytes + 8 * i) != 0)) & 1;
    const std::vector<Code> table = codes_for(bytes, size, flagged, spelt);
    const Code *codes = table.data();
    Code runs[SHORT_RUN + 1][2];
    for (int i = 0; i < 2 * (SHORT_RUN + 1); ++i) {
        BitWriter run{};
        spell_run(i / 2 * 8, i % 2,
                  [&](int symbol, Code extra) { run.put(codes[symbol]), run.put(extra); });
        runs[i / 2][i % 2] = {u32(run.pending), run.count};
    }
    put_header(out, table, is_last);
    parse(
        bytes, size, flagged,
        [&](u64 eight) {
#pragma GCC unroll 8
            for (int i = 0; i < 8; ++i) {
                out.put(codes[eight >> 8 * i & 255]);
                if (i % 4 == 3) out.flush();
            }
        },
        [&](int words, bool how) { out.put(runs[words][how]), out.flush(); },
        [&](int symbol, Code extra) { out.put(codes[symbol]), out.put(extra), out.flush(); });
    out.put(codes[END_OF_BLOCK]), out.flush();
    return out;
}

static u32 adler32(u32 checksum, const u8 *bytes, i64 size) {
    u64 low = checksum & 0xffff, high = checksum >> 16;
    for (; size > 0; bytes += 4096, size -= 4096) {
        const int length = int(min(size, i64(4096)));
        u32 sum = 0, weighted = 0;
        for (int i = 0; i < length; ++i)
            sum += bytes[i], weighted += short(length - i) * short(bytes[i]);
        high = (high + low * length + weighted) % 65521, low = (low + sum) % 65521;
    }
    return u32(high << 16 | low);
}

static u8 *end_with(BitWriter out, u32 word) {
    out.put({0, -out.count % 8});
    for (int shift = 24; shift >= 0; shift -= 8) out.put({word >> shift & 255, 8});
    out.flush();
    return out.to;
}

// Writes the next part of the scanlines' zlib data, and returns its length. `before` is the row
// above these, or None at the top. `adler` carries the checksum from part to part.
static i64 deflate_rows(View<const u8> rows, View<const u8> before, bool is_last, View<u32> adler,
                        View<u8> deflated) {
    require(adler.height == 1 && (!before || (before.height == 1 && before.width == rows.width)));
    const i64 line = rows.width + 1, at_once = max(BLOCK_BYTES / line, i64(1));
    const i64 blocks = (rows.height + at_once - 1) / at_once;
    require(blocks && deflated.stride == 1 && line < 1 << 30);
    require(deflated.height >= line * rows.height * LONGEST_CODE / 8 + blocks * HEADER_BYTES);
    std::vector<u8> lines(line * min(at_once, rows.height)), nothing(rows.width);
    std::vector<u8> flagged(lines.size() / 8 + 64);
    BitWriter out{deflated[0]};
    if (!before) out.put({0x0178, 16}), out.flush();
    u32 checksum = before ? adler.item(0) : 1;
    vectorised([&] {
        for (i64 top = 0; top < rows.height; top += at_once) {
            const i64 bottom = min(top + at_once, rows.height), size = (bottom - top) * line;
            for (i64 y = top, width = rows.width; y < bottom; ++y) {
                const u8 *__restrict own = rows[y];
                const u8 *__restrict above = y ? rows[y - 1] : before ? before[0] : nothing.data();
                u8 *__restrict to = &lines[(y - top) * line];
                *to++ = UP_FILTER;
                for (i64 x = 0; x < width; ++x) to[x] = own[x] - above[x];
            }
            checksum = adler32(checksum, lines.data(), size);
            out = deflate_block(lines.data(), size, flagged.data(),
                                is_last && bottom == rows.height, out);
        }
    });
    adler.item(0) = checksum;
    if (!is_last) out.put({0, 3});  // An empty stored block ends on a whole byte.
    return end_with(out, is_last ? checksum : 0x0000ffff) - deflated[0];
}

// Writes the zlib data of a byte for each pixel, unfiltered as TIFF has it, and returns its length.
static i64 deflate_classes(View<const u8> bytes, View<u8> deflated) {
    const i64 size = bytes.height;
    require(size && size < 1 << 30 && bytes.stride == 1 && deflated.stride == 1);
    require(deflated.height >= size * LONGEST_CODE / 8 + 2 * HEADER_BYTES);
    BitWriter out{deflated[0]};
    out.put({0x0178, 16}), out.flush();
    u32 checksum = 1, counts[SYMBOLS] = {};
    vectorised([&] {
        checksum = adler32(checksum, bytes[0], size);
        const std::vector<int> starts = run_starts(bytes[0], int(size));
        auto parse_runs = [&](auto put) {
            for (u64 i = 1; i < starts.size(); ++i)
                spell_run(starts[i] - starts[i - 1], false, put, bytes.item(starts[i - 1]));
        };
        parse_runs([&](int symbol, Code) { ++counts[symbol]; });
        counts[END_OF_BLOCK] = 1;
        const std::vector<Code> codes = huffman_codes(counts);
        put_header(out, codes, true);
        auto put = [&](int symbol, Code extra) {
            out.put(codes[symbol]), out.put(extra), out.flush();
        };
        parse_runs(put), put(END_OF_BLOCK, {});
    });
    return end_with(out, checksum) - deflated[0];
}

EXPORT(deflate_classes, deflate_classes);
EXPORT(deflate_rows, deflate_rows);
