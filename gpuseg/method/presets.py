"""Named sets of options. docs/preparation.md says what each one does, and why it has this value."""

from typing import Any

_ADAPTIVE = {
    "flatten": "auto",
    "sharpen": 1.0,
    "denoise": True,
    "clip": "auto",
    "local_contrast": True,
    "min_size": "auto",
}

_PAGE = {**_ADAPTIVE, "object": "dark", "min_edge": 95}
_CELLS = {**_ADAPTIVE, "object": "bright", "gamma": 0.75}

PAGE_PRESETS = ("document", "print")  # These also follow the rules of gpuseg/method/pages.py.
CELL_PRESETS = ("cells", "nuclei")  # And these those of gpuseg/method/cells.py.
TISSUE = "tissue"
PRESETS: dict[str, dict[str, Any]] = {
    "document": {**_PAGE, "gamma": 1.15},
    "cells": _CELLS,
    "print": {**_PAGE, "gamma": 1.0},
    "nuclei": {**_CELLS, "gamma": 0.9, "fill_holes": True, "split": True},
    TISSUE: {"channel": "saturation", "min_size": "auto", "fill_holes": True},
}
# Of 8-bit saturation. Glass lies below it, and all but the palest stain above, so that the
# threshold falls between those two and not between pale and dense tissue.
TISSUE_RANGE = (10.0, 34.0)
TISSUE_SPECK = 1e-4  # Of the slide's area, so that every level of a pyramid keeps the same pieces.
# Local contrast would lift the glow above and below each nucleus, which then joins them along z.
IN_VOLUMES: dict[str | None, dict[str, Any]] = {"nuclei": {"local_contrast": False, "gamma": 1.8}}
