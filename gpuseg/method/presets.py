"""Named sets of options and rules. docs/preparation.md says what each does, and why."""

from typing import Any, NamedTuple

from gpuseg.method.values import Pair


class Rules(NamedTuple):
    """What a preset changes that no option does."""

    module: str = ""  # Of gpuseg/method, which works out the parameters. It always prepares.
    # For pages.
    reads_ink: bool = False  # Edges are measured, solids filled in, and negatives turned.
    # For fields of cells.
    takes_brightest_colour: bool = False
    despeckles: bool = False
    follows_field: bool = False  # The background allows for haze and for colonies.
    limits_extremes: bool = False
    steep_ramp: bool = False
    drops_split_specks: bool = False
    # For tissue.
    tissue_range: Pair | None = None  # With one, saturation is judged against the glass.
    hole_share: float = 1.0  # The largest hole that is filled, as a share of the page.
    speck_share: float = 0.0  # The automatic minimum size, as a share of the page.
    expects_fills: bool = False  # Glass is meant to be flat, so it gets no warning.


class Preset(NamedTuple):
    options: dict[str, Any]
    rules: Rules
    dark_rules: Rules | None = None  # With dark objects, where those differ.
    in_volumes: dict[str, Any] | None = None


_ADAPTIVE = {
    "flatten": "auto",
    "sharpen": 1.0,
    "denoise": True,
    "clip": "auto",
    "local_contrast": True,
}
_PAGE = {**_ADAPTIVE, "object": "dark", "gamma": 1.15, "min_edge": 95}
_CELLS = {**_ADAPTIVE, "object": "bright", "gamma": 0.75, "min_size": "auto"}

_FOR_PAGES, _FOR_DARK_CELLS = Rules("pages", reads_ink=True), Rules("preparation")
_FOR_CELLS = Rules(
    "cells",
    takes_brightest_colour=True,
    despeckles=True,
    follows_field=True,
    limits_extremes=True,
    steep_ramp=True,
    drops_split_specks=True,
)
# Glass lies below this range, and all but the palest stain above, so that the threshold falls
# between those two and not between pale and dense tissue. Specks are a share of the slide's area,
# so that every level of a pyramid keeps the same pieces.
_FOR_TISSUE = Rules(
    tissue_range=(14.0, 30.0), hole_share=0.015, speck_share=1e-4, expects_fills=True
)

NO_PRESET = Preset({}, Rules())
PRESETS = {
    "document": Preset(_PAGE, _FOR_PAGES),
    "cells": Preset(_CELLS, _FOR_CELLS, _FOR_DARK_CELLS),
    "print": Preset(_PAGE, _FOR_PAGES),
    "nuclei": Preset(
        {**_CELLS, "gamma": 0.9, "fill_holes": True, "split": True},
        _FOR_CELLS,
        _FOR_DARK_CELLS,
        # Local contrast would lift the glow above and below each nucleus, which joins them along z.
        in_volumes={"local_contrast": False, "gamma": 1.8},
    ),
    "tissue": Preset(
        {"channel": "saturation", "min_size": "auto", "fill_holes": True}, _FOR_TISSUE
    ),
}
PAGE_PRESETS = tuple(name for name, preset in PRESETS.items() if preset.rules.reads_ink)
