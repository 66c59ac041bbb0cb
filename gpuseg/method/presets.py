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

PAGE_PRESETS = ("document", "print")  # These also follow the rules of gpuseg/method/pages.py.
CELL_PRESETS = ("cells",)  # And these those of gpuseg/method/fields.py.
PRESETS: dict[str, dict[str, Any]] = {
    "document": {**_PAGE, "gamma": 1.15},
    "cells": {**_ADAPTIVE, "object": "bright", "gamma": 0.75},
    "print": {**_PAGE, "gamma": 1.0},
}
