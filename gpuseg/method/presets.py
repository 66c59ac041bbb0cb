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

PRESETS: dict[str, dict[str, Any]] = {
    "document": {**_ADAPTIVE, "object": "dark", "gamma": 1.3, "min_edge": 90},
    "cells": {**_ADAPTIVE, "object": "bright", "gamma": 0.75},
}
