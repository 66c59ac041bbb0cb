// A block's labels, for the formulas that the kernels use too.
#pragma once
#include "../binding.h"

#include "../../kernels/objects/formulas.cuh"

template <class T> bool is_packed(const View<T> &view) {
    return view.height == 1 || view.stride == i64(view.width * view.samples * sizeof(T));
}

// The others must have the labels' shape, or be None.
template <class... Others> Block block_of(View<int> labels, const Others &...others) {
    require(is_packed(labels) && labels.height * labels.width * labels.samples < 1ll << 31);
    [[maybe_unused]] auto fits = [&](const auto &other) {
        return !other ||
               (labels.fits(other) && labels.samples == other.samples && is_packed(other));
    };
    require((fits(others) && ...));
    return {labels[0], int(labels.height), int(labels.width), int(labels.samples)};
}

// Calls `visit(z, y, left, right, label)` for each run of one label.
template <class Visit> void for_each_labelled_run(const Block &block, Visit visit) {
    constexpr int SKIPPED = 16;
    for (int z = 0; z < block.depth; ++z)
        for (int y = 0; y < block.height; ++y) {
            const int *const row = block.labels + block.index(z, y, 0);
            const int width = block.width;
            for (int x = 0; x < width;) {
                for (; x <= width - SKIPPED; x += SKIPPED) {
                    int any = 0;
                    for (int i = 0; i < SKIPPED; ++i) any |= row[x + i];
                    if (any) break;
                }
                while (x < width && !row[x]) ++x;
                const int left = x;
                while (x < width && row[x] == row[left]) ++x;
                if (left < width) visit(z, y, left, x, row[left]);
            }
        }
}
