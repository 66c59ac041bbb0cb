"""Refusing an image from its header, before memory is spent on it. Imports no NumPy."""

from gpuseg.errors import InputError
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import available_memory

DEFAULT_MAX_PIXELS = 2**33
NO_PIXEL_LIMIT = 2**64
NEEDED_WHOLE = (
    "pictures, --volume and --specimen need it whole, so try without them, or try --level"
)


def check_size(width: int, height: int, nbytes: int, max_pixels: int) -> None:
    if width < 1 or height < 1:
        raise InputError(f"the image has no pixels: its header says {width} x {height}")
    if width * height > max_pixels:
        raise InputError(
            f"{width} x {height} pixels is more than the limit of {max_pixels}; "
            "raise --max-pixels if the file is sound"
        )
    check_memory(nbytes)


def fits_memory(nbytes: int) -> bool:
    return nbytes <= LIMITS.unchecked_bytes or nbytes <= available_memory()


def check_memory(nbytes: int, remedy: str = "crop it or use a larger machine") -> None:
    if not fits_memory(nbytes):
        raise InputError(
            f"a page needs {nbytes / 1e9:.2f} GB but only {available_memory() / 1e9:.2f} GB of "
            f"memory is available, whatever --max-pixels allows; {remedy}"
        )
