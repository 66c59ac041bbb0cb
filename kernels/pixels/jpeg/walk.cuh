// Stepping through the symbols of one piece. A block of threads takes a group of pieces.
#pragma once
#include "scan.cuh"

// A piece's last symbol reaches into the next word, and the reader looks one further.
constexpr int HELD_WORDS = PIECE_WORDS + 2;

struct GroupMemory {
    HuffmanTable tables[3][2];
    u32 words[HELD_WORDS][GROUP_PIECES];  // Each thread keeps to a bank of its own.
};

struct Walker {
    const Scan &scan;
    GroupMemory &memory;
    u32 piece;
    bool exists;
    u32 first_interval = 0;  // The one in which the piece starts.

    // The whole block calls this, and then needs a barrier.
    __device__ Walker(const Scan &scan, GroupMemory &memory, u32 group)
        : scan(scan), memory(memory), piece(group * GROUP_PIECES + threadIdx.x),
          exists(piece < scan.piece_count()) {
        copy_tables(memory.tables[0], scan.upload->tables[0], 2 * scan.components);
        if (!exists) return;
        const uint4 *const own = reinterpret_cast<const uint4 *>(scan.words + piece * PIECE_WORDS);
#pragma unroll
        for (int i = 0; i < HELD_WORDS; i += 4) {
            const uint4 loaded = __ldg(own + i / 4);
            const u32 four[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
            for (int j = 0; j < 4; ++j)
                if (i + j < HELD_WORDS) memory.words[i + j][threadIdx.x] = four[j];
        }
        for (u32 last = scan.intervals - 1; first_interval < last;) {
            const u32 middle = (first_interval + last) / 2;
            if (__ldg(scan.interval_ends + middle) > start())
                last = middle;
            else
                first_interval = middle + 1;
        }
    }

    __device__ u32 start() const { return piece * PIECE_BITS; }

    // Follows the symbols that start in the piece, and tells `visitor` of them and of the
    // intervals. Any bits lead somewhere, since a walk from a guessed state meets nonsense.
    template <class Visitor> __device__ State walk(State entry, Visitor &visitor) const {
        const auto word = [&](u32 index) { return memory.words[index][threadIdx.x]; };
        const u32 phases = scan.phases, phase_components = scan.phase_components;
        const auto tables_of = [&](u32 phase) {
            return u32(sizeof memory.tables[0]) * (phase_components >> 2 * phase & 3);
        };
        u32 position = entry.bits(), phase = entry.phase(), coefficient = entry.coefficient();
        for (u32 interval = first_interval; interval < scan.intervals; ++interval) {
            const u32 end = __ldg(scan.interval_ends + interval) - start();
            if (end <= position) continue;  // The piece before has seen to it.
            if (position >= PIECE_BITS) return State::of(position - PIECE_BITS, 0, 0);
            visitor.begin_interval(interval);

            // Tables go by their offsets in bytes, which keeps the chain between symbols short.
            u32 ac_table = tables_of(phase) + sizeof(HuffmanTable);
            u32 table = coefficient ? ac_table : tables_of(phase);
            BitReader reader(word, position);
            for (const u32 stop = min(end, u32(PIECE_BITS)); reader.position < stop;) {
                const u32 window = reader.window(), ahead = reader.ahead();
                const u32 next_phase = phase + 1 == phases ? 0 : phase + 1;
                const u32 next_table = tables_of(next_phase);
                const Symbol symbol = reinterpret_cast<const HuffmanTable *>(
                                          reinterpret_cast<const u8 *>(memory.tables) + table)
                                          ->look_up(window);
                const bool ends_block = coefficient + symbol.advance() >= COEFFICIENTS;
                visitor.symbol(symbol, window, reader.position, coefficient == 0, ends_block);
                reader.skip(symbol.bits(), ahead);
                coefficient = ends_block ? 0 : coefficient + symbol.advance();
                phase = ends_block ? next_phase : phase;
                table = ends_block ? next_table : ac_table;
                ac_table = ends_block ? next_table + sizeof(HuffmanTable) : ac_table;
            }
            if (reader.position < end)
                return State::of(reader.position - PIECE_BITS, phase, coefficient);
            // The bits that pad an interval read as a DC symbol that is cut short.
            visitor.end_interval(interval, reader.position > end && coefficient == 0);
            position = end, phase = coefficient = 0;
        }
        return State::of(max(position, u32(PIECE_BITS)) - PIECE_BITS, 0, 0);
    }
};
