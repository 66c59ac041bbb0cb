"""Saves a matplotlib figure with gpuseg's tag."""

import warnings
from typing import Any

from gpuseg.images.tag import SOFTWARE
from gpuseg.reports.files import plot_format
from gpuseg.system.atomic import atomic_write
from gpuseg.system.privacy import Gates

_SOFTWARE_KEYS = {"png": "Software", "pdf": "Creator", "svg": "Creator"}


def save_figure(figure: Any, path: str, gates: Gates) -> None:
    format = plot_format(path)
    key = _SOFTWARE_KEYS.get(format)
    tag: Any = {"metadata": {key: SOFTWARE}} if key else {"pil_kwargs": {"comment": SOFTWARE}}
    if format == "png":
        tag["pil_kwargs"] = {"compress_level": 2}
    with warnings.catch_warnings(), atomic_write(path, gates) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing")  # In a file's name.
        figure.savefig(file, format=format, dpi=120, **tag)
