// TIFF's LZW and its horizontal predictor, with the bytes that libtiff gives.
//
// A clear code empties the dictionary, so the runs of codes between them are independent. Within a
// run each code's place is known beforehand, and entry 258 + i is the string of code i followed by
// the first byte of code i + 1. So the codes themselves are the dictionary.
//
//   find_runs      a block to a segment (a strip or a tile)
//   measure_runs   a block to a run: how many bytes it gives
//   expand_runs    a block to a run: writes them, behind those of the segment's earlier runs
//   finish_rows    a warp to a row: byte order, predictor, and a tile's place in the image
//
// In each grid, y counts the images.
#include "decoding.cuh"

constexpr int THREADS = 256;
constexpr u32 CLEAR = 256, END = 257, FIRST_ENTRY = 258;
constexpr u32 MOST_CODES = 4096;  // The dictionary is full after 3,838.

struct Segment {
    u32 start, bytes;  // Within the upload.
    u32 first_run;     // It has room up to the next one's.
};

// As images/formats/tiff/lzw.py hands it over. The last segment is followed by 8 spare bytes.
struct Upload {
    Status status;  // Its counter is the length of the queue.
    // Then one Segment more than there are segments, and then their bytes.
};

struct alignas(16) Run {
    u32 position;  // In bits.
    u32 segment, bytes;
    u16 codes, is_last;
};

struct Image {
    Upload *upload;
    u32 *refused;
    Run *runs;
    u32 *queue;  // The runs that exist, in any order.
    u8 *tiles;   // One after another. Strips expand straight into the pixels.
    u8 *pixels;
    u32 segments, segment_bytes, expanded_bytes, most_runs;
    u32 width, height, segment_width, segment_height;
    u8 samples, sample_bytes, is_big_endian, is_predicted, is_inverted, is_tiled;

    __device__ u8 *expanded() const { return is_tiled ? tiles : pixels; }
    __device__ Segment segment(u32 index) const {
        return reinterpret_cast<const Segment *>(upload + 1)[index];
    }
};

// Where code `index` of a run starts. Codes grow from 9 bits to 12, one code before they need to.
__device__ inline u32 code_offset(int index) {
    return 9 * index + max(index - 254, 0) + max(index - 766, 0) + max(index - 1790, 0);
}

__device__ inline u32 read_code(const Image &image, u32 run_position, u32 index) {
    const u32 position = run_position + code_offset(index);
    const u32 *const pair = reinterpret_cast<const u32 *>(image.upload) + position / 32;
    const u32 window =
        __byte_perm(__ldg(pair), __ldg(pair + 1), 0x0123 + position / 8 % 4 * 0x1111);
    return window << position % 8 >> (23 - (index >= 254) - (index >= 766) - (index >= 1790));
}

// Twice the codes of the run at `position`, plus 1 if no clear code follows them; or NOWHERE.
__device__ inline u32 find_run_end(const Image &image, u32 position, u32 end) {
    u32 found = NOWHERE;
#pragma unroll
    for (u32 step = 0; step < MOST_CODES; step += THREADS) {
        const u32 index = step + threadIdx.x;
        const bool exists = position + code_offset(index + 1) <= end;
        const u32 code = exists ? read_code(image, position, index) : END;
        if (code == CLEAR || code == END) found = min(found, 2 * index + (code == END));
    }
    return block_min<THREADS>(found);
}

__device__ inline bool find_segment_runs(const Image &image, u32 number) {
    const Segment segment = image.segment(number);
    const u32 end = 8 * (segment.start + segment.bytes), room = image.segment(number + 1).first_run;
    u32 position = 8 * segment.start + code_offset(1), next_run = segment.first_run;
    if (position > end || read_code(image, 8 * segment.start, 0) != CLEAR) return false;
    for (u32 previous = NOWHERE;;) {
        const u32 found = find_run_end(image, position, end);
        if (found == NOWHERE) return false;
        const u32 codes = found / 2, is_last = found % 2, bits = code_offset(codes + 1);
        // Most writers clear only a full dictionary. So after two equal runs, each thread tries
        // whether another ends where it would. `measure_runs` notices a clear code within one.
        const u32 own_position = position + threadIdx.x * bits;
        u32 count = 1;
        if (found == previous) {
            const bool fits =
                own_position + bits <= end && read_code(image, own_position, codes) == CLEAR;
            count = block_min<THREADS>(fits ? THREADS : threadIdx.x);
        }
        if (next_run + count > room) return false;
        if (threadIdx.x < count) {
            image.runs[next_run + threadIdx.x] = {own_position, number, 0, u16(codes),
                                                  u16(is_last)};
            image.queue[atomicAdd(&image.upload->status.counter, 1u)] = next_run + threadIdx.x;
        }
        if (is_last) return true;
        position += count * bits, next_run += count, previous = found;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    find_runs(const __grid_constant__ Batch<Image> batch) {
    const Image &image = batch.strips[blockIdx.y];
    for (u32 segment = blockIdx.x; segment < image.segments; segment += gridDim.x)
        if (!find_segment_runs(image, segment)) return refuse(image);
}

struct Strings {
    u16 codes[MOST_CODES], lengths[MOST_CODES];
    u8 first_bytes[MOST_CODES];

    // The whole block calls this. Returns the sum of the lengths that this thread found.
    __device__ u32 read(const Image &image, const Run &run) {
        bool is_faulty = false;
#pragma unroll 4
        for (u32 index = threadIdx.x; index < run.codes; index += THREADS) {
            const u32 code = read_code(image, run.position, index);
            const bool is_known = code < CLEAR || code - FIRST_ENTRY < index;
            is_faulty |= !is_known;
            codes[index] = is_known ? code : 0;
        }
        if (is_faulty) refuse(image);
        __syncthreads();

        // A string's prefixes are followed only as far as the strings of earlier steps.
        u32 sum = 0;
        for (u32 step = 0; step < run.codes; step += THREADS) {
            if (const u32 index = step + threadIdx.x; index < run.codes) {
                u32 code = codes[index], length = 1;
                for (; code >= FIRST_ENTRY + step; ++length) code = codes[code - FIRST_ENTRY];
                if (code >= FIRST_ENTRY) {
                    length += lengths[code - FIRST_ENTRY];
                    code = first_bytes[code - FIRST_ENTRY];
                }
                lengths[index] = length, first_bytes[index] = code;
                sum += length;
            }
            __syncthreads();
        }
        return sum;
    }

    // From its last byte to its first. Like libtiff, this drops what a segment has no room for.
    __device__ void write(u32 index, u8 *bytes, u32 end, u32 room) const {
        u32 code = codes[index];
        for (; code >= FIRST_ENTRY; code = codes[code - FIRST_ENTRY])
            if (--end < room) bytes[end] = first_bytes[code - FIRST_ENTRY + 1];
        if (--end < room) bytes[end] = code;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    measure_runs(const __grid_constant__ Batch<Image> batch) {
    __shared__ Strings strings;
    const Image &image = batch.strips[blockIdx.y];
    const u32 queued = image.upload->status.counter;
    for (u32 place = blockIdx.x; place < queued; place += gridDim.x) {
        Run *const stored = image.runs + image.queue[place];
        const Run run = *stored;
        if (run.is_last) continue;  // No run needs its length.
        const u32 bytes = block_sums<THREADS>(strings.read(image, run)).all;
        if (threadIdx.x == 0) stored->bytes = bytes;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    expand_runs(const __grid_constant__ Batch<Image> batch) {
    __shared__ Strings strings;
    const Image &image = batch.strips[blockIdx.y];
    const u32 queued = image.upload->status.counter, lane = threadIdx.x % WARP;
    for (u32 place = blockIdx.x; place < queued; place += gridDim.x) {
        const u32 number = image.queue[place];
        const Run run = image.runs[number];
        const u32 first_run = image.segment(run.segment).first_run;
        const u32 start = run.segment * image.segment_bytes;
        const u32 room = min(image.segment_bytes, image.expanded_bytes - start);
        // This is also the barrier between one run's strings and the next one's.
        const u64 earlier = block_total<THREADS, u64>(
            number - first_run, [&](u32 index) { return image.runs[first_run + index].bytes; });
        if (earlier >= room) continue;
        strings.read(image, run);

        // Each warp takes a stretch of codes, so that neighbouring lanes write neighbouring bytes.
        const u32 stretch = (run.codes + THREADS - 1) / THREADS * WARP;
        const u32 first = threadIdx.x / WARP * stretch, last = min(first + stretch, u32(run.codes));
        u32 own = 0;
        for (u32 index = first + lane; index < last; index += WARP) own += strings.lengths[index];
        const Sums<u32> sums = block_sums<THREADS>(own);
        if (run.is_last && earlier + sums.all < room) refuse(image);
        u32 written = u32(earlier) + __shfl_sync(ALL_LANES, sums.before, 0);
        for (u32 step = first; step < last && written < room; step += WARP) {
            const u32 index = step + lane;
            const u32 end =
                written + warp_running_sum<u32>(index < last ? strings.lengths[index] : 0);
            if (index < last) strings.write(index, image.expanded() + start, end, room);
            written = __shfl_sync(ALL_LANES, end, WARP - 1);
        }
    }
}

template <class Sample, class Sum> __device__ inline Sum swap_bytes(Sum value) {
    if constexpr (sizeof(Sample) == 8)
        return u64(__byte_perm(value, 0, 0x0123)) << 32 | __byte_perm(value >> 32, 0, 0x0123);
    else
        return __byte_perm(value, 0, 0x0123) >> (32 - 8 * sizeof(Sample));
}

// One channel of a segment's row. Each lane writes only what it has read, so `to` may be `from`.
template <class Sample, class Sum>
__device__ inline void finish_channel(const Image &image, const Sample *from, Sample *to,
                                      u32 width) {
    constexpr int LOADS = 8;  // In flight together.
    const u32 samples = image.samples;
    const Sum inversion = image.is_inverted ? ~Sum(0) : 0;
    Sum left = 0;
    for (u32 start = 0; start < width; start += LOADS * WARP) {
        const u32 first = start + threadIdx.x % WARP;
        Sum values[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; ++i)
            values[i] = first + i * WARP < width ? from[(first + i * WARP) * samples] : 0;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            Sum value = image.is_big_endian ? swap_bytes<Sample>(values[i]) : values[i];
            if (image.is_predicted) {
                value = left + warp_running_sum(value);
                left = __shfl_sync(ALL_LANES, value, WARP - 1);
            }
            if (first + i * WARP < width) to[(first + i * WARP) * samples] = value ^ inversion;
        }
    }
}

template <class Sample, class Sum> __device__ inline void finish_image(const Image &image) {
    const u32 columns = image.segment_width, rows = image.segment_height, samples = image.samples;
    const u32 across = (image.width + columns - 1) / columns;
    for (u32 task = (blockIdx.x * THREADS + threadIdx.x) / WARP; task < image.height * across;
         task += gridDim.x * (THREADS / WARP)) {
        const u32 y = task / across, left = task % across * columns;
        const u32 row = (y / rows * across + task % across) * rows + y % rows;
        const Sample *const from =
            reinterpret_cast<Sample *>(image.expanded()) + row * columns * samples;
        Sample *const to =
            reinterpret_cast<Sample *>(image.pixels) + (y * image.width + left) * samples;
        for (u32 channel = 0; channel < samples; ++channel)
            finish_channel<Sample, Sum>(image, from + channel, to + channel,
                                        min(columns, image.width - left));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    finish_rows(const __grid_constant__ Batch<Image> batch) {
    const Image &image = batch.strips[blockIdx.y];
    if (!(image.is_big_endian || image.is_predicted || image.is_inverted || image.is_tiled)) return;
    if (image.sample_bytes == 1) finish_image<u8, u32>(image);
    if (image.sample_bytes == 2) finish_image<u16, u32>(image);
    if (image.sample_bytes == 4) finish_image<u32, u32>(image);
    if (image.sample_bytes == 8) finish_image<u64, u64>(image);
}
