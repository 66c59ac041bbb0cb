// Where a page is pure white, the scan repeats one MCU, and a decoder that is out of step stays so.
// But there the state at any piece follows by arithmetic from that at the stretch's first. These
// are only better guesses, which are checked like any others.
#pragma once
#include "walk.cuh"

struct BlankStretch {
    const BlankMcu &mcu;
    u32 offset = NOWHERE;  // If this thread's piece is blank: where in the MCU it could start.
    u32 head;              // The thread with the stretch's first piece.

    // The whole block calls this. It has a barrier.
    __device__ explicit BlankStretch(const Walker &walker)
        : mcu(walker.scan.upload->blank), head(threadIdx.x) {
        __shared__ bool is_blank[GROUP_PIECES];
        const u32 bits = walker.exists ? mcu.bits : 0;
        const auto word = [&](int index) { return walker.memory.words[index][threadIdx.x]; };
#pragma unroll 8
        for (u32 i = 0; i < bits; ++i)
            if (__ldg(mcu.windows + i) == word(0)) offset = min(offset, i);
        for (int i = 1; i < PIECE_WORDS && offset != NOWHERE; ++i)
            if (__ldg(mcu.windows + (offset + 32 * i) % bits) != word(i)) offset = NOWHERE;
        is_blank[threadIdx.x] = offset != NOWHERE;
        __syncthreads();
        while (offset != NOWHERE && head > 0 && is_blank[head - 1]) --head;
    }

    __device__ u32 first_guess() const { return offset == NOWHERE ? 0 : mcu.states[offset]; }

    // This piece's entry, given the head's.
    __device__ u32 guess(u32 head_entry, u32 otherwise) const {
        for (u32 i = 0; i < mcu.bits; ++i)
            if (mcu.states[i] == head_entry)
                return mcu.states[(i + (threadIdx.x - head) * PIECE_BITS) % mcu.bits];
        return otherwise;
    }
};
