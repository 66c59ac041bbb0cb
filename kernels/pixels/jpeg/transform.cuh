// A thread to a luma block: its symbols, and then the inverse DCT of Loeffler, Ligtenberg and
// Moschytz in the fixed point of libjpeg's "accurate integer" method.
//
// libjpeg-turbo's SIMD code adds pairs in 16 bits and saturates, where its C code has room to spare
// and wraps. The two agree while each pass's inputs fit 15 bits and the results 10, as those of any
// real picture do. A block beyond that is left to the library.
#pragma once
#include "scan.cuh"

constexpr int TRANSFORMING_THREADS = 128;
constexpr int INPUT_BITS = 15, RESULT_BITS = 10;

// Notices whether any of the values it was shown needs more than BITS, with its sign.
template <int BITS> struct RangeCheck {
    u32 seen = 0;

    __device__ int operator()(int value) {
        seen |= u32(value) + (1u << (BITS - 1));
        return value;
    }
    __device__ bool failed() const { return seen >> BITS; }
};

// In place, over eight values that lie STEP apart. The factors have 13 bits after the point.
template <int STEP, int SHIFT, class Check>
__device__ inline void inverse_dct(int *v, Check &check) {
    const int in1 = v[STEP], in2 = v[2 * STEP], in3 = v[3 * STEP], in4 = v[4 * STEP];
    const int in5 = v[5 * STEP], in6 = v[6 * STEP], in7 = v[7 * STEP];
    const int half = 1 << (SHIFT - 1);
    const int sum = (v[0] + in4) * 8192 + half, difference = (v[0] - in4) * 8192 + half;
    const int outer = in2 * 10703 + in6 * 4433, inner = in2 * 4433 - in6 * 10704;
    const int even[] = {sum + outer, difference + inner, difference - inner, sum - outer};

    const int common = (in1 + in3 + in5 + in7) * 9633;
    const int of_3_7 = common - (in3 + in7) * 16069, of_1_5 = common - (in1 + in5) * 3196;
    const int of_1_7 = (in1 + in7) * -7373, of_3_5 = (in3 + in5) * -20995;
    const int odd[] = {in1 * 12299 + of_1_7 + of_1_5, in3 * 25172 + of_3_5 + of_3_7,
                       in5 * 16819 + of_3_5 + of_1_5, in7 * 2446 + of_1_7 + of_3_7};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        v[i * STEP] = check((even[i] + odd[i]) >> SHIFT);
        v[(7 - i) * STEP] = check((even[i] - odd[i]) >> SHIFT);
    }
}

// The sum of all DC differences up to this block's, through any restarts.
__device__ inline u32 dc_sum(const Scan &scan, LumaBlock block) {
    const u32 piece = block.position / PIECE_BITS;
    return block.dc + scan.pieces[piece].dc_before + scan.groups[piece / GROUP_PIECES].dc_before;
}

__device__ inline u32 to_pixel(int value) { return min(max(value + 128, 0), 255); }

__device__ inline u32 to_pixels(const int *four) {
    return to_pixel(four[0]) | to_pixel(four[1]) << 8 | to_pixel(four[2]) << 16 |
           to_pixel(four[3]) << 24;
}

// Stores a row of a block where the EXIF orientation has it.
__device__ inline void store_row(const Scan &scan, u32 left, u32 y, uint2 pixels) {
    const int orientation = scan.orientation;
    if (orientation == 1) {
        *reinterpret_cast<uint2 *>(scan.pixels + y * scan.pitch + left) = pixels;
        return;
    }
    const bool mirrors_x = orientation % 4 >= 2 ? orientation != 6 : orientation == 8;
    if (orientation % 4 == 3 || orientation == 4 || orientation == 6) y = scan.height - 1 - y;
    u64 rest = u64(pixels.y) << 32 | pixels.x;
#pragma unroll 1
    for (u32 stored = left; stored < min(left + 8, u32(scan.width)); ++stored, rest >>= 8) {
        const u32 x = mirrors_x ? scan.width - 1 - stored : stored;
        scan.pixels[orientation > 4 ? x * scan.pitch + y : y * scan.pitch + x] = u8(rest);
    }
}

extern "C" __global__ void __launch_bounds__(TRANSFORMING_THREADS)
    transform(const __grid_constant__ Batch<Scan> batch) {
    __shared__ HuffmanTable table;
    __shared__ u32 zigzag[COEFFICIENTS];
    __shared__ short2 pairs[COEFFICIENTS / 2][TRANSFORMING_THREADS];
    const Scan &scan = batch.strips[blockIdx.y];
    const u32 across = (scan.width + 7) / 8, blocks = across * ((scan.height + 7) / 8);
    if (blockIdx.x * TRANSFORMING_THREADS >= blocks) return;
    copy_tables(&table, &scan.upload->tables[0][1], 1);
    if (threadIdx.x < COEFFICIENTS) {
        const auto entry = scan.upload->zigzag[threadIdx.x];
        const u32 offset = entry.place / 2 * 2 * TRANSFORMING_THREADS + entry.place % 2;
        zigzag[threadIdx.x] = offset << 16 | entry.quantum;
    }
#pragma unroll
    for (int i = 0; i < COEFFICIENTS / 2; ++i) pairs[i][threadIdx.x] = {0, 0};
    const u32 index = blockIdx.x * TRANSFORMING_THREADS + threadIdx.x;
    if (is_refused(scan) || index >= blocks) return;

    const u32 x = index % across, y = index / across;
    const u32 luma_across = scan.luma_across, luma_down = scan.luma_down;
    const u32 mcu = y / luma_down * scan.mcus_across + x / luma_across;
    const LumaBlock block =
        scan.blocks[(mcu * luma_down + y % luma_down) * luma_across + x % luma_across];
    u32 dc = dc_sum(scan, block);
    if (const u32 restart = mcu - mcu % scan.interval_mcus)
        dc -= dc_sum(scan, scan.blocks[restart * luma_down * luma_across - 1]);

    RangeCheck<INPUT_BITS> input;
    bool overruns = false;
    short *const own = &pairs[0][threadIdx.x].x;
    const auto word = [words = scan.words](u32 index) { return __ldg(words + index); };
    BitReader reader(word, block.position + block.dc_bits);
    // `locate_blocks` has been this way, so each symbol is valid, and advances.
    for (u32 next = 1; next < COEFFICIENTS;) {
        const u32 window = reader.window(), ahead = reader.ahead();
        const Symbol symbol = table.look_up(window);
        reader.skip(symbol.bits(), ahead);
        next += symbol.advance();
        if (symbol.value_bits()) {
            overruns |= next > COEFFICIENTS;
            const u32 entry = zigzag[(next - 1) % COEFFICIENTS];
            own[entry >> 16] = input(symbol.value(window) * int(entry & 0xffff));
        }
    }

    int values[COEFFICIENTS];
#pragma unroll
    for (int i = 0; i < COEFFICIENTS / 2; ++i) {
        const short2 pair = pairs[i][threadIdx.x];
        values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
    }
    values[0] = input(short(dc) * int(zigzag[0] & 0xffff));
    RangeCheck<RESULT_BITS> result;
#pragma unroll
    for (int column = 0; column < 8; ++column) inverse_dct<8, 11>(values + column, input);
#pragma unroll
    for (int row = 0; row < 8; ++row) {
        int *const eight = values + 8 * row;
        inverse_dct<1, 18>(eight, result);
        if (8 * y + row < scan.height)
            store_row(scan, 8 * x, 8 * y + row, {to_pixels(eight), to_pixels(eight + 4)});
    }
    if (overruns || input.failed() || result.failed()) refuse(scan);
}
