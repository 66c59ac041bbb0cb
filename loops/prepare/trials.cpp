// The trials by which gpuseg/method/survey.py finds the objects' size. They always run on the host,
// and only add, multiply, divide and take roots, so every machine gets the same floats.
#include "../objects/merging.h"
#include "../objects/runs.h"
#include "tile.h"

#include "../../kernels/prepare/despeckle.cuh"

constexpr int BINS = 64;

// Returns the median heights of the two classes that Otsu's rule makes of the heights' roots.
// The second is infinite if no height is above the noise.
static std::pair<float, float> class_medians(Tile<float> &heights, float noise) {
    const int width = heights.width;
    std::vector<float> tops(width, 1e-20f);
    for (int y = 0; y < heights.height; y += 2)
        for (int x = 0; x < width; ++x) tops[x] = max(tops[x], heights.row(y)[x]);
    const float top = *std::max_element(tops.begin(), tops.end());
    std::vector<int> bins(width);
    int counts[BINS] = {};
    for (int y = 0; y < heights.height; y += 2) {
        const float *const own = heights.row(y);
        for (int x = 0; x < width; ++x)
            bins[x] = int(std::sqrt(max(own[x], 0.0f) / top) * (BINS - 1) + 0.5f);
        for (int x = 0; x < width; x += 2) ++counts[bins[x]];
    }
    auto height_of = [=](int bin) { return top * (bin * bin) / ((BINS - 1) * (BINS - 1)); };
    float clear[BINS], total = 0, moment = 0;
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
constexpr float DIMMEST = 0.1f, CLUTTER = 25, MOST = 2;
// Over the diameter, this is six times the share of noise that blur leaves.
constexpr float CLEAR = 19;
// Where objects cover under this share of a window, its median is the background. What exceeds that
// by less than this share of its depth is only a hole in something else, as in a caption's letters.
constexpr double SPARSE = 0.25, ABOVE_MEDIAN = 0.2;
constexpr float FINE = 1024;  // Basins' heights are in such parts of a pixel.

// What is added up over an object's pixels.
struct Moments {
    double area, y, x, yy, xx, yx, grey, depth, slope, outline;
    int sides;  // A bit for each side of the window that it touches.

    // Returns the area over that of the ellipse with the same moments.
    double fit() const {
        auto spread = [&](double both, double one, double other) {
            return (both - one * other / area) / area;
        };
        const double down = spread(yy, y, y) + 1.0 / 12, across = spread(xx, x, x) + 1.0 / 12;
        const double slant = spread(yx, y, x);
        return area / (4 * 3.141592653589793 * std::sqrt(down * across - slant * slant));
    }
};

// A window of an image, on which trials are made one after another.
class Window {
    const int height, width;
    Tile<float> greys{height, width}, slopes = greys, depths = greys, relief = greys;
    Tile<float> ground = greys, spare = greys;
    Tile<int> labels{height, width}, steps = labels;
    const int down = greys.pitch;
    std::vector<Run> runs;  // Those of the trial's objects.

    template <class Visit> void for_each_pixel(Visit visit) {
        for (const Run run : runs)
            for (int at = run.row * down + run.left, end = at + run.right - run.left; at < end;
                 ++at)
                visit(at);
    }

  public:
    // Takes away lines and dots of one pixel, as kernels/prepare/despeckle.cu does.
    explicit Window(View<const float> given) : height(given.height), width(given.width) {
        for (int y = -1; y <= height; ++y) {  // Mirrored, so that a line on the frame stays thin.
            float *const to = spare.row(y);
            std::copy_n(given[y < 0 ? 1 : y < height ? y : height - 2], width, to);
            to[-1] = to[1], to[width] = to[width - 2];
        }
        auto clean = [down = down](const float *at) {
            return despeckled(*at, [=](int dy, int dx) { return at[dy * down + dx]; });
        };
        auto squared_slope = [down = down](const float *at) {
            const float across = at[1] - at[-1], along = at[down] - at[-down];
            return (across * across + along * along) / 4;
        };
        greys.set(clean, spare), greys.extend(1), slopes.set(squared_slope, greys);
    }

    float median_grey() { return median_of(greys); }
    float median_slope() { return std::sqrt(median_of(slopes)); }

    // Finds the objects as if they had this diameter, and were bright once times `sign`.
    void segment(float sign, float diameter, float noise) {
        auto least = [](float one, float other) { return min(one, other); };
        auto most = [](float one, float other) { return max(one, other); };
        const int reach = int(diameter + 0.5f);
        depths.set([=](const float *grey) { return sign * *grey; }, greys);
        relief.blur(depths, 0.09f * diameter, spare);
        ground.slide(relief, reach, spare, least), ground.slide(ground, reach, spare, most);
        depths.set([=](auto grey, auto under) { return sign * *grey - *under; }, greys, ground);
        spare.set([](auto smooth, auto under) { return *smooth - *under; }, relief, ground);
        const auto [clutter, contrast] = class_medians(spare, CLEAR * noise / diameter);
        const float over_clutter = min(CLUTTER * clutter, MOST * contrast);
        const float floor =
            max(max(DIMMEST * contrast, over_clutter), 2 * CLEAR * noise / diameter);
        ground.slide(spare, int(0.4f * diameter + 0.5f), relief, most);
        labels.set([=](auto depth, auto peak) { return 2 * *depth > max(*peak, floor); }, depths,
                   ground);
        fill_holes();
    }

    // Returns the objects, once those that touch are split as gpuseg/method/splitting.py says.
    std::vector<Moments> objects(double dip, double least) {
        if (runs.empty()) return {};
        find_relief();
        std::vector<Basin> basins = find_basins();
        const std::vector<int> numbers = merged(basins, saddles(), FINE * dip, least);
        for_each_pixel([&, own = labels.row(0)](int at) { own[at] = numbers[own[at]]; });
        return measured(*std::max_element(numbers.begin(), numbers.end()));
    }

  private:
    float median_of(Tile<float> &tile) {
        std::vector<float> some;
        for (int y = 0, step = max(min(height, width) / 24, 1); y < height; y += step)
            for (int x = 0; x < width; x += step) some.push_back(tile.row(y)[x]);
        std::nth_element(some.begin(), some.begin() + some.size() / 2, some.end());
        return some[some.size() / 2];
    }

    // Leaves the runs of the labels that are 1, together with their holes.
    void fill_holes() {
        std::vector<Run> gaps;
        std::vector<u8> changes(width + 65);
        for (int y = 0; y < height; ++y) {
            int *const own = labels.row(y), count = 0;
            own[-1] = own[width] = 1;
            u8 *__restrict const to = changes.data();
            for (int x = 0, end = width; x <= end; ++x) to[x] = own[x] != own[x - 1] ? 128 : 0;
            for_each_flagged(to, width + 1, [&](int x) {
                count++ % 2 ? void(gaps.back().right = x) : gaps.push_back({y, x, x, 1});
            });
        }
        const View<int> table{reinterpret_cast<char *>(gaps.data()), sizeof(Run), i64(gaps.size()),
                              4};
        const std::vector<int> pieces = Runs(table).pieces(height, false);
        std::vector<u8> is_open(gaps.size() + 1);
        for (size_t at = 0; at < gaps.size(); ++at) is_open[pieces[at]] |= sides_of(gaps[at]);
        runs.clear();
        for (int y = 0, at = 0; y < height; ++y) {
            int left = 0;
            for (; at < int(gaps.size()) && gaps[at].row == y; ++at) {
                if (!is_open[pieces[at]]) continue;
                if (left < gaps[at].left) runs.push_back({y, left, gaps[at].left, 1});
                left = gaps[at].right;
            }
            if (left < width) runs.push_back({y, left, width, 1});
        }
    }

    int sides_of(Run run) const {
        return (run.row == 0) | (run.row == height - 1) << 1 | (run.left == 0) << 2 |
               (run.right == width) << 3;
    }

    // Gives each object pixel its blurred distance from the background, and the others -1. Only
    // rows within the tile's rim are searched, which is enough for objects of a tried diameter.
    void find_relief() {
        std::fill(spare.values.begin(), spare.values.end(), 0.0f);
        for (const Run run : runs) {
            const int left = run.left ? run.left - 1 : -width;
            const int right = run.right < width ? run.right : 2 * width;
            for (int x = run.left; x < run.right; ++x)
                spare.row(run.row)[x] = min(x - left, right - x) * min(x - left, right - x);
        }
        spare.extend(spare.RIM);
        auto distance = [down = down](const float *at) {
            float square = *at;
#pragma GCC unroll 8
            for (int dy = 1; dy <= Tile<float>::RIM; ++dy)
                square = min(square, min(at[-dy * down], at[dy * down]) + dy * dy);
            return FINE * std::sqrt(square);
        };
        ground.set(distance, spare), ground.blur(ground, 1.15f, relief);
        std::fill(relief.values.begin(), relief.values.end(), -1.0f);
        for_each_pixel([to = relief.row(0), from = ground.row(0)](int at) { to[at] = from[at]; });
    }

    // Labels the pixels by the peak that they climb to, and returns the basins after an empty one.
    std::vector<Basin> find_basins() {
        auto uphill = [down = down](const float *at) {  // Of equals, the last is the highest.
            float best = -1;
            int step = 0;
#pragma GCC unroll 9
            for (int place = 0; place < 9; ++place) {
                const int own = (place / 3 - 1) * down + place % 3 - 1;
                step = at[own] >= best ? own : step, best = max(best, at[own]);
            }
            return step;
        };
        steps.set(uphill, relief);
        std::fill(labels.values.begin(), labels.values.end(), 0);
        int *const own = labels.row(0), *const step = steps.row(0);
        const float *const heights = relief.row(0);
        std::vector<Basin> basins(1);
        for (auto run = runs.rbegin(); run != runs.rend(); ++run)  // Steps forwards become one.
            for (int first = run->row * down, at = first + run->right - 1; at >= first + run->left;
                 --at) {
                if (!step[at]) own[at] = basins.size(), basins.push_back({0, i64(heights[at])});
                if (step[at] > 0) step[at] += step[at + step[at]];
            }
        for_each_pixel([&](int at) {
            for (int end = at + step[at]; !(own[at] = own[end]);) end += step[end];
            ++basins[own[at]].area;
        });
        return basins;
    }

    std::vector<Saddle> saddles() {
        std::vector<Saddle> found;
        const int *const own = labels.row(0), *const is_border = steps.row(0);
        const float *const heights = relief.row(0);
        auto borders = [down = down](const int *at) {
            auto differs = [=](int step) { return (at[step] != 0) & (at[step] != *at); };
            return differs(1) | differs(down - 1) | differs(down) | differs(down + 1);
        };
        steps.set(borders, labels);
        for_each_pixel([&](int at) {
            if (!is_border[at]) return;
            for (const int other : {at + 1, at + down - 1, at + down, at + down + 1})
                if (own[other] && own[other] != own[at])
                    found.push_back({min(own[at], own[other]), max(own[at], own[other]),
                                     i64(min(heights[at], heights[other]))});
        });
        return found;
    }

    std::vector<Moments> measured(int count) {
        labels.extend(1);
        auto outline_slope = [down = down](const int *at, const float *squared) {
            const bool is_inner =
                (at[-1] == *at) & (at[1] == *at) & (at[-down] == *at) & (at[down] == *at);
            return is_inner ? -1 : std::sqrt(*squared);
        };
        spare.set(outline_slope, labels, slopes);
        std::vector<Moments> all(count);
        for (const Run run : runs) {
            const int *const own = labels.row(run.row);
            const float *const depth = depths.row(run.row), *const slope = spare.row(run.row);
            for (int x = run.left; x < run.right;) {
                const int left = x, y = run.row;
                Moments &sums = all[own[left] - 1];
                float grey = 0, deep = 0, steep = 0;
                i64 outline = 0, xs = 0, squares = 0;
                for (; x < run.right && own[x] == own[left]; ++x) {
                    grey += greys.row(y)[x], deep += depth[x], steep += max(slope[x], 0.0f);
                    outline += slope[x] >= 0, xs += x, squares += x * x;
                }
                const double area = x - left;
                sums.area += area, sums.y += area * y, sums.yy += area * y * y;
                sums.x += xs, sums.xx += squares, sums.yx += xs * y;
                sums.grey += grey, sums.depth += deep, sums.slope += steep, sums.outline += outline;
                sums.sides |= sides_of({y, left, x, 0});
            }
        }
        return all;
    }
};

// Makes a trial for each sign and diameter in `trials`. Returns how many objects they find, which
// may be more than `found` holds. Its columns are the sign and the diameter, and then those of
// `Found` in gpuseg/method/survey.py from `area` to `usual`.
static i64 make_trials(View<const float> greys, View<const double> trials, float noise, double dip,
                       double least, View<double> found) {
    require(greys.height > 1 && greys.width > 1 && trials.width == 2 && found.width == 8);
    i64 count = 0;
    vectorised([&] {
        Window window(greys);
        const double usual = window.median_slope() + 1e-12, middle = window.median_grey();
        for (i64 index = 0; index < trials.height; ++index) {
            const double sign = trials[index][0], diameter = trials[index][1];
            require(diameter >= 2);
            window.segment(sign, diameter, noise);
            const std::vector<Moments> objects = window.objects(dip, least);
            double covered = 0;
            for (const Moments &own : objects) covered += own.area / (greys.height * greys.width);
            for (const Moments &own : objects) {
                const double excess = sign * (own.grey - middle * own.area);
                if (covered < SPARSE && excess < ABOVE_MEDIAN * own.depth) continue;
                const double row[] = {sign,
                                      diameter,
                                      own.area,
                                      own.fit(),
                                      double(__builtin_popcount(own.sides)),
                                      own.depth / own.area,
                                      own.slope / max(own.outline, 1.0) * diameter,
                                      usual * diameter};
                if (count++ < found.height) std::copy_n(row, 8, found[count - 1]);
            }
        }
    });
    return count;
}

EXPORT(make_trials, make_trials);
