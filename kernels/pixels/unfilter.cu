// Undoes PNG's row filters. `align_rows` moves the scanlines into aligned rows, and `unfilter` then
// works on those in place, one block to an image.
//
// A byte depends on those to its left and above it. Each thread walks down a column of 16 bytes,
// one row behind its left neighbour, so the rows in work form a diagonal.
#include "../common.cuh"
#include "formulas.cuh"

constexpr int CHUNK = 16;
constexpr int ALIGNING_THREADS = 256;
constexpr int MOST_COLUMNS = 512;

struct Image {
    const u32 *scanlines;  // Followed by 2 * CHUNK bytes that may be read.
    uint4 *rows;           // `height` rows of `columns` chunks.
    u8 *filters;           // One for each row.
    int row_bytes, columns, height;
    u16 pixel_bytes, sample_bytes;
};

extern "C" __global__ void __launch_bounds__(ALIGNING_THREADS)
    align_rows(const __grid_constant__ Batch<Image> batch) {
    const Image &image = batch.strips[blockIdx.y];
    const u32 row_words = image.columns * (CHUNK / 4), words = row_words * image.height;
    // Samples are big-endian. Filters never mix a sample's two bytes, so they can swap already.
    const u32 byte_order = image.sample_bytes == 2 ? 0x2301 : 0x3210;
    for (u32 index = blockIdx.x * blockDim.x + threadIdx.x; index < words;
         index += gridDim.x * blockDim.x) {
        const u32 row = index / row_words, word = index % row_words;
        const u32 line = row * (image.row_bytes + 1), start = line + 1 + 4 * word;
        const u32 *pair = image.scanlines + start / 4;
        reinterpret_cast<u32 *>(image.rows)[index] =
            __byte_perm(__ldg(pair), __ldg(pair + 1), byte_order + start % 4 * 0x1111);
        if (word == 0) image.filters[row] = reinterpret_cast<const u8 *>(image.scanlines)[line];
    }
}

__device__ inline u32 pack(const int *bytes) {
    return __byte_perm(__byte_perm(bytes[0], bytes[1], 0x40), __byte_perm(bytes[2], bytes[3], 0x40),
                       0x5410);
}

// What a thread remembers of the row above: the pixel before its chunk, and then the chunk.
template <int PIXEL_BYTES> struct Column {
    int above[PIXEL_BYTES + CHUNK] = {};

    // `before` holds the eight finished bytes to the left of the chunk.
    __device__ uint4 descend(uint4 chunk, uint2 before, Predictor predict) {
        const u32 words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
        int row[PIXEL_BYTES + CHUNK];
#pragma unroll
        for (int i = 0; i < PIXEL_BYTES; ++i)
            row[i] = __byte_perm(before.x, before.y, 8 - PIXEL_BYTES + i) & 255;
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
            const int predicted = predict(row[i], above[PIXEL_BYTES + i], above[i]);
            row[PIXEL_BYTES + i] = ((words[i / 4] >> i % 4 * 8) + predicted) & 255;
        }
#pragma unroll
        for (int i = 0; i < PIXEL_BYTES + CHUNK; ++i) above[i] = row[i];
        const int *own = row + PIXEL_BYTES;
        return {pack(own), pack(own + 4), pack(own + 8), pack(own + 12)};
    }
};

// Chunks' last eight bytes. Steps take turns with the two sets, so each needs only one barrier.
using Handover = uint2[2][MOST_COLUMNS + 1];

// As many columns as the block has threads, from `first` on. Those before it are finished.
template <int PIXEL_BYTES>
__device__ void unfilter_panel(const Image &image, int first, Handover &handover) {
    const int place = threadIdx.x, columns = image.columns;
    const int steps = image.height + min(columns - first, int(blockDim.x)) - 1;
    const u32 height = first + place < columns ? image.height : 0;
    uint4 *const chunks = image.rows + first + place;
    const u8 *const filters = image.filters;

    Column<PIXEL_BYTES> column;
    uint4 next_chunk = {}, finished = {};
    uint2 next_edge = {};
    int next_filter = NONE;
    for (int step = -1; step <= steps; ++step) {
        const u32 row = step - place;  // Above the image, this wraps to beyond `height`.
        const uint2 before = place > 0 ? handover[step & 1][place] : next_edge;
        const uint4 chunk = next_chunk;
        const Predictor predict(next_filter);
        // Global memory is read a step early and written a step late, so both overlap the sums.
        if (row + 1 < height) {
            const uint4 *const next = chunks + (row + 1) * columns;
            next_chunk = *next;
            next_filter = filters[row + 1];
            if (place == 0 && first > 0) next_edge = reinterpret_cast<const uint2 *>(next)[-1];
        }
        if (row - 1 < height) chunks[(row - 1) * columns] = finished;
        if (row < height) {
            finished = column.descend(chunk, before, predict);
            handover[~step & 1][place + 1] = {finished.z, finished.w};
        }
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(MOST_COLUMNS)
    unfilter(const __grid_constant__ Batch<Image> batch) {
    __shared__ Handover handover;
    const Image image = batch.strips[blockIdx.x];
    for (int first = 0; first < image.columns; first += blockDim.x) {
        if (image.pixel_bytes == 1) unfilter_panel<1>(image, first, handover);
        if (image.pixel_bytes == 2) unfilter_panel<2>(image, first, handover);
        if (image.pixel_bytes == 3) unfilter_panel<3>(image, first, handover);
        if (image.pixel_bytes == 4) unfilter_panel<4>(image, first, handover);
        if (image.pixel_bytes == 6) unfilter_panel<6>(image, first, handover);
        if (image.pixel_bytes == 8) unfilter_panel<8>(image, first, handover);
    }
}
