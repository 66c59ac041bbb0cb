// Window sums without a stored mean image. Compiled once for each -DRADIUS=0..15.
//
// A thread owns a chunk of 16 adjacent pixels and walks down a band of rows with the sums in
// registers. Threads share nothing, so every width fills the card. Each kernel comes in four forms:
// masked or not, and aligned (address, pitch and width all multiples of 16) or not. Aligned strips
// take 16-byte loads; others take the words that their row touches, and shift them.
#pragma once
#include "../common.cuh"

constexpr int CHUNK = 16;
constexpr int CHUNK_WORDS = CHUNK / 4;
constexpr int WINDOW = 2 * RADIUS + 1;
constexpr int AREA = WINDOW * WINDOW;
constexpr int HALO_WORDS = (RADIUS + 3) / 4;
constexpr int ROW_WORDS = CHUNK_WORDS + 2 * HALO_WORDS;
constexpr int PREFETCH_ROWS = 2;
constexpr u32 EACH_BYTE = 0x01010101u;

struct Strip {
    const u8 *levels;
    const u8 *valid;  // 0 or 1 for each level, or null if every pixel counts.
    u8 *labels;       // `rows` rows with no padding.
    i64 pitch;
    int width, height;  // With the halo; beyond them the edge pixels repeat.
    int top, rows;      // The rows that this strip answers for.
    int slot, unused;
};

__device__ inline u32 byte_of(u32 word, int index) { return word >> 8 * index & 0xff; }

// One row of a chunk, with the halo on either side.
struct Row {
    u32 words[ROW_WORDS];

    __device__ u32 centre(int word) const { return words[HALO_WORDS + word]; }

    // Adds pixels `first` to `last`, counted from the chunk's start; both are known when compiling.
    __device__ u32 add(int first, int last, u32 sum) const {
#pragma unroll
        for (int word = 0; word < ROW_WORDS; ++word) {
            u32 weights = 0;
#pragma unroll
            for (int byte = 0; byte < 4; ++byte) {
                const int pixel = 4 * (word - HALO_WORDS) + byte;
                if (first <= pixel && pixel <= last) weights |= 1u << 8 * byte;
            }
            if (weights) sum = __dp4a(words[word], weights, sum);
        }
        return sum;
    }
};

template <bool Aligned> struct Column {
    const u8 *pixels;
    i64 pitch;
    int x, width, height;

    __device__ const u8 *row_start(int y) const {
        return pixels + min(max(y, 0), height - 1) * pitch;
    }

    __device__ Row load(int y) const {
        const u8 *start = row_start(y);
        Row row;
        if constexpr (Aligned) {
            const uint4 own = __ldg(reinterpret_cast<const uint4 *>(start + x));
            const u32 *words = reinterpret_cast<const u32 *>(start + x);
            row.words[HALO_WORDS] = own.x;
            row.words[HALO_WORDS + 1] = own.y;
            row.words[HALO_WORDS + 2] = own.z;
            row.words[HALO_WORDS + 3] = own.w;
            const bool first = x == 0, last = x + CHUNK == width;
#pragma unroll
            for (int i = 0; i < HALO_WORDS; ++i) {
                const u32 left = __ldg(words + (first ? 0 : i - HALO_WORDS));
                const u32 right = __ldg(words + (last ? CHUNK_WORDS - 1 : CHUNK_WORDS + i));
                row.words[i] = __byte_perm(left, 0, first ? 0x0000 : 0x3210);
                row.words[HALO_WORDS + CHUNK_WORDS + i] =
                    __byte_perm(right, 0, last ? 0x3333 : 0x3210);
            }
        } else {
            const int skew = reinterpret_cast<u64>(start) & 3, remaining = width - x;
            const u32 *words = reinterpret_cast<const u32 *>(start + x - skew);
            const int wanted_bytes = skew + min(remaining, CHUNK + RADIUS);
            u32 loaded[ROW_WORDS + 1];
#pragma unroll
            for (int i = -HALO_WORDS; i <= CHUNK_WORDS + HALO_WORDS; ++i) {
                const bool wanted = (i >= 0 || x > 0) && 4 * i < wanted_bytes;
                loaded[HALO_WORDS + i] = wanted ? __ldg(words + i) : 0;
            }
            const bool at_edge = remaining < CHUNK + RADIUS;
            const u32 last_pixel = at_edge ? __ldg(start + width - 1) : 0;
#pragma unroll
            for (int i = 0; i < ROW_WORDS; ++i)
                row.words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * skew);
            if (x == 0) {
#pragma unroll
                for (int i = 0; i < HALO_WORDS; ++i)
                    row.words[i] = __byte_perm(row.centre(0), 0, 0);
            }
            if (at_edge) {
                const u32 edge = __byte_perm(last_pixel, 0, 0);
#pragma unroll
                for (int i = HALO_WORDS; i < ROW_WORDS; ++i) {
                    const int bits_inside = max(8 * remaining - 32 * (i - HALO_WORDS), 0);
                    const u32 beyond = __funnelshift_lc(0, ~0u, bits_inside);
                    row.words[i] = (row.words[i] & ~beyond) | (edge & beyond);
                }
            }
        }
        return row;
    }
};

// After advance(y), sum(i) is the window sum and centre[] holds the levels of row y.
// Each step adds the row that enters the window and takes away the one that has left it.
template <bool Aligned, int Radius = RADIUS> struct WindowSums {
    Column<Aligned> column;
    u32 totals[CHUNK];
    u32 centre[CHUNK_WORDS];

    __device__ void start(int y) {
        if constexpr (Radius > 0) {
#pragma unroll
            for (int i = 0; i < CHUNK; ++i) totals[i] = 0;
            for (int above = y - Radius - 1; above < y + Radius; ++above)
                exchange(column.load(above), Row{});
        }
    }

    __device__ void exchange(const Row &in, const Row &out) {
        u32 gain = in.add(-Radius, Radius, 0), loss = out.add(-Radius, Radius, 0);
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            totals[i] += gain - loss;
            gain = in.add(i + Radius + 1, i + Radius + 1, out.add(i - Radius, i - Radius, gain));
            loss = out.add(i + Radius + 1, i + Radius + 1, in.add(i - Radius, i - Radius, loss));
        }
    }

    __device__ void advance(int y) {
        const Row here = column.load(y);
        if (Radius) exchange(column.load(y + Radius), column.load(y - Radius - 1));
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) centre[word] = here.centre(word);
    }

    __device__ u32 sum(int i) const { return Radius ? totals[i] : byte_of(centre[i / 4], i % 4); }
};

// The default window reads each row once, and keeps two 16-bit sums to a register:
// [2 * word] holds pixels 0 and 2 of a word, [2 * word + 1] pixels 1 and 3.
template <bool Aligned> struct WindowSums<Aligned, 1> {
    Column<Aligned> column;
    u32 totals[CHUNK / 2], here[CHUNK / 2], below[CHUNK / 2];
    u32 centre[CHUNK_WORDS], next_centre[CHUNK_WORDS];

    __device__ void start(int y) {
#pragma unroll
        for (int i = 0; i < CHUNK / 2; ++i) here[i] = below[i] = 0;
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) next_centre[word] = 0;
        advance(y - 2);
        advance(y - 1);
    }

    __device__ void advance(int y) {
        const Row row = column.load(y + 1);
        auto evens = [&](int word) { return row.centre(word) & 0x00ff00ffu; };
        auto odds = [&](int word) { return __byte_perm(row.centre(word), 0, 0x4341); };
#pragma unroll
        for (int word = 0; word < CHUNK_WORDS; ++word) {
            const u32 inner = evens(word) + odds(word);
            push(2 * word, inner + __byte_perm(odds(word - 1), odds(word), 0x5432));
            push(2 * word + 1, inner + __byte_perm(evens(word), evens(word + 1), 0x5432));
            centre[word] = next_centre[word];
            next_centre[word] = row.centre(word);
        }
    }

    __device__ void push(int i, u32 row_sums) {
        totals[i] = here[i] + below[i] + row_sums;
        here[i] = below[i];
        below[i] = row_sums;
    }

    __device__ u32 sum(int i) const {
        const u32 both = totals[i / 4 * 2 + i % 2];
        return i & 2 ? both >> 16 : both & 0xffff;
    }

    // For each pixel of a word, a byte that is 1 if its sum is at least `least`, and else 0.
    __device__ u32 reach(int word, int least) const {
        const u32 lift = (0x8000 - least) * 0x10001u;
        const u32 tops = __byte_perm(totals[2 * word] + lift, totals[2 * word + 1] + lift, 0x7351);
        return tops >> 7 & EACH_BYTE;
    }
};

// What a visitor sees of one chunk in one row. Pixel indices must be known when compiling.
template <bool Masked, bool Aligned> struct Chunk {
    WindowSums<Aligned> levels, valid;
    int x, y;
    int length;  // Below CHUNK only at the right edge, and in a linked walk's spare visits.

    __device__ u32 level(int i) const { return byte_of(levels.centre[i / 4], i % 4); }
    __device__ bool counts(int i) const { return !Masked || byte_of(valid.centre[i / 4], i % 4); }
    __device__ u32 counted(int i) const { return Masked ? valid.sum(i) : AREA; }
    __device__ u32 mean(int i) const {
        return (levels.sum(i) + counted(i) / 2) / max(counted(i), 1u);
    }
};

// Shares a strip's own rows among the threads of grid row blockIdx.y.
//
// If `linked`, a visitor may take the chunk on its left from the lane before. For that, a warp's
// lanes make all their visits together, and its first lane repeats the last of the warp before.
// Those spare visits have a length of -CHUNK. Each row also gets one more chunk, with a length of 0
// or less.
template <bool Masked, bool Aligned, class Visit>
__device__ inline void walk(const Strip &strip, bool linked, Visit visit) {
    const u32 chunks = (strip.width + CHUNK - 1) / CHUNK + linked;
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x, lane = thread % WARP;
    const u32 workers = gridDim.x * (blockDim.x - linked * blockDim.x / WARP);
    const u32 most_bands = max(workers / chunks, 1u);
    const u32 band_rows = (strip.rows + most_bands - 1) / most_bands;
    const u32 items = (strip.rows + band_rows - 1) / band_rows * chunks;
    for (u32 turn = linked ? thread / WARP * (WARP - 1) : thread; turn < items; turn += workers) {
        const u32 item = linked ? min(turn + lane - 1, items) : turn;
        Chunk<Masked, Aligned> chunk;
        chunk.x = item % chunks * CHUNK;
        chunk.length = Aligned ? CHUNK : min(CHUNK, strip.width - chunk.x);
        chunk.levels.column = {strip.levels, strip.pitch, chunk.x, strip.width, strip.height};
        chunk.valid.column = {strip.valid, strip.pitch, chunk.x, strip.width, strip.height};
        const int first = strip.top + item / chunks * band_rows, bottom = strip.top + strip.rows;
        const int end = linked ? first + band_rows : min(first + int(band_rows), bottom);
        if (linked && lane == 0) chunk.length = -CHUNK;
        chunk.levels.start(first);
        if (Masked) chunk.valid.start(first);
        // Unrolled, the default window's two rows of sums swap roles instead of being copied.
#pragma unroll(WINDOW == 3 && !Masked ? 2 : 1)
        for (chunk.y = first; chunk.y < end; ++chunk.y) {
            if (chunk.y + PREFETCH_ROWS < end)
                prefetch(chunk.levels.column.row_start(chunk.y + RADIUS + PREFETCH_ROWS) + chunk.x);
            chunk.levels.advance(chunk.y);
            if (Masked) chunk.valid.advance(chunk.y);
            if (linked && chunk.y >= bottom) chunk.length = -CHUNK;
            visit(chunk);
        }
    }
}
