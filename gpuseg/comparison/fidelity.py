"""PSNR and SSIM of a picture in which each class has its mean, against its source."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.system.compiled import loops

_SIDE, _UNIT = 7, 2.0**-30  # As in loops/scoring/similarity.cpp.


class Fidelity(NamedTuple):
    psnr: float | None  # None stands for infinity.
    ssim: float | None  # None if the picture is smaller than a window.


def fidelity(levels: np.ndarray, painted: np.ndarray) -> Fidelity:
    """Measure two pictures of 8 bits, as scikit-image does by default."""
    errors = loops.sum_squared_errors(levels, painted)
    windows = math.prod(max(length - _SIDE + 1, 0) for length in levels.shape)
    return Fidelity(
        10 * math.log10(255**2 * levels.size / errors) if errors else None,
        loops.sum_similarity(levels, painted) * _UNIT / windows if windows else None,
    )


def rounded_means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the classes' mean levels as `--render mean` draws them."""
    return ((sums + counts // 2) // np.maximum(counts, 1)).astype(np.uint8)
