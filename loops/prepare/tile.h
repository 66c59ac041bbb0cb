// A small picture of floats, and the filters that the trials use on it.
#pragma once
#include "../portable.h"

// Filters work on it as one long row, so it has a rim of `RIM` places all round.
template <class T> struct Tile {
    static constexpr int RIM = 8;
    int height, width, pitch;
    std::vector<T> values;

    Tile(int height, int width)
        : height(height), width(width), pitch((width + 2 * RIM + 15) / 16 * 16),
          values((height + 2 * RIM + 2) * pitch) {}

    T *row(int y) { return &values[(y + RIM + 1) * pitch + RIM]; }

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

    // Sets each place of the rows to `value(pointer to that place in each of from)`.
    template <class Value, class... Tiles> void set(Value value, Tiles &...from) {
        fill(row(0) - RIM, height * pitch, value, from.row(0) - RIM...);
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
        spare.set(along(pitch), from);
        set(along(1), spare);
    }

    // Takes the least or greatest within `reach`, by windows that triple.
    template <class Better> void slide(Tile &from, int reach, Tile &spare, Better better) {
        auto along = [=](int by) {
            return [=](const T *at) { return better(*at, better(at[-by], at[by])); };
        };
        for (int done = 0, step; done < reach; done += step) {
            Tile &given = done ? *this : from;
            given.extend(step = min(min(2 * done + 1, reach - done), RIM));
            spare.set(along(step * pitch), given);
            set(along(step), spare);
        }
    }

  private:
    template <class Value, class... Ts>
    static void fill(T *__restrict to, int count, Value value, const Ts *...given) {
        for (int i = 0; i < count; ++i) to[i] = value(given + i...);
    }
};
