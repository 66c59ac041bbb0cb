"""Takes in Pillow images as a viewer shows them, where NumPy would take their stored numbers."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuseg.errors import InputError

_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def is_list(source: Any) -> bool:
    return isinstance(source, Sequence) and not isinstance(source, str | bytes | memoryview)


def holds_images(source: Any) -> bool:
    """Return whether `source` is a Pillow image, or a list that holds one."""
    module = sys.modules.get("PIL.Image")
    if module is None:  # A caller with an image has imported Pillow.
        return False
    if not is_list(source):
        return isinstance(source, module.Image)
    is_row = len(source) and isinstance(source[0], int | float | np.number)
    return not is_row and any(map(holds_images, source))


def pixels(source: Any, as_stored: bool) -> tuple[Any, bool]:
    """Return `source` with arrays for its images, and whether their last axis holds colours."""
    images = [leaf for leaf in _leaves(source) if holds_images(leaf)]
    if as_stored and not any(image.mode in ("P", "PA") for image in images):
        return source, len(images[0].getbands()) > 1
    mode = None
    if any(map(_has_alpha, images)):
        mode = "RGBA"
    elif any(image.mode not in _GREY_MODES for image in images):
        mode = "RGB"
    return _mapped(source, lambda image: _shown(image, mode)), mode is not None


def inside(source: Any) -> Any:
    """Turn each image in `source` into a region: an array that is 0 where the image is black."""

    def region(image: Any) -> Any:
        return _shown(image, None) if image.mode in _GREY_MODES else _shown(image, "RGB").any(-1)

    return _mapped(source, region)


def _leaves(source: Any) -> Iterator[Any]:
    if is_list(source):
        for item in source:
            yield from _leaves(item)
    else:
        yield source


def _mapped(source: Any, convert: Any) -> Any:
    if is_list(source):
        return [_mapped(item, convert) for item in source]
    return convert(source) if holds_images(source) else source


def _has_alpha(image: Any) -> bool:
    return (
        image.mode in ("LA", "La", "PA", "RGBA", "RGBa")
        or "transparency" in image.info
        or (image.mode == "P" and image.palette.mode == "RGBA")
    )


def _shown(image: Any, mode: str | None) -> np.ndarray:
    if mode and image.mode[0] in "IF":
        raise InputError(
            f"a Pillow image of mode {image.mode} would lose its depth beside colour or "
            "transparency: pass np.asarray(image), with ignore for a transparent value"
        )
    try:
        image = image.convert("LA") if image.mode == "La" else image
        return np.asarray(image if mode in (None, image.mode) else image.convert(mode))
    except (OSError, ValueError) as error:
        raise InputError(f"a Pillow image of mode {image.mode} cannot be read ({error})") from None
