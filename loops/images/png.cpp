// Deflates a mask's rows for PNG, several times quicker than libdeflate and to about the same size.
//
// Less the row above it, a mask is nearly all zeros. So there is no search for matches: runs of
// zero words repeat the last byte, and other words are spelt out in a Huffman code made for them.
#include <numeric>
#include <queue>

#include "../binding.h"
#include "../spreading.h"

constexpr int END_OF_BLOCK = 256, SYMBOLS = 286, LONGEST_MATCH = 258, UP_FILTER = 2;
constexpr int LONGEST_CODE = 12;  // Four of them fit the bit buffer.
constexpr i64 BLOCK_BYTES = 256 << 10, HEADER_BYTES = 192;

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
    u32 extra = 0;
    while ((length - 3) >> extra >= 8) ++extra;
    return {257 + 4 * int(extra) + ((length - 3) >> extra),
            {(length - 3) & ((1u << extra) - 1), extra}};
}

// Calls `word` for each 8 bytes that are spelt out, `byte` for single ones, and `match` for runs.
template <class Word, class Byte, class Match>
static void parse(const u8 *bytes, i64 size, Word word, Byte byte, Match match) {
    i64 at = 0;
    while (at + 8 <= size) {
        if (const u64 eight = load_word(bytes + at)) {
            word(eight), at += 8;
            continue;
        }
        const i64 start = at;
        do at += 8;
        while (at + 8 <= size && !load_word(bytes + at));
        i64 run = at - start;
        if (!start || bytes[start - 1]) byte(0), --run;
        for (int length; run >= 3; run -= length) match(length = int(min(run, i64(LONGEST_MATCH))));
        while (run--) byte(0);
    }
    while (at < size) byte(bytes[at++]);
}

// The same for bytes that are not differences, whose runs may be of any value.
template <class Word, class Byte, class Match>
static void parse_runs(const u8 *bytes, i64 size, Word, Byte byte, Match match) {
    for (i64 at = 0; at < size;) {
        const u8 value = bytes[at++];
        const i64 start = at;
        u64 changed = 0;
        while (at + 8 <= size && !(changed = load_word(bytes + at) ^ load_word(bytes + at - 1)))
            at += 8;
        if (changed)
            at += __builtin_ctzll(changed) / 8;
        else
            while (at < size && bytes[at] == value) ++at;
        byte(value);
        i64 run = at - start;
        for (int length; run >= 3; run -= length) match(length = int(min(run, i64(LONGEST_MATCH))));
        while (run--) byte(value);
    }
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

template <bool ANY_RUNS = false>
static BitWriter deflate_block(const u8 *bytes, i64 size, bool is_last, BitWriter out) {
    auto parse = [](auto... given) { ANY_RUNS ? parse_runs(given...) : ::parse(given...); };
    u32 counts[8][SYMBOLS] = {};  // A set for each byte of a word, or zeros would queue for one.
    parse(
        bytes, size,
        [&](u64 eight) {
            for (int i = 0; i < 8; ++i) ++counts[i][eight >> 8 * i & 255];
        },
        [&](u8 value) { ++counts[0][value]; },
        [&](int length) { ++counts[0][length_symbol(length).first]; });
    for (int i = 1; i < 8; ++i)
        for (int value = 0; value < 256; ++value) counts[0][value] += counts[i][value];
    counts[0][END_OF_BLOCK] = 1;
    const std::vector<Code> table = huffman_codes(counts[0]);
    const Code *codes = table.data();
    put_header(out, table, is_last);
    parse(
        bytes, size,
        [&](u64 eight) {
#pragma GCC unroll 8
            for (int i = 0; i < 8; ++i) {
                out.put(codes[eight >> 8 * i & 255]);
                if (i % 4 == 3) out.flush();
            }
        },
        [&](u8 value) { out.put(codes[value]), out.flush(); },
        [&](int length) {
            const auto [symbol, extra] = length_symbol(length);
            out.put(codes[symbol]), out.put(extra), out.put({0, 1}), out.flush();
        });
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

static i64 end_stream(BitWriter out, u32 checksum, const u8 *start) {
    out.put({0, -out.count % 8});
    for (int shift = 24; shift >= 0; shift -= 8) out.put({checksum >> shift & 255, 8});
    out.flush();
    return out.to - start;
}

// Writes the zlib data of the scanlines, and returns its length.
static i64 deflate_mask(View<const u8> rows, View<u8> deflated) {
    const i64 line = rows.width + 1, at_once = max(BLOCK_BYTES / line, i64(1));
    const i64 blocks = (rows.height + at_once - 1) / at_once;
    require(blocks && deflated.stride == 1 && line < 1 << 30);
    require(deflated.height >= line * rows.height * LONGEST_CODE / 8 + blocks * HEADER_BYTES);
    std::vector<u8> lines(line * min(at_once, rows.height)), nothing(rows.width);
    BitWriter out{deflated[0]};
    out.put({0x0178, 16}), out.flush();
    u32 checksum = 1;
    vectorised([&] {
        for (i64 top = 0; top < rows.height; top += at_once) {
            const i64 bottom = min(top + at_once, rows.height), size = (bottom - top) * line;
            for (i64 y = top, width = rows.width; y < bottom; ++y) {
                const u8 *__restrict own = rows[y];
                const u8 *__restrict above = y ? rows[y - 1] : nothing.data();
                u8 *__restrict to = &lines[(y - top) * line];
                *to++ = UP_FILTER;
                for (i64 x = 0; x < width; ++x) to[x] = own[x] - above[x];
            }
            checksum = adler32(checksum, lines.data(), size);
            out = deflate_block(lines.data(), size, bottom == rows.height, out);
        }
    });
    return end_stream(out, checksum, deflated[0]);
}

// Writes the zlib data of a byte for each pixel, unfiltered as TIFF has it, and returns its length.
static i64 deflate_classes(View<const u8> bytes, View<u8> deflated) {
    const i64 size = bytes.height;
    require(size && size < 1 << 30 && bytes.stride == 1 && deflated.stride == 1);
    require(deflated.height >= size * LONGEST_CODE / 8 + 2 * HEADER_BYTES);
    BitWriter out{deflated[0]};
    out.put({0x0178, 16}), out.flush();
    u32 checksum = 1;
    vectorised([&] {
        checksum = adler32(checksum, bytes[0], size);
        out = deflate_block<true>(bytes[0], size, true, out);
    });
    return end_stream(out, checksum, deflated[0]);
}

EXPORT(deflate_classes, deflate_classes);
EXPORT(deflate_mask, deflate_mask);
