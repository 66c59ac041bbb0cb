"""Named sets of options. docs/preparation.md says what each one does, and why it has this value."""

from typing import Any

# What the options of preparation and clean-up are when neither the user nor a preset sets them.
PLAIN: dict[str, Any] = {
    "flatten": 0,
    "sharpen": 0.0,
    "denoise": False,
    "clip": "off",
    "local_contrast": False,
    "gamma": 1.0,
    "min_size": 0,
    "min_edge": 0,
}

_ADAPTIVE = {
    **PLAIN,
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
