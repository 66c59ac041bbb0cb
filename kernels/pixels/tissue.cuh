// How much a pixel looks like tissue, beside the slide's own glass.
#pragma once
#include "../numbers.cuh"

// As in gpuseg/method/glass.py. All are 0 where there is none.
struct Glass {
    u8 colour[3], bits;
};

struct TissueScore {
    float gains[3];  // They put the glass at 255.

    __device__ explicit TissueScore(Glass glass) {
        for (int i = 0; i < 3; ++i)
            gains[i] = 255.0f * 255.0f / (float(glass.colour[i]) * float((1ull << glass.bits) - 1));
    }

    __device__ short beside_glass(int colour, float value) const {
        const float share = value * gains[colour], lit = share > 0 ? share : 0;
        return short(int(lit < 255 ? lit : 255));
    }

    // From 0 for glass and for pen, to 255.
    template <class Grey> __device__ Grey of(float red, float green, float blue) const {
        const short r = beside_glass(0, red), g = beside_glass(1, green), b = beside_glass(2, blue);
        auto more = [](short one, short other) { return one > other ? one : other; };
        auto less = [](short one, short other) { return one < other ? one : other; };
        const short most = more(more(r, g), b), colour = most - less(less(r, g), b);
        const short dark = 255 - most, cool = g - r, warm = r - g, bluish = b - g;
        // Darkness backs up a faint colour. Alone it counts only beyond a cover slip's shade.
        const short score = colour + less(dark >> 1, colour) + 2 * more(dark - 30, 0);
        // Haematoxylin and eosin take up green most, and DAB takes up blue more than green.
        const bool is_green = (cool > 8) & (bluish < cool >> 1);
        const bool is_blue = ((cool > 25) & (bluish < short(2 * cool))) | (less(bluish, b - r) > 120);
        const bool is_red = (warm > 45) & (r > 150) & (short(5 * more(bluish, -bluish)) < warm);
        const bool is_black = (most < 150) & (colour < 25);
        const Grey found = (is_green | is_blue | is_red | is_black) ? short(0) : less(score, 255);
        if constexpr (sizeof(Grey) > 2) {
            const float sum = red + green + blue;
            return sum - sum == 0 ? found : Grey(NAN);
        } else {
            return found;
        }
    }
};
