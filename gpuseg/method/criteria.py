"""The criteria, and how the sums that the searches maximise become scores."""

import math
from typing import Any

from gpuseg.errors import UsageError
from gpuseg.method.values import Choice, Real

VARIANCES = ("robust", "trace", "mean")
ENTROPIES = ("kapur", "cross-entropy", "tsallis")
CRITERIA = (*VARIANCES, *ENTROPIES)  # As in kernels/search/criteria.cuh.
_USUAL_Q = 0.8
_Q = Real((0.01, 4))  # Higher powers of the counts outgrow the tables' fixed point.


class Criteria(Choice):
    """A criterion's name. `tsallis` may be followed by a colon and its Q."""

    def check(self, name: str, value: Any) -> str:
        if not (isinstance(value, str) and value.startswith("tsallis:")):
            return super().check(name, value)
        if (q := _Q.check("the Q of tsallis", value.partition(":")[2])) == 1:
            raise UsageError("the Q of tsallis cannot be 1: that limit is the criterion kapur")
        return f"tsallis:{q!r}".removesuffix(".0")


def number_of(criterion: str) -> int:
    """Return the kernels' `Criterion`."""
    return CRITERIA.index(criterion.partition(":")[0])


def q_of(criterion: str) -> float:
    return float(criterion.partition(":")[2] or _USUAL_Q)


def score_of(sums: Any, pixels: int, criterion: str, window: int) -> Any:
    """Return the score for a search's sum of terms, or for each of an array of them."""
    if criterion in VARIANCES:
        return sums / float(pixels) ** 3
    if criterion == "kapur":
        return sums
    if criterion == "cross-entropy":  # Without a window, m is g, which counts only once.
        return sums / float(pixels) ** 2 / (2 if window == 1 else 1)
    import numpy as np  # `--help` starts sooner.

    rate = 1 - q_of(criterion)
    scores = np.expm1(rate * sums) / rate
    return scores if scores.ndim else float(scores)


def gap_of(found: float, optimum: float, pixels: int, criterion: str) -> float:
    """Return `1 - score / best score`, from two sums of terms."""
    if not criterion.startswith("tsallis"):
        return 1 - score_of(found, pixels, criterion, 1) / score_of(optimum, pixels, criterion, 1)
    # With Q above 1 the scores crowd against a limit, and their difference would round to 0.
    rate = 1 - q_of(criterion)
    shortfall = math.exp(rate * found) * math.expm1(rate * (optimum - found))
    return shortfall / math.expm1(rate * optimum)
