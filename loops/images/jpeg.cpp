// A JPEG at an eighth of its size, from each block's mean. Other coefficients are only skipped,
// several at a time, which libjpeg cannot do.
#include "../binding.h"

namespace {

constexpr int WINDOW = 12, END = 64;

// One code with its value's bits, or several. `lead` is the `advance` of all but the last.
struct Step {
    u8 bits = 0, value_bits = 0, lead = END, advance = END;
};

struct Table {
    std::vector<Step> one{1 << 16}, several{1 << WINDOW};

    // A definition has 16 counts of codes, and then their symbols.
    Table(const u8 *definition, bool is_ac) {
        const u8 *symbol = definition + 16;
        for (int length = 1, code = 0; length <= 16; ++length)
            for (int i = 0; i < definition[length - 1]; ++i, ++symbol) {
                const int zeros = *symbol >> 4, size = *symbol & 15, span = 1 << (16 - length);
                require(code + span <= 1 << 16 && symbol < definition + 16 + 256);
                const Step step{u8(length + size), u8(size), 0,
                                u8(size || zeros == 15 ? zeros + 1 : END)};
                for (const int end = code + span; code < end;) one[code++] = step;
            }
        for (int window = 0; is_ac && window < 1 << WINDOW; ++window)
            for (Step all{0, 0, 0, 0}; all.advance < END && all.bits < WINDOW;) {
                const Step next = one[u16(window << (16 - WINDOW) << all.bits)];
                if (!next.bits || all.bits + next.bits - next.value_bits > WINDOW) break;
                several[window] = all = {u8(all.bits + next.bits), 0, all.advance,
                                         u8(all.advance + next.advance)};
            }
    }
};

// Takes out stuffed zeros and restart markers, and ends at any other marker.
std::vector<u8> unstuffed(const u8 *at, const u8 *end) {
    std::vector<u8> data;
    data.reserve(end - at + 1024);
    while (const u8 *mark = static_cast<const u8 *>(memchr(at, 0xff, max<i64>(end - at - 1, 0)))) {
        data.insert(data.end(), at, mark + !mark[1]);
        if (mark[1] && (mark[1] & 0xf8) != 0xd0) break;
        at = mark + 2;
    }
    return data;
}

struct Reader {
    const u8 *next;
    u64 held = 0;
    unsigned count = 0;

    void fill() {
        u64 word;
        memcpy(&word, next, 8);
        held |= __builtin_bswap64(word) >> count;
        next += (63 - count) >> 3;
        count |= 56;
    }

    void skip(int bits) { held <<= bits, count -= bits; }

    // Returns how the block's mean differs from the one before.
    int block(const Table &dc, const Table &ac) {
        fill();
        const Step first = dc.one[held >> 48];
        const int range = 1 << first.value_bits,
                  value = held >> 1 >> (63 - first.bits) & (range - 1);
        skip(first.bits);
        for (int place = 1; place < END;) {
            Step step = ac.several[held >> (64 - WINDOW)];
            if (place + step.lead >= END) step = ac.one[held >> 48];
            fill();
            skip(step.bits), place += step.advance;
        }
        return 2 * value < range ? value - range + 1 : value;
    }
};

}  // namespace

// Each component has two `definitions` and a quantum. An MCU has `across` x `down` blocks of luma,
// and one of each chroma. The `picture` is of whole MCUs. False if the scan ends too soon or late.
static bool jpeg_means(View<const u8> scan, View<const u8> definitions, View<const int> quanta,
                       int across, int down, i64 interval, View<u8> picture) {
    const int components = picture.samples;
    require((components == 1 || components == 3) && quanta.height == components && interval > 0);
    require(definitions.height == 2 * components && definitions.width == 16 + 256 &&
            scan.stride == 1);
    require(across > 0 && down > 0 && across * down <= 16);
    require(picture.width % across == 0 && picture.height % down == 0);
    std::vector<Table> tables;
    for (int i = 0; i < 2 * components; ++i) tables.emplace_back(definitions[i], i & 1);
    std::vector<u8> data = unstuffed(scan[0], scan[scan.height]);
    const i64 size = data.size();
    data.resize(size + 512);  // More than a block can take.
    Reader reader{data.data()};
    auto left = [&] { return 8 * (size - (reader.next - data.data())) + reader.count; };
    i64 means[3] = {}, number = 0;
    for (i64 top = 0; top < picture.height; top += down)
        for (i64 x = 0; x < picture.width; x += across) {
            if (number++ % interval == 0)
                reader.skip(reader.count & 7), means[0] = means[1] = means[2] = 0;
            i64 levels[18] = {};  // About 0, in eighths.
            const int lumas = across * down;
            for (int i = 0; i < lumas + components - 1; ++i) {
                const int own = max(i - lumas + 1, 0);
                means[own] += reader.block(tables[2 * own], tables[2 * own + 1]);
                levels[i] = short(means[own]) * i64(quanta.item(own));
                if (left() < 0) return false;
            }
            const i64 blue = levels[lumas], red = levels[lumas + 1];
            const i64 tints[3] = {359 * red, -88 * blue - 183 * red, 454 * blue};  // In 256ths.
            for (int i = 0; i < lumas; ++i)
                for (int own = 0; own < components; ++own) {
                    const i64 level = 128 + ((256 * levels[i] + tints[own] + 1024) >> 11);
                    picture[top + i / across][(x + i % across) * components + own] =
                        min<i64>(max<i64>(level, 0), 255);
                }
        }
    return left() < 8;
}

EXPORT(jpeg_means, jpeg_means);
