"""Finds the objects' diameter and polarity: trials are made at many of each, and objects vote.

A trial segments a small window as if its objects had one diameter. Those that come out round, sharp
and of about that diameter vote for their own size. gpuseg/pipeline/surveying.py makes the trials.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

TRIED = 10.0, 14.0  # The diameters that are tried on each halving of the image, in its own pixels,
SMALLEST = 7.0, 5.0  # and those that only the image itself gets.

_ROUND = 0.9  # An object votes only if it fills more of the ellipse with the same moments.
_CUT = 0.5  # Its vote counts this much for each side of the window that it touches.
_FAINTEST = 30  # Its depth times its diameter must be this many times the noise.
_FLATTEST = 1.15  # Outlines must be this many times steeper than the image mostly is.
_POOL = 0.3  # Votes count for sizes within about this many octaves.
_SIZES = np.arange(0, 13, 1 / 8)  # Sizes are the diameters' binary logarithms.
_APART = 1.25  # Sizes that are more octaves apart are rivals.
_CLOSE = 0.2  # A rival with this share of the top score gets a closer look,
_DOUBT = 0.7  # and one with this share a warning.
_NEIGHBOURS = 0.75  # The closer look takes in trials within so many octaves.


class Survey(NamedTuple):
    """What the trials have found of an image."""

    diameter: float = 0.0  # In pixels; 0 if nothing stands out.
    sign: int = 1  # -1 for objects that are darker than their background.
    depth: float = 0.0  # How far a typical object stands out, in the input's units; 0 if unknown.
    rival: float = 0.0  # Another diameter that is nearly as likely, if there is one.


class Trial(NamedTuple):
    halvings: int
    diameter: float  # In the pixels of the halved image.
    sign: int

    @property
    def size(self) -> float:
        return math.log2(self.diameter) + self.halvings


class Found(NamedTuple):
    """The objects of some trials, with an entry for each. Lengths are in the input's pixels."""

    tried: np.ndarray  # The trial's size.
    sign: np.ndarray
    area: np.ndarray
    weight: np.ndarray  # How many times as many objects the image has as the trial's window.
    fit: np.ndarray  # The area over that of the ellipse with the same moments: at most 1.
    sides: np.ndarray
    depth: np.ndarray  # The mean height above the background.
    edge: np.ndarray  # The outline's mean slope, in greys for each of the trial's diameters,
    usual: np.ndarray  # and the window's median slope.
    noise: np.ndarray

    @staticmethod
    def joined(parts: Sequence["Found"]) -> "Found":
        return Found(*map(np.concatenate, zip(*parts, strict=True)))


class Candidate(NamedTuple):
    score: float
    size: float
    sign: int
    depth: float
    voters: float  # About how many objects have decided it.


def ladder(side: int, signs: Collection[int], diameter: float = 0.0) -> list[Trial]:
    """Return the trials for an image whose shorter side is given: all, or those near a diameter."""
    rungs = [(0, each) for each in SMALLEST]
    rungs += [(halvings, each) for halvings in range(side.bit_length()) for each in TRIED]
    trials = [Trial(*rung, sign) for rung in rungs for sign in signs if rung[1] < side >> rung[0]]
    return [own for own in trials if not diameter or _is_near(own, math.log2(diameter))]


def worth_a_look(trials: Sequence[Trial], ranked: Sequence[Candidate]) -> list[Trial]:
    """Return the trials that could decide between the best candidates, or all if there are none."""
    close = [each for each in ranked if each.score >= _CLOSE * ranked[0].score]
    return [
        own
        for own in trials
        if not close or any(own.sign == each.sign and _is_near(own, each.size) for each in close)
    ]


def is_settled(ranked: Sequence[Candidate], voters: int) -> bool:
    """Tell whether so many objects have voted for one candidate that no other is close."""
    if not ranked or ranked[0].voters < voters:
        return False
    return len(ranked) == 1 or ranked[1].score < _CLOSE * ranked[0].score


def verdict(ranked: Sequence[Candidate]) -> Survey:
    if not ranked:
        return Survey()
    best, *others = ranked
    rivals = [
        2**own.size
        for own in others
        if own.score > _DOUBT * best.score and abs(own.size - best.size) > _APART
    ]
    return Survey(round(2**best.size, 1), best.sign, best.depth, round(rivals[0]) if rivals else 0)


def candidates(found: Found) -> list[Candidate]:
    """Count the votes. Return the best size of each polarity and its rival, the likeliest first."""
    size = np.log2(found.area * (4 / math.pi)) / 2
    shape = ((found.fit - _ROUND) / (1 - _ROUND)).clip(0, 1) * _CUT**found.sides
    shape *= (1 - abs(size - found.tried)).clip(0) * (found.depth * 2**size > _FAINTEST * found.noise)
    votes = shape * found.area * found.weight * found.edge**2 / 2 ** (found.tried / 2)
    ranked = []
    for sign in 1, -1:
        own = np.flatnonzero((found.sign == sign) & (votes > 0))
        if not len(own):
            continue
        pooled = np.exp(-0.5 * ((_SIZES[:, None] - size[own]) / _POOL) ** 2) * votes[own]
        tally = pooled.sum(axis=1)
        is_peak = (tally >= np.roll(tally, 1)) & (tally >= np.roll(tally, -1))
        top = tally.argmax()
        for peak in {top, (tally * is_peak * (abs(_SIZES - _SIZES[top]) > _APART)).argmax() or top}:
            shares = pooled[peak] / tally[peak]
            if (shares * found.edge[own] / found.usual[own]).sum() < _FLATTEST:
                continue
            order = found.depth[own].argsort()
            running = (shares / found.edge[own])[order].cumsum()
            depth = found.depth[own[order[running.searchsorted(running[-1] / 2)]]]
            mean, voters = (shares * size[own]).sum(), 1 / (shares**2).sum()
            ranked.append(Candidate(float(tally[peak]), float(mean), sign, float(depth), voters))
    return sorted(ranked, reverse=True)


def looks_stained(colours: np.ndarray) -> bool:
    """Tell whether these 8-bit pixels have the light pink or purple of haematoxylin and eosin."""
    red, green, blue = colours[..., :3].mean(axis=(0, 1))
    return bool(min(red, blue) > max(80, green + 5))


def _is_near(trial: Trial, size: float) -> bool:
    return abs(trial.size - size) < _NEIGHBOURS
