"""A slot's sums on the host, where those of several jobs are added up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuseg.compute.preparer import STATISTICS, unpack_statistics
from gpuseg.compute.slots import HISTOGRAM
from gpuseg.method.options import Options
from gpuseg.method.preparation import Statistics

_EXTREMES, _MATCHED = HISTOGRAM.words("lowest", "supported_high"), HISTOGRAM.words("matched")
# Every job gives the same range, so the greatest of its bits will do for that too.
_GREATEST = STATISTICS.words("low", "highest")


class Known(NamedTuple):
    """What a job needs of the passes before it."""

    extremes: bytes | None  # None will do if the range is given.
    solution: bytes = b""


@dataclass(slots=True)
class Sums:
    """A `Histogram` and, if the options prepare, its `Statistics`, as words of 64 bits."""

    MOST_BYTES: ClassVar[int] = HISTOGRAM.size + STATISTICS.size + 128
    histogram: np.ndarray
    statistics: np.ndarray

    @staticmethod
    def empty(options: Options, allocate: Callable[..., Any]) -> "Sums":
        sizes = HISTOGRAM.size, STATISTICS.size * options.prepares
        return Sums(*(allocate((size // 8,), np.uint64) for size in sizes))

    @staticmethod
    def zeros(options: Options) -> "Sums":
        return Sums.empty(options, np.zeros)

    def add(self, other: "Sums") -> None:
        matched = self.histogram[_MATCHED] | other.histogram[_MATCHED]
        _add(self.histogram, other.histogram, _EXTREMES)
        _add(self.statistics, other.statistics, _GREATEST)
        self.histogram[_MATCHED] = matched

    def known(self) -> Known:
        return Known(self.histogram[_EXTREMES].tobytes())

    def gathered(self) -> Statistics:
        return unpack_statistics(self.statistics.copy())[0]


def _add(total: np.ndarray, part: np.ndarray, maxima: slice) -> None:
    greatest = np.maximum(total[maxima], part[maxima])
    total += part
    total[maxima] = greatest
