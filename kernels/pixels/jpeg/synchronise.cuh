// A Huffman decoder that starts in a wrong state soon falls into step. So each piece is walked
// from a guess, and again whenever the piece before it ends in another state than was assumed.
// The first piece's state is known, and so all are right once every piece follows on from the last.
#pragma once
#include "blank.cuh"

// Where nothing falls into step, a round settles only one piece, and the library is quicker.
constexpr int MOST_MENDING_ROUNDS = 1024;
constexpr u16 UNWALKED = 0xffff;  // No state is this.

struct BlockCounter {
    u32 blocks = 0;

    __device__ void begin_interval(u32) {}
    __device__ void symbol(Symbol, u32, u32, bool, bool ends_block) { blocks += ends_block; }
    __device__ void end_interval(u32, bool) {}
};

// Makes a group's pieces follow on from `entry`, which is thread 0's. Returns the rounds it took.
__device__ inline int settle(const Scan &scan, u32 group, u32 entry, bool is_new) {
    __shared__ GroupMemory memory;
    __shared__ u32 entries[GROUP_PIECES + 1];  // Where the piece before each one ends.
    const Walker walker(scan, memory, group);
    const BlankStretch stretch(walker);
    Piece piece = {UNWALKED};
    u32 head_entry = UNWALKED;
    if (is_new) {
        entries[threadIdx.x] = walker.piece ? stretch.first_guess() : 0;
    } else {
        if (walker.exists) {
            piece = scan.pieces[walker.piece];
            head_entry = scan.pieces[group * GROUP_PIECES + stretch.head].entry;
        }
        entries[threadIdx.x + 1] = piece.exit;
        if (threadIdx.x == 0) entries[0] = entry;
    }

    int rounds = 0;
    for (;; ++rounds) {
        __syncthreads();
        entry = entries[threadIdx.x];
        // The head is then stale too, so the last round has no guesses.
        if (stretch.head < threadIdx.x && entries[stretch.head] != head_entry)
            entry = stretch.guess(head_entry = entries[stretch.head], entry);
        const bool is_stale = walker.exists && entry != piece.entry;
        if (!__syncthreads_or(is_stale)) break;
        if (is_stale) {
            BlockCounter counter;
            piece.entry = entry;
            entries[threadIdx.x + 1] = piece.exit = walker.walk({entry}, counter).packed;
            piece.blocks = counter.blocks;
        }
    }

    if (walker.exists) scan.pieces[walker.piece] = piece;
    const u32 blocks = block_sums<GROUP_PIECES>(u32(piece.blocks)).all;
    Group &summary = scan.groups[group];
    if (threadIdx.x == 0)
        summary.entry = piece.entry, summary.blocks = blocks, summary.dc_before = 0;
    if (threadIdx.x == GROUP_PIECES - 1) summary.exit = piece.exit;
    return rounds;
}

// Runs twice: from guesses, and then from where the groups ended. That second time a group may
// read its neighbour's exit just as it changes. It notes the one it took, and `mend` compares.
extern "C" __global__ void __launch_bounds__(GROUP_PIECES)
    synchronise(const __grid_constant__ Batch<Scan> batch, int is_new) {
    const Scan &scan = batch.strips[blockIdx.y];
    const u32 group = blockIdx.x;
    if (is_refused(scan) || group >= scan.group_count()) return;
    u32 entry = 0;
    if (!is_new) {
        if (group == 0) return;
        if (threadIdx.x == 0) entry = scan.groups[group - 1].exit;
        if (!__syncthreads_or(threadIdx.x == 0 && entry != scan.groups[group].entry)) return;
    }
    settle(scan, group, entry, is_new);
}

// One block to an image settles, in order, the groups that still do not follow on. Most have none.
extern "C" __global__ void __launch_bounds__(GROUP_PIECES)
    mend(const __grid_constant__ Batch<Scan> batch) {
    const Scan &scan = batch.strips[blockIdx.y];
    if (is_refused(scan)) return;
    const u32 groups = scan.group_count();
    for (u32 group = 0, rounds = 0;;) {
        u32 next = group + 1 + threadIdx.x;
        while (next < groups && scan.groups[next].entry == scan.groups[next - 1].exit)
            next += GROUP_PIECES;
        group = block_min<GROUP_PIECES>(next);
        if (group >= groups) return;
        if (rounds > MOST_MENDING_ROUNDS) return refuse(scan);
        rounds += settle(scan, group, scan.groups[group - 1].exit, false);
        __syncthreads();
    }
}
