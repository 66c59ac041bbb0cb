"""Each pixel's class, drawn as bytes or packed bits."""

from collections.abc import Iterator

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.method.planes import Drawing
from gpuseg.method.results import Solution


def draw_labels(
    levels: np.ndarray,
    means: np.ndarray,
    valid: np.ndarray | None,
    solution: Solution,
    drawing: Drawing,
) -> np.ndarray:
    values = _class_means(solution) if drawing.mean else drawing.values
    drawn = None
    # Each pair that a pixel is above swaps one class's value for the next one's.
    for cut, below, above in zip(solution.cuts, values, values[1:], strict=False):
        high = levels > cut.s
        high |= means > cut.t
        change = high.view(np.uint8)
        if below ^ above != 1:
            change *= below ^ above
        drawn = change if drawn is None else np.bitwise_xor(drawn, change, out=drawn)
    assert drawn is not None
    if values[0]:
        drawn ^= values[0]
    if valid is not None:
        drawn[~valid] = drawing.left_out
    return np.packbits(drawn, axis=1) if drawing.packed else drawn


def redraw(
    labels: np.ndarray, solution: Solution, drawing: Drawing
) -> Iterator[tuple[int, np.ndarray]]:
    """Class numbers as `drawing` shows them, band by band, each with its first row."""
    table = np.full(256, drawing.left_out, np.uint8)
    table[: len(solution.cuts) + 1] = _class_means(solution) if drawing.mean else drawing.values
    for start, stop in bands(0, *labels.shape):
        drawn = table.take(labels[start:stop])
        yield start, np.packbits(drawn, axis=1) if drawing.packed else drawn


def _class_means(solution: Solution) -> tuple[int, ...]:
    sums = [(0, 0), *(cut[:2] for cut in solution.cuts), (solution.pixels, solution.grey)]
    return tuple(
        (grey + pixels // 2) // max(pixels, 1) for pixels, grey in np.diff(sums, axis=0).tolist()
    )
