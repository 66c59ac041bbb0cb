// The sums behind PSNR and SSIM, for two pictures of 8 bits. They are integers, so every processor
// gives the same.
#include "../binding.h"
#include "../spreading.h"

constexpr int SIDE = 7, AREA = SIDE * SIDE, STRETCH = 1024;

// Down each column of a window: the two pictures, both their squares, and their product.
struct Columns {
    int one[STRETCH], other[STRETCH], squares[STRETCH], products[STRETCH];

    template <int Sign>
    void add(const u8 *__restrict ones, const u8 *__restrict others, int count) {
        for (int x = 0; x < count; ++x) {
            const u16 a = ones[x], b = others[x];
            one[x] += Sign * a, other[x] += Sign * b;
            squares[x] += Sign * (u16(a * a) + u16(b * b)), products[x] += Sign * u16(a * b);
        }
    }

    // Wang's index of the window that starts at x, with sample variances, in units of 2^-30.
    int index(int x) const {
        constexpr float LIGHT = 2.55 * 2.55 * AREA * AREA,
                        CONTRAST = 7.65 * 7.65 * AREA * (AREA - 1);
        auto sum = [x](const int *of) {
            return of[x] + of[x + 1] + of[x + 2] + of[x + 3] + of[x + 4] + of[x + 5] + of[x + 6];
        };
        const int a = sum(one), b = sum(other), both = 2 * a * b, each = a * a + b * b;
        const int covariance = 2 * AREA * sum(products) - both,
                  variance = AREA * sum(squares) - each;
        return int((both + LIGHT) * (covariance + CONTRAST) /
                   ((each + LIGHT) * (variance + CONTRAST)) * 0x1p30f);
    }
};

// Returns the sum of the indices of all windows that lie wholly within the pictures.
static i64 sum_similarity(View<const u8> one, View<const u8> other) {
    require(one.fits(other));
    i64 total = 0;
    vectorised([&total, one, other] {
        for (i64 left = 0; left + SIDE <= one.width; left += STRETCH - SIDE + 1) {
            const int count = int(min<i64>(one.width - left, STRETCH));
            alignas(64) Columns columns{};
            for (i64 y = 0; y < one.height; ++y) {
                columns.add<1>(one[y] + left, other[y] + left, count);
                if (y + 1 < SIDE) continue;
                i64 row = 0;
                for (int x = 0; x <= count - SIDE; ++x) row += columns.index(x);
                total += row;
                columns.add<-1>(one[y + 1 - SIDE] + left, other[y + 1 - SIDE] + left, count);
            }
        }
    });
    return total;
}

static i64 sum_squared_errors(View<const u8> one, View<const u8> other) {
    require(one.fits(other));
    i64 total = 0;
    vectorised([&total, one, other] {
        for (i64 y = 0; y < one.height; ++y)
            for (i64 left = 0; left < one.width; left += STRETCH) {
                const u8 *ones = one[y] + left, *others = other[y] + left;
                int sum = 0;
                for (int x = 0, count = int(min<i64>(one.width - left, STRETCH)); x < count; ++x)
                    sum += (ones[x] - others[x]) * (ones[x] - others[x]);
                total += sum;
            }
    });
    return total;
}

EXPORT(sum_similarity, sum_similarity);
EXPORT(sum_squared_errors, sum_squared_errors);
