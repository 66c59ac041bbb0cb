"""A slot's sums on the host, where those of several jobs are added up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuseg.compute.preparer import STATISTICS, unpack_statistics
from gpuseg.compute.slots import HISTOGRAM
from gpuseg.method.options import Options
from gpuseg.method.preparation import Statistics

_COUNTS_BYTES = HISTOGRAM.offsets["lowest"]
# These are counted from a histogram's end, since its start may be missing.
_EXTREMES, _MATCHED = (
    slice(words.start - HISTOGRAM.size // 8, words.stop - HISTOGRAM.size // 8 or None)
    for words in (HISTOGRAM.words("lowest", "supported_high"), HISTOGRAM.words("matched"))
)
# Every job gives the same range, so the greatest of its bits will do for that too.
_GREATEST = STATISTICS.words("low", "highest")


class Known(NamedTuple):
    """What a job needs of the passes before it."""

    extremes: bytes | None  # None will do if the range is given.
    solution: bytes = b""


@dataclass(slots=True)
class Sums:
    """A `Histogram` and, if the options prepare, its `Statistics`, as words of 64 bits.

    Before the pass that counts, a job's histogram lacks the counts at its start.
    """

    MOST_BYTES: ClassVar[int] = HISTOGRAM.size + STATISTICS.size + 128
    histogram: np.ndarray
    statistics: np.ndarray

    @staticmethod
    def empty(options: Options, allocate: Callable[..., Any], has_counts: bool = True) -> "Sums":
        histogram = HISTOGRAM.size - (0 if has_counts else _COUNTS_BYTES)
        sizes = histogram, STATISTICS.size * options.prepares
        return Sums(*(allocate((size // 8,), np.uint64) for size in sizes))

    @staticmethod
    def zeros(options: Options) -> "Sums":
        return Sums.empty(options, np.zeros)

    def add(self, other: "Sums") -> None:
        matched = self.histogram[_MATCHED] | other.histogram[_MATCHED]
        _add(self.histogram[-len(other.histogram) :], other.histogram, _EXTREMES)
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
