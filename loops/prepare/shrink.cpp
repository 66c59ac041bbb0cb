// Halves a picture several times over, for the trials.
#include "../binding.h"
#include "../spreading.h"

// Each place of `means` gets that of `factor` x `factor` greys.
template <class Grey> static void shrink(View<const Grey> greys, int factor, View<float> means) {
    require(factor > 0 && means.height * factor <= greys.height &&
            means.width * factor <= greys.width);
    using Sum = std::conditional_t<std::is_integral_v<Grey>, int, float>;
    const i64 width = means.width * factor;
    std::vector<Sum> columns(2 * width);
    vectorised([=, first = columns.data()] {
        for (i64 y = 0; y < means.height; ++y) {
            Sum *sums = first;
            const Grey *const top = greys[y * factor];
            for (i64 x = 0; x < width; ++x) sums[x] = top[x];
            for (int dy = 1; dy < factor; ++dy) {
                const Grey *const row = greys[y * factor + dy];
                for (i64 x = 0; x < width; ++x) sums[x] += row[x];
            }
            i64 count = width;
            for (int rest = factor; rest > 1; rest /= 2) {  // The factor is a power of 2.
                const Sum *const pairs = sums;
                sums += count, count /= 2;
                for (i64 x = 0; x < count; ++x) sums[x] = pairs[2 * x] + pairs[2 * x + 1];
            }
            float *const to = means[y], share = 1.0f / factor / factor;
            for (i64 x = 0; x < count; ++x) to[x] = sums[x] * share;
        }
    });
}

EXPORT(shrink, shrink<u8>, shrink<u16>, shrink<short>, shrink<float>);
