// In a scan, FF 00 stands for FF, FF D0 to FF D7 are restart markers, and any other FF ends it.
#pragma once
#include "scan.cuh"

constexpr int UNSTUFFING_THREADS = 256, THREAD_BYTES = 16;
constexpr int CHUNK_BYTES = UNSTUFFING_THREADS * THREAD_BYTES;
constexpr u32 FIRST_RESTART = 0xd0, START_OF_IMAGE = 0xd8, END_OF_IMAGE = 0xd9;

// One thread's bytes, with a bit for each in three masks.
struct SortedBytes {
    u32 start, words[4] = {};
    u32 data = 0, restarts = 0, ends = 0;

    // Only those before `limit` count.
    __device__ SortedBytes(const Scan &scan, u32 limit)
        : start(blockIdx.x * CHUNK_BYTES + threadIdx.x * THREAD_BYTES) {
        if (start >= limit) return;
        const u8 *const own = scan.bytes() + start;
        const uint4 loaded = __ldg(reinterpret_cast<const uint4 *>(own));
        words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
        const u32 before = start ? __ldg(own - 1) : 0, after = __ldg(own + THREAD_BYTES);
#pragma unroll
        for (int i = 0; i < THREAD_BYTES; ++i) {
            const u32 next = i + 1 < THREAD_BYTES ? byte(i + 1) : after;
            if (byte(i) == 0xff && next)
                (next & ~7u) == FIRST_RESTART ? restarts |= 1u << i : ends |= 1u << i;
            else if ((i ? byte(i - 1) : before) != 0xff)
                data |= 1u << i;
        }
        const u32 counted = (1u << min(limit - start, u32(THREAD_BYTES))) - 1;
        data &= counted, restarts &= counted, ends &= counted;
    }

    __device__ u32 byte(int i) const { return words[i / 4] >> i % 4 * 8 & 255; }

    // Data bytes in the low half, and restart markers in the high one.
    __device__ u64 counts() const { return u64(__popc(restarts)) << 32 | __popc(data); }
};

extern "C" __global__ void __launch_bounds__(UNSTUFFING_THREADS)
    count_bytes(const __grid_constant__ Batch<Scan> batch) {
    const Scan &scan = batch.strips[blockIdx.y];
    if (blockIdx.x * CHUNK_BYTES >= scan.scan_bytes) return;
    const SortedBytes own(scan, scan.scan_bytes);
    if (own.ends) atomicMin(&scan.upload->status.counter, own.start + __ffs(own.ends) - 1);
    for (u32 markers = own.ends; markers; markers &= markers - 1)
        if (scan.bytes()[own.start + __ffs(markers)] == START_OF_IMAGE &&
            !scan.upload->status.has_previews)
            refuse(scan);
    const u64 counts = block_sums<UNSTUFFING_THREADS>(own.counts()).all;
    if (threadIdx.x == 0) scan.chunk_counts[blockIdx.x] = counts;
}

// The marker at byte `place` of the scan comes after `data_bytes`, and should end this interval.
__device__ inline void end_interval(const Scan &scan, u32 interval, u32 place, u32 data_bytes) {
    const u8 *const marker = scan.bytes() + place;
    const u32 expected =
        interval + 1 == scan.intervals ? END_OF_IMAGE : FIRST_RESTART + interval % 8;
    const bool is_empty = place == 0 || (place >= 2 && marker[-2] == 0xff && marker[-1]);
    if (interval >= scan.intervals || marker[1] != expected || is_empty)
        refuse(scan);
    else
        scan.interval_ends[interval] = 8 * data_bytes;
}

extern "C" __global__ void __launch_bounds__(UNSTUFFING_THREADS)
    unstuff(const __grid_constant__ Batch<Scan> batch) {
    __shared__ u8 kept[CHUNK_BYTES];
    const Scan &scan = batch.strips[blockIdx.y];
    const u32 end = scan.upload->status.counter;
    if (end == NOWHERE && blockIdx.x == 0 && threadIdx.x == 0) refuse(scan);
    if (end == NOWHERE || blockIdx.x * CHUNK_BYTES > end) return;

    const SortedBytes own(scan, end + 1);
    const u64 earlier = block_total<UNSTUFFING_THREADS, u64>(
        blockIdx.x, [&](u32 chunk) { return scan.chunk_counts[chunk]; });
    const Sums<u64> sums = block_sums<UNSTUFFING_THREADS>(own.counts());
    u32 next = u32(sums.before);
#pragma unroll
    for (int i = 0; i < THREAD_BYTES; ++i)
        if (own.data >> i & 1) kept[next++] = own.byte(i);

    u32 interval = (earlier + sums.before) >> 32;
    for (u32 markers = own.restarts | own.ends; markers; markers &= markers - 1) {
        const int i = __ffs(markers) - 1;
        const u32 data_bytes = u32(earlier + sums.before) + __popc(own.data & ((1u << i) - 1));
        end_interval(scan, interval++, own.start + i, data_bytes);
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < u32(sums.all); i += UNSTUFFING_THREADS)
        reinterpret_cast<u8 *>(scan.words)[(u32(earlier) + i) ^ 3] = kept[i];
}
