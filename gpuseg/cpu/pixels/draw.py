"""Class numbers, drawn as bytes or packed bits."""

from collections.abc import Iterator

import numpy as np

from gpuseg.cpu.strips import each, strips
from gpuseg.method.planes import Drawing
from gpuseg.method.results import Solution
from gpuseg.system.compiled import loops


def class_values(solution: Solution, drawing: Drawing) -> np.ndarray:
    """Return a table of the byte that is stored for each class number, and for LEFT_OUT."""
    values = np.full(256, drawing.left_out, np.uint8)
    values[: len(solution.cuts) + 1] = _class_means(solution) if drawing.mean else drawing.values
    return values


def redraw(
    classes: np.ndarray, solution: Solution, drawing: Drawing
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each strip's first row number, and its classes as `drawing` shows them."""
    values = class_values(solution, drawing)

    def draw(span: tuple[int, int]) -> tuple[int, np.ndarray]:
        own = classes[slice(*span)]
        rows = np.empty(drawing.shape(*own.shape), np.uint8)
        loops.recolour(own, len(solution.cuts) + 1, values, drawing.packed, rows)
        return span[0], rows

    return each(draw, strips(0, *classes.shape))


def _class_means(solution: Solution) -> tuple[int, ...]:
    sums = [(0, 0), *(cut[:2] for cut in solution.cuts), (solution.pixels, solution.grey)]
    return tuple(
        (grey + pixels // 2) // max(pixels, 1) for pixels, grey in np.diff(sums, axis=0).tolist()
    )
