// The trials by which gpuseg/method/survey.py finds the objects' size. They always run on the host,
// and only add, multiply, divide and take roots, so every machine gets the same floats.
#include "../objects/runs.h"

#include "../../kernels/prepare/despeckle.cuh"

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

// A small picture. Filters work on it as one long row, so it has a rim of `RIM` places all round.
struct Tile {
    static constexpr int RIM = 16;
    int height, width, pitch;
    std::vector<float> values;

    Tile(int height, int width)
        : height(height), width(width), pitch(width + 2 * RIM),
          values((height + 2 * RIM + 1) * pitch) {}

    float *row(int y) { return &values[(y + RIM) * pitch + RIM]; }

    // Repeats the outermost pixels this far.
    void extend(int reach) {
        for (int y = 0; y < height; ++y) {
            std::fill_n(row(y) - RIM, RIM, row(y)[0]);
            std::fill_n(row(y) + width, RIM, row(y)[width - 1]);
        }
        for (int dy = 1; dy <= reach; ++dy) {
            std::copy_n(row(0) - RIM, pitch, row(-dy) - RIM);
            std::copy_n(row(height - 1) - RIM, pitch, row(height - 1 + dy) - RIM);
        }
    }

    // Sets each place, from row `top` to `bottom`, to `value(pointer to that place in from)`.
    template <class Value> void set(Tile &from, int top, int bottom, Value value) {
        float *__restrict const to = row(top) - RIM;
        const float *__restrict const given = from.row(top) - RIM;
        for (int i = 0, count = (bottom - top) * pitch; i < count; ++i) to[i] = value(given + i);
    }

    void blur(Tile &from, float sigma, Tile &spare) {
        const float t = 0.5f / (sigma * sigma), near = 1 / (1 + t * (1 + t / 2 * (1 + t / 3)));
        const float far = near * near * near * near, share = 1 / (1 + 2 * near + 2 * far);
        auto along = [=](int step) {
            return [=](const float *at) {
                return share *
                       (*at + near * (at[-step] + at[step]) + far * (at[-2 * step] + at[2 * step]));
            };
        };
        from.extend(2);
        spare.set(from, 0, height, along(pitch));
        set(spare, 0, height, along(1));
    }

    // The least or greatest within `reach`, by windows that triple.
    template <class Better> void slide(int reach, Tile &spare, Better better) {
        for (int done = 0, step; done < reach; done += step) {
            auto along = [=](int by) {
                return [=](const float *at) { return better(*at, better(at[-by], at[by])); };
            };
            extend(step = min(2 * done + 1, reach - done));
            spare.set(*this, 0, height, along(step * pitch));
            set(spare, 0, height, along(step));
        }
    }
};

constexpr int BINS = 64;

// Returns the median heights of the two classes that Otsu's rule makes of the heights' roots.
// The second is infinite if no height is above the noise.
static std::pair<float, float> class_medians(Tile &heights, float noise) {
    float top = 1e-20f;
    for (int y = 0; y < heights.height; y += 2)
        for (int x = 0; x < heights.width; x += 2) top = max(top, heights.row(y)[x]);
    float counts[BINS] = {}, total = 0, moment = 0;
    for (int y = 0; y < heights.height; y += 2)
        for (int x = 0; x < heights.width; x += 2)
            ++counts[int(std::sqrt(max(heights.row(y)[x], 0.0f) / top) * (BINS - 1) + 0.5f)];
    auto height_of = [=](int bin) { return top * (bin * bin) / ((BINS - 1) * (BINS - 1)); };
    float clear[BINS];
    for (int bin = 0; bin < BINS; ++bin) {
        clear[bin] = std::sqrt(max(height_of(bin) - noise, 0.0f) / top);
        total += counts[bin], moment += counts[bin] * clear[bin];
    }
    float best = 0, lower = 0, below = 0, sum = 0;
    for (int bin = 0; bin < BINS - 1; ++bin) {
        below += counts[bin], sum += counts[bin] * clear[bin];
        const float apart = moment * below / total - sum;
        const float score = apart * apart / max(below * (total - below), 1.0f);
        if (below < total && score > best) best = score, lower = below;
    }
    auto ranked = [&](float rank) {
        int bin = 0;
        while (bin < BINS - 1 && (rank -= counts[bin]) > 0) ++bin;
        return height_of(bin);
    };
    return {ranked(lower / 2), best > 0 ? ranked((lower + total) / 2) : INFINITY};
}

// A pixel is object above half its local peak. That is at least DIMMEST times the objects'
// contrast, and CLUTTER times the background's, up to MOST times the objects'.
constexpr float DIMMEST = 0.1f, CLUTTER = 25, MOST = 2.5f;
constexpr float CLEAR =
    19;  // Over the diameter, this is six times the share of noise that blur leaves.

// Segments a picture as if its objects had this diameter, and were bright once times `sign`. Each
// object pixel gets a 1 in `mask`, and each pixel its height above the background in `depths`.
static void try_diameter(View<const float> greys, float sign, float diameter, float noise,
                         View<u8> mask, View<float> depths) {
    require(greys.fits(mask) && greys.fits(depths) && greys.height && greys.width &&
            diameter >= 1 && diameter <= Tile::RIM);
    const int height = greys.height, width = greys.width;
    Tile own(height, width), smooth = own, ground = own, spare = own;
    auto least = [](float one, float other) { return min(one, other); };
    auto most = [](float one, float other) { return max(one, other); };
    auto each = [=](auto visit) {
        for (int y = 0; y < height; ++y) visit(y);
    };
    vectorised([&, width, sign] {
        each([&](int y) {
            for (int x = 0; x < width; ++x) own.row(y)[x] = sign * greys[y][x];
        });
        smooth.blur(own, 0.09f * diameter, spare);
        ground.values = smooth.values;
        const int reach = int(diameter + 0.5f);
        ground.slide(reach, spare, least), ground.slide(reach, spare, most);
        each([&](int y) {
            float *const coarse = smooth.row(y), *const depth = depths[y];
            const float *const under = ground.row(y), *const grey = own.row(y);
            for (int x = 0; x < width; ++x) depth[x] = grey[x] - under[x];
            for (int x = 0; x < width; ++x) coarse[x] -= under[x];
        });
        const auto [clutter, contrast] = class_medians(smooth, CLEAR * noise / diameter);
        const float over_clutter = min(CLUTTER * clutter, MOST * contrast);
        const float floor =
            max(max(DIMMEST * contrast, over_clutter), 2 * CLEAR * noise / diameter);
        smooth.slide(int(0.4f * diameter + 0.5f), spare, most);
        each([&](int y) {
            const float *const peak = smooth.row(y), *const depth = depths[y];
            u8 *const to = mask[y];
            for (int x = 0; x < width; ++x) to[x] = 2 * depth[x] > max(peak[x], floor);
        });
    });
}

// Takes away lines and dots of one pixel, as kernels/prepare/despeckle.cu does, and gives `slopes`
// the squared gradient of what is left.
static void clean_and_differentiate(View<float> greys, View<float> slopes) {
    require(greys.fits(slopes) && greys.height > 1 && greys.width > 1);
    const int height = greys.height, width = greys.width;
    Tile given(height, width), clean = given;
    vectorised([&, height, width, down = given.pitch] {
        for (int y = -1; y <= height; ++y) {  // Mirrored, so that a line on the frame stays thin.
            float *const to = given.row(y);
            std::copy_n(greys[y < 0 ? 1 : y < height ? y : height - 2], width, to);
            to[-1] = to[1], to[width] = to[width - 2];
        }
        clean.set(given, 0, height, [=](const float *at) {
            return despeckled(*at, [=](int dy, int dx) { return at[dy * down + dx]; });
        });
        clean.extend(1);
        given.set(clean, 0, height, [=](const float *at) {
            const float across = at[1] - at[-1], along = at[down] - at[-down];
            return (across * across + along * along) / 4;
        });
        for (int y = 0; y < height; ++y) {
            std::copy_n(clean.row(y), width, greys[y]);
            std::copy_n(given.row(y), width, slopes[y]);
        }
    });
}

// Adds up, for each label, its pixels' depths, its outline's slopes and its outline's pixels.
static void add_trial_sums(View<int> table, View<const int> labels, View<const float> depths,
                           View<const float> slopes, View<double> sums) {
    require(labels.fits(depths) && labels.fits(slopes) && sums.width == 3);
    Runs(table, labels.height, labels.width, sums.height).walk(labels, [&](Run run) {
        const int *const above = labels.clamped(run.row - 1), *const below =
                                                                  labels.clamped(run.row + 1);
        const int *const own = labels[run.row];
        float depth = 0, slope = 0, outline = 0;
        for (int x = run.left; x < run.right; ++x) {
            const int left = own[max(x - 1, 0)], right = own[min<i64>(x + 1, labels.width - 1)];
            depth += depths[run.row][x];
            if ((above[x] != run.label) | (below[x] != run.label) | (left != run.label) |
                (right != run.label))
                slope += std::sqrt(slopes[run.row][x]), ++outline;
        }
        double *const to = sums[run.label - 1];
        to[0] += depth, to[1] += slope, to[2] += outline;
    });
}

EXPORT(shrink, shrink<u8>, shrink<u16>, shrink<short>, shrink<float>);
EXPORT(try_diameter, try_diameter);
EXPORT(clean_and_differentiate, clean_and_differentiate);
EXPORT(add_trial_sums, add_trial_sums);
