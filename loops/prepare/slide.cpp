// The host's sliding minima and maxima, a panel of the grid at a time.
#include <memory>

#include "../../kernels/prepare/slide.cuh"

// Some cells of a grid, known by their places in all of it. All others count as EMPTY.
template <class Cell> struct Part {
    Cell *cells;
    i64 pitch;
    Patch patch;

    Cell *at(int y, int x) const { return cells + (y - patch.top) * pitch + (x - patch.left); }
};

template <bool Lowest, class Cell, class One, class To>
static void pick(const One *one, const Cell *other, To *to, int length) {
    each(1, length, [=](int, int x) {
        if constexpr (std::is_signed_v<Cell>)
            to[x] = better<Lowest>(one[x], other[x]);
        else
            to[x] = Lowest ? min(Cell(one[x]), other[x]) : max(Cell(one[x]), other[x]);
    });
}

// Down by van Herk's method: a window is the end of one block of rows and the start of the next.
// Across, the covered length doubles with each step. Returns whether every value fitted a `Cell`.
template <bool Lowest, class Cell, class From, class To>
static bool slide_part(Part<From> from, int down, int across, Part<To> to) {
    constexpr Cell LOSER = Lowest || std::is_signed_v<Cell> ? Cell(EMPTY) : 0;
    const int tall = 2 * down + 1, wide = 2 * across + 1, padded = to.patch.columns + wide - 1;
    const int left = to.patch.left - across, first = max(left, from.patch.left);
    const int length = min(left + padded, from.patch.left + from.patch.columns) - first;
    const int pitch = (padded + 31) / 32 * 32, bottom = to.patch.top + to.patch.rows;
    std::vector<Cell> room((tall + 4) * pitch + 32, LOSER);
    Cell *const endings = room.data() + -reinterpret_cast<u64>(room.data()) % 64 / sizeof(Cell);
    Cell *const start = endings + (tall + 1) * pitch, *row = start + pitch, *next = row + pitch;
    int bits = 0;
    auto add_row = [&](int y, const Cell *before, Cell *after) {
        if (u32(y - from.patch.top) >= u32(from.patch.rows))
            return void(std::memmove(after, before, length * sizeof(Cell)));
        const From *cells = from.at(y, first);
        pick<Lowest>(cells, before, after, length);
        if (sizeof(From) > sizeof(Cell)) each(1, length, [&](int, int x) { bits |= cells[x]; });
    };
    for (int block = to.patch.top; block < bottom; block += tall) {
        for (int i = tall - 1; i >= 0; --i)
            add_row(block - down + i, endings + (i + 1) * pitch, endings + i * pitch);
        std::fill_n(start, length, LOSER);
        for (int i = 0; i < min(tall, bottom - block); ++i) {
            if (i) add_row(block + down + i, start, start);
            if (Cell(bits) != bits) return false;
            std::fill_n(row, first - left, LOSER);
            std::fill(row + (first - left) + length, row + padded, LOSER);
            pick<Lowest>(endings + i * pitch, start, row + (first - left), length);
            int covered = 1;
            for (; 2 * covered < wide; covered *= 2, std::swap(row, next))
                pick<Lowest>(row, row + covered, next, padded - 2 * covered + 1);
            pick<Lowest>(row, row + wide - covered, to.at(block + i, to.patch.left),
                         to.patch.columns);
        }
    }
    return true;
}

template <class Cell> static bool slide_panel(const FineStrip &strip, Slide slide, Patch panel) {
    const Grid grid = strip.grid(slide.source);
    const Window down(strip, slide, grid.height), across(strip, slide, grid.width);
    const Part<int> from{grid.cells, grid.width, {0, 0, grid.height, grid.width}};
    const Part<int> to{strip.grid(slide.target).from(panel).cells, grid.width, panel};
    if (slide.kind == LEAST) return slide_part<true, Cell>(from, down.reach, across.reach, to);
    if (slide.kind == GREATEST) return slide_part<false, Cell>(from, down.reach, across.reach, to);
    const int top = max(panel.top - down.reach - 1, -down.overhang);
    const int left = max(panel.left - across.reach - 1, -across.overhang);
    const int rows =
        min(panel.top + panel.rows + down.reach + 1, grid.height + down.overhang) - top;
    const int columns =
        min(panel.left + panel.columns + across.reach + 1, grid.width + across.overhang) - left;
    const std::unique_ptr<Cell[]> room(new Cell[i64(rows) * columns]);
    const Part<Cell> floor{room.get(), columns, {top, left, rows, columns}};
    return slide_part<true, Cell>(from, down.reach, across.reach, floor) &&
           slide_part<false, Cell>(floor, down.reach + 1, across.reach + 1, to);
}

// Does all in one pass.
static void slide(Blocks blocks, const Batch<FineStrip> &batch, Slides slides, int) {
    for (int index = 0; index < blocks.down; ++index)
        for (const Slide slide : slides.each) {
            const FineStrip &strip = batch.strips[index];
            const Grid grid = strip.grid(0);
            std::atomic<u64> next{0};
            if (!slide.radii) continue;
            auto visit = [&](Patch panel) {
                // Most grids have no gaps and fit 16 bits, of which a vector holds twice as many.
                if (!slide_panel<u16>(strip, slide, panel)) slide_panel<int>(strip, slide, panel);
            };
            on_free_cores(2 * (grid.end() - grid.cells), [&] {
                const Work<FineStrip> work{strip, next, next++, 0};
                const int rows = max(128, 12 * slide.radii * strip.reach);
                for_each_patch(work, grid.height, grid.width, visit, rows, 1280);
            });
        }
}

static const bool has_slide = HOST_KERNEL("slide", slide);
