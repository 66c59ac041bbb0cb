// Undoes PNG's row filters. With libdeflate before it, this takes a third of libpng's time.
#include "../binding.h"

#include "../../kernels/pixels/formulas.cuh"

template <int PixelBytes, Filter Kind>
static void unfilter_row(const u8 *__restrict from, const u8 *__restrict above, u8 *__restrict to,
                         i64 bytes) {
    const Predictor predict(Kind);
    int left[PixelBytes] = {}, corner[PixelBytes] = {};
    for (i64 x = 0; x < bytes; x += PixelBytes)
        for (int i = 0; i < PixelBytes; ++i) {
            const int up = above[x + i];
            const int predicted =
                Kind == PAETH ? predict(left[i], up, corner[i]) : predict.by_halves(left[i], up);
            to[x + i] = u8(left[i] = (from[x + i] + predicted) & 255);
            corner[i] = up;
        }
}

template <int PixelBytes> static void unfilter_rows(View<const u8> scanlines, View<u8> rows) {
    const std::vector<u8> nothing(rows.width);
    for (i64 y = 0; y < rows.height; ++y) {
        const u8 *from = scanlines[y] + 1, *above = y ? rows[y - 1] : nothing.data();
        switch (scanlines[y][0]) {
        case SUB:
            unfilter_row<PixelBytes, SUB>(from, above, rows[y], rows.width);
            break;
        case UP:
            unfilter_row<1, UP>(from, above, rows[y], rows.width);
            break;
        case AVERAGE:
            unfilter_row<PixelBytes, AVERAGE>(from, above, rows[y], rows.width);
            break;
        case PAETH:
            unfilter_row<PixelBytes, PAETH>(from, above, rows[y], rows.width);
            break;
        default:
            std::memcpy(rows[y], from, rows.width);
        }
    }
}

static void unfilter(View<const u8> scanlines, int pixel_bytes, View<u8> rows) {
    require(scanlines.height == rows.height && scanlines.width == rows.width + 1);
    require(pixel_bytes > 0 && rows.width % pixel_bytes == 0);
    switch (pixel_bytes) {
    case 1:
        return unfilter_rows<1>(scanlines, rows);
    case 2:
        return unfilter_rows<2>(scanlines, rows);
    case 3:
        return unfilter_rows<3>(scanlines, rows);
    case 4:
        return unfilter_rows<4>(scanlines, rows);
    case 6:
        return unfilter_rows<6>(scanlines, rows);
    case 8:
        return unfilter_rows<8>(scanlines, rows);
    default:
        require(false);
    }
}

EXPORT(unfilter, unfilter);
