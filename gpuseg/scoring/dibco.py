"""How close a mask is to the truth, by the measures of the DIBCO contests."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.system.limits import LIMITS

_REACH = 2  # DRD looks at 5 x 5 pixels.
_BLOCK = 8
_OUTSIDE = 2  # Equal to neither black nor white.
_OFFSETS = [
    (y, x) for y in range(-_REACH, _REACH + 1) for x in range(-_REACH, _REACH + 1) if y or x
]
_WEIGHT_SUM = sum(1 / math.hypot(*offset) for offset in _OFFSETS)


class Measures(NamedTuple):
    """A mask's scores. The first four run from 0 to 100, and None stands for infinity."""

    f_measure: float
    precision: float
    recall: float
    iou: float
    psnr: float | None
    drd: float | None  # As doxapy 0.9 has it, which judges a block by its first 7 x 7 pixels.
    drd_8x8: float | None  # With all 64, as the measure is defined.


def f_measure(found: np.ndarray, truth: np.ndarray) -> float:
    """Return the F-measure of two masks that are True on the object. Two empty ones score 100."""
    sizes = int(np.count_nonzero(found)) + int(np.count_nonzero(truth))
    return 200 * int(np.count_nonzero(found & truth)) / sizes if sizes else 100.0


def compare(found: np.ndarray, truth: np.ndarray) -> Measures:
    """Return every measure for two boolean masks of one shape that are True on the object."""
    claimed, wanted = int(np.count_nonzero(found)), int(np.count_nonzero(truth))
    hits = int(np.count_nonzero(found & truth))
    wrong = claimed + wanted - 2 * hits
    if not wrong:
        return Measures(100.0, 100.0, 100.0, 100.0, None, 0.0, 0.0)
    distortion = _distortion(found, truth)
    blocks = _mixed_blocks(truth, _BLOCK - 1), _mixed_blocks(truth, _BLOCK)
    return Measures(
        f_measure(found, truth),
        100 * hits / max(1, claimed),
        100 * hits / max(1, wanted),
        100 * hits / (hits + wrong),
        10 * math.log10(truth.size / wrong),
        *(distortion / count if count else None for count in blocks),
    )


def _distortion(found: np.ndarray, truth: np.ndarray) -> float:
    """Sum the wrong pixels' costs: 1 / distance for each nearby pixel of the truth that differs."""
    height, width = truth.shape
    step, total = max(1, LIMITS.cached_pixels // width), 0.0
    for top in range(0, height, step):
        own = truth[top : top + step]
        wrong = found[top : top + step] != own
        above, below = min(_REACH, top), min(_REACH, height - top - len(own))
        around = np.pad(
            truth[top - above : top + len(own) + below].astype(np.uint8),
            ((_REACH - above, _REACH - below), (_REACH, _REACH)),
            constant_values=_OUTSIDE,
        )
        for y, x in _OFFSETS:
            neighbours = around[_REACH + y :, _REACH + x :][: len(own), :width]
            total += int(np.count_nonzero(wrong & (neighbours == own))) / math.hypot(y, x)
    return total / _WEIGHT_SUM


def _mixed_blocks(truth: np.ndarray, seen: int) -> int:
    """Count the whole blocks that have both colours in their first `seen` rows and columns."""
    rows, columns = (side // _BLOCK for side in truth.shape)
    blocks = truth[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    counts = blocks[:, :seen].sum(axis=1, dtype=np.uint8)[..., :seen].sum(axis=2, dtype=np.uint8)
    return int(np.count_nonzero(counts % (seen * seen)))
