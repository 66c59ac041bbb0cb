"""How close a mask is to the truth, by the measures of the DIBCO contests."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import object_bits
from gpuseg.system.compiled import loops
from gpuseg.system.limits import LIMITS

_BLOCK = 8
_DISTANCES = [math.hypot(y, x) for y in range(-2, 3) for x in range(-2, 3)]  # DRD looks at 5 x 5.
_WEIGHT_SUM = sum(1 / distance for distance in _DISTANCES if distance)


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
    (height, width), totals = truth.shape, np.zeros(3, np.int64)
    bits = [object_bits(np.ascontiguousarray(mask).view(np.uint8), 0) for mask in (found, truth)]
    step = max(1, LIMITS.cached_pixels // width)  # The order of adding settles DRD's last digit.
    alike = np.zeros((-(-height // step), len(_DISTANCES)), np.int64)
    loops.count_errors(*bits, width, step, alike, totals)
    claimed, wanted, hits = totals.tolist()
    wrong = claimed + wanted - 2 * hits
    if not wrong:
        return Measures(100.0, 100.0, 100.0, 100.0, None, 0.0, 0.0)
    # A wrong pixel costs 1 / distance for each nearby pixel of the truth that differs from it.
    costs = alike / [distance or math.inf for distance in _DISTANCES]
    distortion = float(costs.cumsum()[-1]) / _WEIGHT_SUM
    blocks = (_mixed_blocks(bits[1][:, : width // _BLOCK], seen) for seen in (_BLOCK - 1, _BLOCK))
    return Measures(
        200 * hits / (claimed + wanted),
        100 * hits / max(1, claimed),
        100 * hits / max(1, wanted),
        100 * hits / (hits + wrong),
        10 * math.log10(truth.size / wrong),
        *(distortion / count if count else None for count in blocks),
    )


def _mixed_blocks(bits: np.ndarray, seen: int) -> int:
    """Count the whole blocks that have both colours in their first `seen` rows and columns."""
    rows = len(bits) // _BLOCK
    blocks = bits[: rows * _BLOCK].reshape(rows, _BLOCK, bits.shape[1])[:, :seen]
    some, all = np.bitwise_or.reduce(blocks, axis=1), np.bitwise_and.reduce(blocks, axis=1)
    columns = (1 << seen) - 1
    return int(np.count_nonzero((some & columns > 0) & (all & columns < columns)))
