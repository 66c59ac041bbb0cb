"""The score of a partition. kernels/search/criteria.cuh repeats these operations in order."""

from typing import Any

# Chains of pairs whose scores differ by less than this share count as equal. Rounding alone
# parts them, as when the same classes come in another order.
TIE = 2.0**-46


def centred(level_sum: Any, pixels: Any, whole_sum: float, whole_pixels: float) -> Any:
    """A quadrant's sum of levels about the image's mean, times the image's pixel count.

    A class lies between two quadrants, and its centred sums are the differences of theirs.
    """
    return level_sum * whole_pixels - whole_sum * pixels


def spread(criterion: str, a: Any, b: Any) -> Any:
    """For a class with centred sums `a` of g and `b` of m: its term times its pixel count.

    Terms come out times the cube of the image's pixel count. Scaled so, each needs one division,
    and partitions that mirror each other tie exactly.
    """
    if criterion == "robust":
        return abs(a * b) + a * a * 0.0625
    if criterion == "trace":
        return a * a + b * b
    if criterion == "mean":
        return b * b
    raise ValueError(f"the criterion {criterion!r} has no formula")
