// The one walk that follows the true symbols, and so the one that judges them.
#pragma once
#include "walk.cuh"

struct BlockLocator {
    const Scan &scan;
    u32 start, mcu, block;  // `block` counts within the MCU.
    u32 end_mcu = 0;        // What follows this in an interval is padding, which libjpeg skips.
    u32 dc = 0;
    bool is_faulty = false;

    __device__ void begin_interval(u32 interval) {
        end_mcu = min((interval + 1) * scan.interval_mcus, scan.mcus);
    }

    __device__ void symbol(Symbol symbol, u32 window, u32 position, bool is_dc, bool ends_block) {
        const u32 luma_blocks = scan.luma_across * scan.luma_down;
        if (mcu < end_mcu) {
            is_faulty |= symbol.packed == Symbol::INVALID;
            if (is_dc && block < luma_blocks) {
                dc += symbol.value(window);
                scan.blocks[mcu * luma_blocks + block] = {start + position, u16(symbol.bits()),
                                                          u16(dc)};
            }
        }
        block += ends_block;
        if (block == scan.mcu_blocks) block = 0, ++mcu;
    }

    // Spare blocks would upset the count for later intervals, so only the last may have any.
    __device__ void end_interval(u32 interval, bool last_block_is_cut) {
        if (mcu == end_mcu && block == 0)
            is_faulty |= last_block_is_cut;
        else
            is_faulty |= mcu < end_mcu || interval + 1 < scan.intervals;
    }
};

extern "C" __global__ void __launch_bounds__(GROUP_PIECES)
    locate_blocks(const __grid_constant__ Batch<Scan> batch) {
    __shared__ GroupMemory memory;
    const Scan &scan = batch.strips[blockIdx.y];
    const u32 group = blockIdx.x;
    if (is_refused(scan) || group >= scan.group_count()) return;
    const Walker walker(scan, memory, group);
    const Piece piece = walker.exists ? scan.pieces[walker.piece] : Piece{};
    u32 first = block_total<GROUP_PIECES, u32>(group, [&](u32 i) { return scan.groups[i].blocks; });
    first += block_sums<GROUP_PIECES>(u32(piece.blocks)).before;

    BlockLocator locator = {scan, walker.start(), first / scan.mcu_blocks, first % scan.mcu_blocks};
    if (walker.exists) walker.walk({piece.entry}, locator);
    if (locator.is_faulty) refuse(scan);

    const Sums<u32> dc = block_sums<GROUP_PIECES>(locator.dc);
    if (walker.exists) scan.pieces[walker.piece].dc_before = dc.before;
    const u32 groups = scan.group_count();
    for (u32 later = group + 1 + threadIdx.x; later < groups; later += GROUP_PIECES)
        atomicAdd(&scan.groups[later].dc_before, dc.all);
}
