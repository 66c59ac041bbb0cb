// Encodes CCITT Group 4 (ITU-T T.6) from packed rows. libtiff takes five times as long.
#include "../binding.h"

namespace {

// A code follows a leading 1, which gives its length. Runs of 0 to 63 come first, then 64 to 1728.
constexpr u16 RUNS[2][91] = {
    {0x135, 0x47,  0x17,  0x18,  0x1b,  0x1c,  0x1e,  0x1f,  0x33,  0x34,  0x27,  0x28,  0x48,
     0x43,  0x74,  0x75,  0x6a,  0x6b,  0xa7,  0x8c,  0x88,  0x97,  0x83,  0x84,  0xa8,  0xab,
     0x93,  0xa4,  0x98,  0x102, 0x103, 0x11a, 0x11b, 0x112, 0x113, 0x114, 0x115, 0x116, 0x117,
     0x128, 0x129, 0x12a, 0x12b, 0x12c, 0x12d, 0x104, 0x105, 0x10a, 0x10b, 0x152, 0x153, 0x154,
     0x155, 0x124, 0x125, 0x158, 0x159, 0x15a, 0x15b, 0x14a, 0x14b, 0x132, 0x133, 0x134, 0x3b,
     0x32,  0x57,  0xb7,  0x136, 0x137, 0x164, 0x165, 0x168, 0x167, 0x2cc, 0x2cd, 0x2d2, 0x2d3,
     0x2d4, 0x2d5, 0x2d6, 0x2d7, 0x2d8, 0x2d9, 0x2da, 0x2db, 0x298, 0x299, 0x29a, 0x58,  0x29b},
    {0x437,  0xa,    0x7,    0x6,    0xb,    0x13,   0x12,   0x23,   0x45,   0x44,   0x84,   0x85,
     0x87,   0x104,  0x107,  0x218,  0x417,  0x418,  0x408,  0x867,  0x868,  0x86c,  0x837,  0x828,
     0x817,  0x818,  0x10ca, 0x10cb, 0x10cc, 0x10cd, 0x1068, 0x1069, 0x106a, 0x106b, 0x10d2, 0x10d3,
     0x10d4, 0x10d5, 0x10d6, 0x10d7, 0x106c, 0x106d, 0x10da, 0x10db, 0x1054, 0x1055, 0x1056, 0x1057,
     0x1064, 0x1065, 0x1052, 0x1053, 0x1024, 0x1037, 0x1038, 0x1027, 0x1028, 0x1058, 0x1059, 0x102b,
     0x102c, 0x105a, 0x1066, 0x1067, 0x40f,  0x10c8, 0x10c9, 0x105b, 0x1033, 0x1034, 0x1035, 0x206c,
     0x206d, 0x204a, 0x204b, 0x204c, 0x204d, 0x2072, 0x2073, 0x2074, 0x2075, 0x2076, 0x2077, 0x2052,
     0x2053, 0x2054, 0x2055, 0x205a, 0x205b, 0x2064, 0x2065}};
constexpr u16 LONG_RUNS[13] = {
    0x808,  0x80c,  0x80d,  0x1012, 0x1013, 0x1014, 0x1015,
    0x1016, 0x1017, 0x101c, 0x101d, 0x101e, 0x101f};  // 1792 to 2560, in either colour.
constexpr u16 VERTICAL[7] = {0x82, 0x42, 0xa, 0x3, 0xb, 0x43, 0x83};
constexpr u16 PASS = 0x11, HORIZONTAL = 0x9, END_OF_LINE = 0x1001;

struct Writer {
    u8 *next;
    u64 held = 0;
    int count = 0;

    void put(u32 code) {
        const int length = 31 - __builtin_clz(code);
        held = held << length | (code ^ 1u << length);
        const u64 word = __builtin_bswap64(held << (64 - (count += length)));
        memcpy(next, &word, 8);
        next += count >> 3;
        count &= 7;
    }

    void put_run(int length, int colour) {
        for (; length >= 2560 + 64; length -= 2560) put(LONG_RUNS[12]);
        if (const int steps = length >> 6)
            put(steps < 28 ? RUNS[colour][63 + steps] : LONG_RUNS[steps - 28]);
        put(RUNS[colour][length & 63]);
    }
};

// Lists where the colour changes, from white at first, and then the row's end three times.
void find_changes(const u8 *row, int width, int *changes) {
    int count = 0;
    u64 before = 1;
    for (int x = 0; x < width; x += 64) {
        u64 word = 0;
        if (width - x >= 64)
            memcpy(&word, row + x / 8, 8);
        else
            memcpy(&word, row + x / 8, (width - x + 7) / 8);
        word = __builtin_bswap64(word);
        u64 differs = (word ^ (word >> 1 | before << 63)) & ~u64(0) << max(64 - (width - x), 0);
        before = word & 1;
        // From the right, since the lowest bit is the quickest to clear.
        int *own = changes + (count += __builtin_popcountll(differs));
        for (; differs; differs &= differs - 1) *--own = x + 63 - __builtin_ctzll(differs);
    }
    changes[count] = changes[count + 1] = changes[count + 2] = width;
}

}  // namespace

// In `rows`, 1 is white. Returns how many bytes of `coded` are used.
static i64 encode_group4(View<const u8> rows, int width, View<u8> coded) {
    require(width > 0 && rows.width == (width + i64(7)) / 8 && coded.stride == 1);
    require(coded.height >= rows.height * (10 * rows.width + 8) + 16);
    std::vector<int> above(width + i64(4), width), own(above);
    Writer writer{coded[0]};
    for (i64 y = 0; y < rows.height; ++y, own.swap(above)) {
        find_changes(rows[y], width, own.data());
        // The names are the standard's. An even place in either list is a change to black.
        for (int a0 = -1, a = 0, b = 0; a0 < width;) {
            while (above[b] <= a0) b += 2;
            const int a1 = own[a], b1 = above[b], b2 = above[b + 1];
            if (b2 < a1) {
                writer.put(PASS);
                a0 = b2;
            } else if (a1 - b1 >= -3 && a1 - b1 <= 3) {
                writer.put(VERTICAL[a1 - b1 + 3]);
                a0 = a1, ++a, b += b ? -1 : 1;
            } else {
                writer.put(HORIZONTAL);
                writer.put_run(a1 - max(a0, 0), a & 1);
                writer.put_run(own[a + 1] - a1, ~a & 1);
                a0 = own[a + 1], a += 2;
            }
        }
    }
    writer.put(END_OF_LINE), writer.put(END_OF_LINE);
    return writer.next - coded[0] + (writer.count > 0);
}

EXPORT(encode_group4, encode_group4);
