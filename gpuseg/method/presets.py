"""Named sets of options and rules. docs/preparation.md says what each does, and why."""

from typing import Any, NamedTuple

from gpuseg.method.values import Pair


class Rules(NamedTuple):
    """What a preset changes that no option does."""

    module: str = ""  # Of gpuseg/method, which works out the parameters. It always prepares.
    # For pages.
    reads_ink: bool = False  # Edges are measured, solids filled in, and negatives turned.
    # For cells and particles.
    surveys: bool = False  # Trials find the size. Specks go first, and the brightest colour counts.
    seeks_nuclei: bool = False  # They are the haematoxylin of H&E, and are never a crowd of grains.
    seeks_particles: bool = False  # Sizes are mixed, and foci win over the nuclei they lie in.
    # Coarse cells are quicker, but where they happen to lie decides if close objects come apart.
    fine_grid: bool = False
    voters: int = 0  # So many objects of one size spare the survey a closer look.
    widest: float = 0.0  # The background passes under objects this many diameters wide.
    in_clutter: float = 2.0  # There, a peak counts as at least so many times a typical object's.
    # For tissue.
    tissue_range: Pair | None = None  # With one, saturation is judged against the glass.
    hole_share: float = 1.0  # The largest hole that is filled, as a share of the page.
    speck_share: float = 0.0  # The automatic minimum size, as a share of the page.
    expects_fills: bool = False  # Glass is meant to be flat, so it gets no warning.


class Preset(NamedTuple):
    options: dict[str, Any]
    rules: Rules
    in_volumes: dict[str, Any] | None = None


_ADAPTIVE = {
    "flatten": "auto",
    "sharpen": 1.0,
    "denoise": True,
    "clip": "auto",
    "local_contrast": True,
}
_PAGE = {**_ADAPTIVE, "object": "dark", "gamma": 1.15, "min_edge": 95}
_CELLS = {**_ADAPTIVE, "sharpen": 0.0, "gamma": 0.66, "min_size": "auto"}
_COUNTED = {**_CELLS, "gamma": 0.85, "fill_holes": True, "split": True}
# Local contrast would lift the glow above and below each object, which joins them along z.
_IN_VOLUMES = {"local_contrast": False, "gamma": 1.8}

_FOR_PAGES = Rules("pages", reads_ink=True)
_FOR_CELLS = Rules("cells", surveys=True, voters=6, widest=3.3, in_clutter=0.6)
_FOR_NUCLEI = Rules("cells", surveys=True, fine_grid=True, seeks_nuclei=True, voters=20, widest=2)
_FOR_PARTICLES = Rules(
    "cells", surveys=True, fine_grid=True, seeks_particles=True, voters=20, widest=4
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
    "cells": Preset({**_CELLS, "object": "bright"}, _FOR_CELLS),
    "print": Preset(_PAGE, _FOR_PAGES),
    "nuclei": Preset(_COUNTED, _FOR_NUCLEI, _IN_VOLUMES),
    "particles": Preset(_COUNTED, _FOR_PARTICLES, _IN_VOLUMES),
    "tissue": Preset(
        {"channel": "saturation", "min_size": "auto", "fill_holes": True}, _FOR_TISSUE
    ),
}
PAGE_PRESETS = tuple(name for name, preset in PRESETS.items() if preset.rules.reads_ink)
