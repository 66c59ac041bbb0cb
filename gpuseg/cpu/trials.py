"""Makes the trials of gpuseg/method/survey.py, on the host whichever device segments the image."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gpuseg.cpu.objects.labeller import CpuLabeller
from gpuseg.method import splitting
from gpuseg.method.objects import AREA, ON_FRAME, Place, ellipse_fits
from gpuseg.method.survey import TRIED, Found, Trial
from gpuseg.system.compiled import loops

_OVERVIEW, _MAP = 512, 48  # The longest sides of the halvings that are kept, and place windows.
_FACING_ROWS = 32
_WEIGHTS = splitting.weights_for(None)
_RADIUS = splitting.in_map_units(sum(TRIED) / len(TRIED) / 2)


class Field:
    """A picture of which trials see windows, each where the most is going on."""

    def __init__(self, greys: np.ndarray, step: float) -> None:
        """Take greys of a type that the loops know, and the least difference between two."""
        self._greys, self.side = (greys := _facing_one_way(greys)), min(greys.shape)
        self._first = self._halvings_to(_OVERVIEW)
        self._overview = _shrunk(greys, self._first) if self._first else greys
        self._map_halvings = max(self._halvings_to(_MAP), self._first)
        busy = _curvature(_shrunk(self._overview, self._map_halvings - self._first))
        self._aim(np.sqrt((busy - _ranked(busy, 0.1) * 4).clip(0), dtype=np.float64))
        own = self._window(0, 96)[0]
        chequer = abs(own[1:, 1:] - own[1:, :-1] - own[:-1, 1:] + own[:-1, :-1])
        self._noise = max(_ranked(chequer, 0.9) / 3.29, step / 3, 1e-12)

    def objects(self, trials: Sequence[Trial], side: int, splits: bool) -> Found:
        """Make these trials, one below the other, on windows of at most this side."""

        @functools.cache
        def seen(halvings: int) -> tuple[np.ndarray, np.ndarray, float, float]:
            greys, weight = self._window(halvings, side)
            loops.clean_and_differentiate(greys, slopes := np.empty_like(greys))
            return greys, slopes, weight, math.sqrt(_ranked(slopes[::3, ::3], 0.5)) + 1e-12

        windows = [seen(trial.halvings) for trial in trials]
        heights, widths = np.array([own[0].shape for own in windows]).T
        tops = (heights + 1).cumsum() - heights - 1
        shape = tops[-1] + heights[-1], widths.max()
        mask, (depths, slopes) = np.zeros(shape, np.uint8), np.empty((2, *shape), np.float32)
        for trial, top, (greys, own_slopes, *_) in zip(trials, tops, windows, strict=True):
            place = np.s_[top : top + len(greys), : greys.shape[1]]
            noise, slopes[place] = self._noise / 2**trial.halvings, own_slopes
            loops.try_diameter(greys, trial.sign, trial.diameter, noise, mask[place], depths[place])
        if not mask.any():
            return Found.joined([])

        labeller, whole = _labelled(mask, splits)
        area = labeller.extents(whole)[:, AREA].astype(float)
        *_, top, left, _, bottom, right = (shapes := labeller.shapes(whole)).T
        own = tops.searchsorted(bottom.astype(int), "right") - 1
        sides = (~top == tops[own]) * 1 + (bottom == (tops + heights - 1)[own])
        sides += (~left == 0) * 1 + (right == widths[own] - 1)
        depth, slope, outline = labeller.trial_sums(depths, slopes).T
        halvings, diameter, sign = np.array(trials)[own].T
        weight, usual = np.array([window[2:] for window in windows])[own].T
        return Found(
            tried=np.log2(diameter) + halvings,
            sign=sign,
            area=area * 4**halvings,
            weight=weight,
            fit=ellipse_fits(area, shapes),
            sides=sides,
            depth=depth / area,
            edge=slope / outline.clip(1) * diameter,
            usual=usual * diameter,
            noise=np.full(len(area), self._noise),
        )

    def aim_at_spots(self) -> None:
        """Put the windows where small things stand out most, since a few leave no other trace."""
        busy, self._map_halvings = _curvature(_shrunk(self._overview, 0)), self._first
        self._aim(np.square(np.square(np.square(busy / max(busy.max(), 1e-9), dtype=np.float64))))

    def _aim(self, busy: np.ndarray) -> None:
        self._busy = np.zeros((len(busy) + 1, busy.shape[1] + 1))
        self._busy[1:, 1:] = (busy + 1e-9).cumsum(axis=0).cumsum(axis=1)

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
        greys = (self._overview if first else self._greys)[rows, columns]
        return _shrunk(greys, halvings - first), float(sums[-1, -1] / max(within[corner], 1e-9))


def _labelled(mask: np.ndarray, splits: bool) -> tuple[CpuLabeller, Place]:
    """Fill the holes of a mask's objects, and perhaps split them as for the tried diameters."""
    labeller, whole = CpuLabeller(), Place(0, 0, 0, len(mask))
    labeller.label(mask, 0, gaps=True)
    labeller.paint(np.append(False, labeller.extents(whole)[:, ON_FRAME] == 0), 1)
    labeller.label(mask, 0)
    if not splits:
        return labeller, whole
    labeller.find_distances(_WEIGHTS)
    labeller.find_basins(splitting.blurs(_RADIUS, _WEIGHTS))
    basins = labeller.extents(whole)
    labeller.renumber(splitting.merge(basins, labeller.saddles(), _RADIUS, _WEIGHTS, False))
    return labeller, whole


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
