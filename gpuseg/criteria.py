"""The score of a partition. kernels/objective.cuh repeats these operations in this order."""

from typing import Any, NamedTuple


class Sums(NamedTuple):
    """A class's pixel count and its sums of `g` and `m`, as floats or float64 arrays."""

    pixels: Any
    grey: Any
    mean: Any


def class_term(criterion: str, part: Sums, whole: Sums) -> Any:
    """One class's share of the score, times the cube of the image's pixel count.

    Scaled so, it needs one division, and partitions that mirror each other tie exactly.
    """
    a = part.grey * whole.pixels - whole.grey * part.pixels
    b = part.mean * whole.pixels - whole.mean * part.pixels
    if criterion == "robust":
        return (abs(a * b) + a * a * 0.0625) / part.pixels
    if criterion == "trace":
        return (a * a + b * b) / part.pixels
    return b * b / part.pixels
