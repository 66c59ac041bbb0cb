// Expands TIFF's LZW. Whatever is unusual or damaged is refused, and so left to libtiff.
// With the library alone, a whole job on such files takes 1.5 times as long.
#include "../binding.h"
#include "../spreading.h"

constexpr int CLEAR = 256, FIRST_ENTRY = 258, ENTRIES = 4096, COPY = 16;

// An entry is a string that was written already and the byte after it, so it needs no copy of its
// own. `stored` is followed by 4 bytes that may be read.
static bool expand_segment(const u8 *stored, i64 stored_bytes, u8 *to, u8 *const end) {
    u8 literals[CLEAR + COPY] = {};
    const u8 *starts[ENTRIES + 1];
    int lengths[ENTRIES + 1];
    for (int code = 0; code < CLEAR; ++code)
        literals[code] = u8(code), starts[code] = literals + code, lengths[code] = 1;

    int width = 9, known = 0;  // Until the first CLEAR, no code is known.
    for (u64 bit = 0; to < end;) {
        if (bit + width > u64(8 * stored_bytes)) return false;
        const u8 *at = stored + bit / 8;
        const u32 word = u32(at[0]) << 24 | at[1] << 16 | at[2] << 8 | at[3];
        const int code = word << bit % 8 >> (32 - width);
        bit += width;
        if (u32(code - CLEAR) < 2) {
            if (code != CLEAR || known == FIRST_ENTRY) return false;
            width = 9, known = FIRST_ENTRY;
            continue;
        }
        if (code >= known || known > ENTRIES) return false;
        const u8 *from = starts[code];
        i64 length = lengths[code];
        if (length <= COPY && end - to >= COPY) {
            u8 copied[COPY];
            std::memcpy(copied, from, COPY);
            std::memcpy(to, copied, COPY);
        } else {
            length = min(length, i64(end - to));
            std::memcpy(to, from, length - 1);
        }
        to[length - 1] = from[length - 1];  // The newest entry ends in the byte that starts it.
        starts[known] = to, lengths[known] = int(length + 1);
        to += length;
        width += ++known == 1 << width && width < 12;
    }
    return true;
}

// Each row of `segments` starts with a place in `stored` and a length.
static bool expand_lzw(View<const u8> stored, View<const u32> segments, i64 segment_bytes,
                       View<u8> expanded) {
    require(stored.stride == 1 && expanded.stride == 1 && segments.width >= 2 && segment_bytes > 0);
    require((expanded.height + segment_bytes - 1) / segment_bytes == segments.height);
    for (i64 i = 0; i < segments.height; ++i)
        require(i64(segments[i][0]) + segments[i][1] + 4 <= stored.height);
    std::atomic<bool> is_sound{true};
    Turns turns{segments.height};
    on_free_cores(expanded.height, [&] {
        for (i64 i; is_sound && turns.take(i);) {
            u8 *const end = expanded[min((i + 1) * segment_bytes, expanded.height)];
            if (!expand_segment(stored[segments[i][0]], segments[i][1], expanded[i * segment_bytes],
                                end))
                is_sound = false;
        }
    });
    return is_sound;
}

EXPORT(expand_lzw, expand_lzw);
