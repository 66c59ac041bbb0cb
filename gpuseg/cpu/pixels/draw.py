"""Each pixel's class, drawn as bytes or packed bits."""

from collections.abc import Iterator

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.window import windows
from gpuseg.method.planes import LEFT_OUT, Drawing
from gpuseg.method.results import Solution
from gpuseg.system.compiled import compiled


@compiled
def draw_classes(
    levels: np.ndarray,
    valid: np.ndarray | None,
    top: int,
    rows: int,
    window: int,
    pairs: np.ndarray,
    values: np.ndarray,
    packed: bool,
    output: np.ndarray,
) -> None:
    """Draw these rows from the top of `output`, by the threshold `pairs`, in `values`."""
    for (own, columns), means in windows(levels, valid, top, rows, window):
        drawn = np.full(means.shape, values[0])
        # Each pair that a pixel is above swaps one class's value for the next one's.
        for (s, t), change in zip(pairs.tolist(), values ^ np.roll(values, -1), strict=False):
            drawn ^= ((levels[own, columns] > s) | (means > t)).view(np.uint8) * change
        if valid is not None:
            drawn[~valid[own, columns]] = values[LEFT_OUT]
        if packed:
            drawn = np.packbits(drawn, axis=1)
            columns = slice(columns.start // 8, columns.stop // 8)
        output[own.start - top : own.stop - top, columns] = drawn


def class_values(solution: Solution, drawing: Drawing) -> np.ndarray:
    """What is stored for each class number, and for LEFT_OUT."""
    values = np.full(256, drawing.left_out, np.uint8)
    values[: len(solution.cuts) + 1] = _class_means(solution) if drawing.mean else drawing.values
    return values


def redraw(
    classes: np.ndarray, solution: Solution, drawing: Drawing
) -> Iterator[tuple[int, np.ndarray]]:
    """Class numbers as `drawing` shows them, band by band, each with its first row."""
    values = class_values(solution, drawing)
    for start, stop in bands(0, *classes.shape):
        rows = np.empty(drawing.shape(stop - start, classes.shape[1]), np.uint8)
        recolour(classes[start:stop], len(solution.cuts) + 1, values, drawing.packed, rows)
        yield start, rows


@compiled
def recolour(
    classes: np.ndarray, count: int, values: np.ndarray, packed: bool, output: np.ndarray
) -> None:
    """Only the compiled loop needs the `count` of classes."""
    drawn = values.take(classes)
    output[:] = np.packbits(drawn, axis=1) if packed else drawn


def _class_means(solution: Solution) -> tuple[int, ...]:
    sums = [(0, 0), *(cut[:2] for cut in solution.cuts), (solution.pixels, solution.grey)]
    return tuple(
        (grey + pixels // 2) // max(pixels, 1) for pixels, grey in np.diff(sums, axis=0).tolist()
    )
