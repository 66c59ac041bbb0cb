// Paints the line of an overlay.
#include "../binding.h"
#include "../spreading.h"

// A pixel with a deeper neighbour gets the `colours` of that depth. `stored` starts `above` rows
// before the `picture`, and `depths` has the depth of each of its values.
static void paint_outline(View<const u8> stored, int above, View<const u8> depths,
                          View<const u8> colours, View<u8> picture) {
    require(above >= 0 && stored.height >= picture.height + above && stored.width == picture.width);
    require(depths.height == 256 && colours.height == 256 && colours.width == picture.samples);
    const i64 last = stored.width - 1, samples = picture.samples;
    for_each_panel(0, picture.height, picture.width, [=](Panel panel) {
        for (i64 y = panel.top; y < panel.bottom; ++y) {
            const u8 *up = stored.clamped(y + above - 1), *own = stored[y + above],
                     *down = stored.clamped(y + above + 1);
            auto paint = [&](i64 x) {
                u8 deepest = 0;
                for (const u8 value : {up[x], down[x], own[x - (x > 0)], own[x + (x < last)]})
                    deepest = max(deepest, depths.item(value));
                if (deepest <= depths.item(own[x])) return;
                for (int i = 0; i < samples; ++i) picture[y][x * samples + i] = colours[deepest][i];
            };
            const i64 first = max(panel.left, i64(1)), end = min(panel.left + panel.width, last);
            alignas(64) u8 differs[Panel::WIDTH + 64];
            for (i64 x = first; x < end; ++x)
                differs[x - first] = -u8((own[x] != up[x]) | (own[x] != down[x]) |
                                         (own[x] != own[x - 1]) | (own[x] != own[x + 1]));
            for_each_flagged(differs, int(max(end - first, i64(0))),
                             [&](int i) { paint(first + i); });
            if (panel.left == 0) paint(0);
            if (panel.left + panel.width > last) paint(last);
        }
    });
}

EXPORT(paint_outline, paint_outline);
