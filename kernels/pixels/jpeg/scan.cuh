// A scan as images/formats/jpeg_scan.py hands it over, and the arrays in which it is decoded.
#pragma once
#include "../decoding.cuh"

constexpr int COEFFICIENTS = 64;
constexpr int SHORT_CODE_BITS = 10, LONGEST_CODE_BITS = 16;
constexpr int PIECE_WORDS = 32, PIECE_BITS = 32 * PIECE_WORDS;
constexpr int GROUP_PIECES = 128;
constexpr int MOST_BLANK_BITS = 64;

// A Huffman code together with the bits of the value that follows it.
struct Symbol {
    static constexpr u32 INVALID = 16 | 17 << 9;  // No true symbol advances by 17.

    u32 packed;

    __device__ u32 bits() const { return packed & 31; }
    __device__ u32 value_bits() const { return packed >> 5 & 15; }
    __device__ u32 advance() const { return packed >> 9; }  // In coefficients; 64 ends any block.

    // `window` starts with the symbol. A value that starts with 0 is negative.
    __device__ int value(u32 window) const {
        const u32 mask = (1u << value_bits()) - 1, raw = window >> (32 - bits()) & mask;
        return raw > mask / 2 ? raw : raw - mask;
    }
};

struct alignas(16) HuffmanTable {
    u16 short_codes[1 << SHORT_CODE_BITS];  // By the next bits; 0 where a longer code starts.
    u16 symbols[256];                       // In the order of their codes.
    // For each longer length: the first 16 bits beyond its codes, and a code less its number.
    u32 limits[8], offsets[8];

    __device__ Symbol look_up(u32 window) const {
        if (const u32 packed = short_codes[window >> (32 - SHORT_CODE_BITS)]) return {packed};
        int longer = 0;
#pragma unroll
        for (int i = 0; i < LONGEST_CODE_BITS - SHORT_CODE_BITS; ++i)
            longer += window >> 16 >= limits[i];
        if (longer == LONGEST_CODE_BITS - SHORT_CODE_BITS) return {Symbol::INVALID};
        return {symbols[(window >> (31 - SHORT_CODE_BITS - longer)) - offsets[longer]]};
    }
};

// An MCU in which nothing changes, as it repeats: at each of its bits, the next 32 and the `State`.
struct alignas(16) BlankMcu {
    u32 windows[MOST_BLANK_BITS];
    u16 states[MOST_BLANK_BITS];
    u32 bits;  // 0 if it has too many, or no code.
};

// The scan's bytes follow it, and then 32 zeros.
struct Upload {
    Status status;  // Its counter starts at NOWHERE, and becomes the place of the scan's end.
    struct {
        u16 quantum, place;
    } zigzag[COEFFICIENTS];
    BlankMcu blank;
    HuffmanTable tables[3][2];  // Each component's, for DC and for AC.
};

// Where a decoder is as it enters a piece: the bits by which the last symbol reached into that,
// the block's place in the cycle of tables, and the next coefficient.
struct State {
    u32 packed;

    __device__ static State of(u32 bits, u32 phase, u32 coefficient) {
        return {bits | phase << 5 | coefficient << 9};
    }
    __device__ u32 bits() const { return packed & 31; }
    __device__ u32 phase() const { return packed >> 5 & 15; }
    __device__ u32 coefficient() const { return packed >> 9; }
};

struct alignas(8) Piece {
    u16 entry, exit;  // States.
    u16 blocks;       // That end in it.
    u16 dc_before;    // The luma's DC differences in the group's earlier pieces.
};

struct Group {
    u32 entry, exit, blocks, dc_before;
};

struct alignas(8) LumaBlock {
    u32 position;  // Of its DC symbol.
    u16 dc_bits;   // That symbol's length.
    u16 dc;        // The differences so far in this piece. As in libjpeg, they wrap at 16 bits.
};

struct Scan {
    Upload *upload;
    u32 *refused;
    u64 *chunk_counts;
    u32 *words;          // The bits alone, the first one highest.
    u32 *interval_ends;  // In bits. Without restart markers there is one interval.
    Piece *pieces;
    Group *groups;
    LumaBlock *blocks;  // In the scan's order.
    u8 *pixels;
    u32 scan_bytes, mcus, interval_mcus, intervals;
    u32 phase_components;  // Two bits for each phase.
    u32 pitch;
    u16 width, height, mcus_across;
    u8 luma_across, luma_down, mcu_blocks, phases, components, orientation;

    __device__ const u8 *bytes() const { return reinterpret_cast<const u8 *>(upload + 1); }
    __device__ u32 bits() const { return interval_ends[intervals - 1]; }
    __device__ u32 piece_count() const { return (bits() + PIECE_BITS - 1) / PIECE_BITS; }
    __device__ u32 group_count() const { return (piece_count() + GROUP_PIECES - 1) / GROUP_PIECES; }
};

// The whole block calls this, and then needs a barrier.
__device__ inline void copy_tables(HuffmanTable *to, const HuffmanTable *from, int count) {
    for (int i = threadIdx.x; i < count * int(sizeof(HuffmanTable) / 16); i += blockDim.x)
        reinterpret_cast<uint4 *>(to)[i] = __ldg(reinterpret_cast<const uint4 *>(from) + i);
}

// The 32 bits from `position` on. `word(n)` is asked a step early, up to two words ahead.
template <class Word> struct BitReader {
    Word word;
    u32 position, high, low;

    __device__ BitReader(Word word, u32 position)
        : word(word), position(position), high(word(position / 32)), low(word(position / 32 + 1)) {}

    __device__ u32 window() const { return __funnelshift_l(low, high, position); }
    __device__ u32 ahead() const { return word(position / 32 + 2); }

    __device__ void skip(u32 bits, u32 word_ahead) {
        const bool leaves_word = position % 32 + bits >= 32;
        high = leaves_word ? low : high;
        low = leaves_word ? word_ahead : low;
        position += bits;
    }
};
