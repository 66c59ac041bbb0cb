"""Makes the trials of gpuseg/method/survey.py, on the host whichever device segments the image."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from gpuseg.method import splitting
from gpuseg.method.objects import filled
from gpuseg.method.survey import TRIED, Candidate, Trial, without
from gpuseg.system.compiled import loops

_OVERVIEW, _MAP = 512, 48  # The longest sides of the halvings that are kept, and place windows.
_FACING_ROWS = 32
_RADIUS = sum(TRIED) / len(TRIED) / 2  # Every trial splits its objects as if they had this one.
_DIP, _LEAST_PART = splitting.DIP * _RADIUS, splitting.LEAST_PART * math.pi * _RADIUS**2


class Field:
    """A picture of which trials see windows, each where the most is going on."""

    def __init__(self, greys: np.ndarray, step: float) -> None:
        """Take greys of a type that the loops know, and the least difference between two."""
        self._greys, self.side = (greys := _facing_one_way(greys)), min(greys.shape)
        self._first = self._halvings_to(_OVERVIEW)
        self._map_halvings = max(self._halvings_to(_MAP), self._first)
        self._overview = _shrunk(greys, self._first) if self._first else greys
        self._hide: Callable[[np.ndarray, int], np.ndarray] = lambda greys, _: greys
        self._aim_at_objects()
        own = self._window(0, 96)[0]
        chequer = abs(own[1:, 1:] - own[1:, :-1] - own[:-1, 1:] + own[:-1, :-1])
        self._noise = max(_ranked(chequer, 0.9) / 3.29, step / 3, 1e-12)

    def objects(self, trials: Sequence[Trial], side: int) -> Iterator[np.ndarray]:
        """Make these trials on windows of at most this side, and yield rows for a `Found`."""
        fitting = (trial for trial in trials if trial.diameter < self.side >> trial.halvings)
        for halvings, own in groupby(fitting, lambda trial: trial.halvings):
            greys, weight = self._window(halvings, side)
            table = np.array([(trial.sign, trial.diameter) for trial in own], float)
            given = greys, table, self._noise / 2**halvings, _DIP, _LEAST_PART
            room = len(table) * greys.size // 16
            rows = filled(loops.make_trials, *given, room=room, columns=8, dtype=float)
            scaled = np.empty((len(rows), 10))
            scaled[:, :8], scaled[:, 8:] = rows, (weight, self._noise)
            scaled[:, 1:3] *= 2**halvings, 4**halvings
            yield scaled

    def hide(self, best: Candidate) -> None:
        """Keep all that is about as deep as these objects out of further trials."""
        self._hide = partial(without, best, _ranked(self._overview[::3, ::3], 0.5))
        self._overview = self._hide(_shrunk(self._overview, 0), self._first)
        self._aim_at_objects()

    def aim_at_spots(self) -> None:
        """Put the windows where small things stand out most, since a few leave no other trace."""
        busy = _curvature(_shrunk(self._overview, 0))
        busy = np.square(np.square(np.square((busy / max(busy.max(), 1e-9)).clip(1e-3))))
        self._aim(_shrunk(busy, self._map_halvings - self._first))

    def _aim_at_objects(self) -> None:
        busy = _curvature(_shrunk(self._overview, self._map_halvings - self._first))
        self._aim(np.sqrt((busy - _ranked(busy, 0.1) * 4).clip(0)))

    def _aim(self, busy: np.ndarray) -> None:
        """Keep the summed-area table of a map of how much is going on."""
        self._busy = np.zeros((len(busy) + 1, busy.shape[1] + 1))
        self._busy[1:, 1:] = (busy.astype(float) + 1e-9).cumsum(axis=0).cumsum(axis=1)

    def _halvings_to(self, longest: int) -> int:
        """Return how many halvings make the picture so short, or else leave it a pixel wide."""
        return min(
            ((max(self._greys.shape) - 1) // longest).bit_length(), self.side.bit_length() - 1, 7
        )

    def _window(self, halvings: int, side: int) -> tuple[np.ndarray, float]:
        """Return the busiest window of a halving, and how many times as busy the whole is."""
        shape, sums = self._greys.shape, self._busy
        lengths = [min(length >> halvings, side) << halvings for length in shape]
        down, across = (
            count - 1 if length + (1 << halvings) > whole else max(length >> self._map_halvings, 1)
            for length, whole, count in zip(lengths, shape, sums.shape, strict=True)
        )
        within = sums[down:, across:] - sums[:-down, across:] - sums[down:, :-across]
        within += sums[:-down, :-across]
        corner = divmod(int(within.argmax()), within.shape[1])
        first = self._first if halvings >= self._first else 0
        starts = (
            min(at << self._map_halvings, n - own)
            for at, n, own in zip(corner, shape, lengths, strict=True)
        )
        rows, columns = (
            slice(start >> first, (start + length) >> first)
            for start, length in zip(starts, lengths, strict=True)
        )
        if halvings < self._first:
            greys = self._hide(_shrunk(self._greys[rows, columns], halvings), halvings)
        else:
            greys = _shrunk(self._overview[rows, columns], halvings - first)
        return greys, float(sums[-1, -1] / max(within[corner], 1e-9))


def _curvature(greys: np.ndarray) -> np.ndarray:
    around = np.pad(greys, 1, "edge")
    ring = around[:-2, 1:-1] + around[2:, 1:-1] + (around[1:-1, :-2] + around[1:-1, 2:])
    return abs(4 * greys - ring)


def _shrunk(greys: np.ndarray, halvings: int) -> np.ndarray:
    means = np.empty([length >> halvings for length in greys.shape], np.float32)
    down, across = (1 if stride > 0 else -1 for stride in greys.strides)
    whole = greys[: len(means) << halvings, : means.shape[1] << halvings]
    loops.shrink(whole[::down, ::across], 1 << halvings, means)
    return np.ascontiguousarray(means[::down, ::across])


def _facing_one_way(greys: np.ndarray) -> np.ndarray:
    """Return a view that is the same for a picture and its mirror images, so the votes are too."""
    rows = np.arange(0, len(greys) // 2, len(greys) // _FACING_ROWS + 1)
    top, bottom = greys[rows].sum(axis=0, dtype=float), greys[~rows].sum(axis=0, dtype=float)
    columns, half = top + bottom, len(top) // 2
    across = 1 if columns[:half].sum() >= columns[::-1][:half].sum() else -1
    return greys[:: 1 if top.sum() >= bottom.sum() else -1, ::across]


def _ranked(values: np.ndarray, share: float) -> float:
    """Return a quantile. NumPy's own takes longer than a trial."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])
