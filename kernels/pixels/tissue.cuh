// How much a pixel looks like tissue, beside the slide's own glass.
#pragma once
#include "../numbers.cuh"

// As in gpuseg/method/glass.py. All are 0 where there is none.
struct Glass {
    u8 colour[3], bits, reddest;
};

// All is worked out in bytes, of which the host's vectors hold most.
struct TissueScore {
    Glass glass;
    float gains[3];     // They put the glass at 255,
    u16 byte_gains[3];  // and so do these, in 256ths.
    u8 shade, coolest;  // H&E is never grey or sky blue, as other sections may be.

    __device__ explicit TissueScore(Glass glass)
        : glass(glass), shade(glass.reddest ? 255 : 30), coolest(glass.reddest ? 4 : 25) {
        for (int i = 0; i < 3; ++i) {
            gains[i] = 255.0f * 255.0f / (float(glass.colour[i]) * float((1ull << glass.bits) - 1));
            byte_gains[i] = u16((255 * 256 - 1) / glass.colour[i] + 1);
        }
    }

    __device__ static u8 more(u8 one, u8 other) { return one > other ? one : other; }
    __device__ static u8 less(u8 one, u8 other) { return one < other ? one : other; }
    __device__ static u8 over(u8 one, u8 other) { return u8(more(one, other) - other); }
    __device__ static u8 plus(u8 one, u8 other) { return u8(one + less(other, u8(~one))); }

    __device__ u8 beside_glass(int colour, u8 value) const {
        return u8(u16(less(value, glass.colour[colour]) * byte_gains[colour]) >> 8);
    }

    template <class Sample> __device__ u8 beside_glass(int colour, Sample value) const {
        const float share = float(value) * gains[colour], lit = share > 0 ? share : 0;
        return u8(int(lit < 255 ? lit : 255));
    }

    // From 0 for glass and for pen, to 255.
    template <class Grey, class Sample>
    __device__ Grey of(Sample red, Sample green, Sample blue) const {
        const u8 r = beside_glass(0, red), g = beside_glass(1, green), b = beside_glass(2, blue);
        const u8 most = more(more(r, g), b), colour = u8(most - less(less(r, g), b));
        const u8 dark = u8(~most), cool = over(g, r), warm = over(r, g), bluish = over(b, g);
        // Darkness backs up a faint colour. Alone it counts only beyond a cover slip's shade.
        const u8 deep = over(dark, shade);
        const u8 score = plus(plus(colour, less(dark >> 1, colour)), plus(deep, deep));
        // Haematoxylin and eosin take up green most, and DAB takes up blue more than green.
        const u8 half_blue = bluish >> 1, off_red = bluish | over(g, b);
        const bool is_green = (cool > 8) & (bluish < u8(cool >> 1));
        const bool is_blue = ((cool > coolest) & (half_blue < cool)) | (over(b, more(r, g)) > 120);
        const bool is_red = (warm > 45) & (r > 150) & (u8(5 * less(off_red, 51)) < warm);
        // Pink ink lets nearly all red through, and less blue than this slide's eosin does.
        const u8 quarter = warm >> 2, least_blue = u8(u16(warm * glass.reddest) >> 8);
        const bool is_pink = (dark < quarter) & (off_red < least_blue);
        const bool is_black = (most < 150) & (colour < 25);
        const Grey found = (is_green | is_blue | is_red | is_pink | is_black) ? u8(0) : score;
        if constexpr (sizeof(Grey) > 2 && sizeof(Sample) > 1) {
            const float sum = float(red) + float(green) + float(blue);
            return sum - sum == 0 ? found : Grey(NAN);
        } else {
            return found;
        }
    }
};
