"""Finds the objects' diameter and polarity: trials are made at many of each, and objects vote.

A trial segments a small window as if its objects had one diameter. Those that come out round, sharp
and of about that diameter vote for their own size. gpuseg/pipeline/surveying.py makes the trials.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.method.repairs.layout import widened

TRIED = 10.0, 14.0  # The diameters that are tried on each halving of the image, in its own pixels,
SMALLEST = 7.0, 5.0  # and those that only the image itself gets.
FIRST = 5.0, 10.0  # These alone show in which octave to look.

_ROUND = 0.85  # An object votes only if it fills more of the ellipse with the same moments.
_ANY_SHAPE = 1e-4  # The others have so much say, which decides only where nothing is round.
_CUT = 0.5  # Its vote counts this much for each side of the window that it touches.
_FAINTEST = 20  # Its depth times its diameter must be this many times the noise.
_FLATTEST = 1.3  # Outlines must be this many times steeper than the image mostly is,
_STEEP, _SYMMETRIC = 2.2, 0.6  # and this many if the other polarity has this share of the score.
_FAINT_SHARE = 0.1  # So many of the voters may be fainter than the faintest that is allowed for.
_SHARPEST = 1.5  # A vote grows with the outline's slope, up to this many times the voters' median.
_POOL = 0.3  # Votes count for sizes within about this many octaves.
_STEPS = 32  # They are counted in so many steps to an octave.
_SIZES = np.arange(0, 14, 1 / _STEPS)  # Sizes are the diameters' binary logarithms.
_POOLING = np.exp(-0.5 * (np.arange(-_STEPS, _STEPS + 1) / _STEPS / _POOL) ** 2)
_VOTES_EACH = 2  # An object votes in about so many trials.
_APART = 1.25  # Sizes that are more octaves apart are rivals.
_CLOSE = 0.2  # A rival with this share of the top score gets a closer look,
_DOUBT = 0.7  # and one with this share a warning.
_NEIGHBOURS = 0.75  # The closer look takes in trials within so many octaves.

# Round objects may be only the grains of a texture, if under this share of their trials' objects
# are this round, and their outlines are under so many times as steep as the image mostly is.
_GRAINS_SHARE, _GRAINS_FIT, _GRAINS_EDGE = 0.6, 0.93, 7
_GRAINS_LEAD = 1.2  # The voters' own are then this many times steeper, being parts of giants.
_GIANTS_ABOVE = 0.3, 2.4  # Between so many octaves larger, trials may then find a few objects
_GIANT_AREA, _CROWD = 3, 20  # with so many times the median area of so many, and half their energy.
_OUTSHINE = 2  # Giants and foci are this many times as deep as the objects that they win over.
_FOCI = 10  # It takes so many.
PART_OCTAVES = 3  # Foci are at least so much smaller than what they lie in.
_CLEAR = 6  # Foci, or nuclei beside beads, have outlines so many times as steep as the image.

# Beads are under so many voters, in under this share of the image. The trials are made again
_BEADS, _OF_IMAGE = 8, 0.3
_MOST_OF = 0.7  # without what has this share of their depth,
_HALO, _WIDEST_HALO = 0.25, 8  # nor its rim of so many diameters, up to so many pixels.
# What is then found wins with these shares of their voters and area, up to this of their depth,
_OF_VOTERS, _OF_AREA, _OF_DEPTH = 0.9, 0.1, 0.6
_LEAST_SIZE = 3  # if it is no speckle.


class Survey(NamedTuple):
    """What the trials have found of an image."""

    diameter: float = 0.0  # In pixels; 0 if nothing stands out.
    sign: int = 1  # -1 for objects that are darker than their background.
    depth: float = 0.0  # How far a typical object stands out, in the input's units; 0 if unknown.
    faintest: float = 0.0  # The same for the faintest objects that are round and of this size.
    rival: float = 0.0  # Another diameter that is nearly as likely, if there is one.
    outshines: bool = False  # The objects lie among others that are under half as bright.


class Trial(NamedTuple):
    halvings: int
    diameter: float  # In the pixels of the halved image.
    sign: int

    @property
    def size(self) -> float:
        return math.log2(self.diameter) + self.halvings

    def is_near(self, size: float) -> bool:
        return abs(self.size - size) < _NEIGHBOURS


class Found(NamedTuple):
    """The objects of some trials, with an entry for each. Lengths are in the input's pixels."""

    sign: np.ndarray
    tried: np.ndarray  # The trial's size.
    area: np.ndarray
    fit: np.ndarray  # The area over that of the ellipse with the same moments: at most 1.
    sides: np.ndarray
    depth: np.ndarray  # The mean height above the background.
    edge: np.ndarray  # The outline's mean slope, in greys for each of the trial's diameters,
    usual: np.ndarray  # and the window's median slope.
    weight: np.ndarray  # How many times as many objects the image has as the trial's window.
    noise: np.ndarray

    @property
    def size(self) -> np.ndarray:
        return np.log2(self.area * (4 / math.pi)) / 2

    @staticmethod
    def joined(tables: Iterable[np.ndarray]) -> "Found":
        """Join tables that have a row for each object, with the tried diameter for its size."""
        sign, diameter, *rest = np.vstack([np.empty((0, len(Found._fields))), *tables]).T.copy()
        return Found(sign, np.log2(diameter), *rest)

    def updated(self, trials: Collection[Trial], newer: "Found") -> "Found":
        """Return these objects with `newer` ones in the place of what those trials found."""
        apart = abs((self.sign * self.tried)[:, None] - [own.sign * own.size for own in trials])
        return Found(*np.hstack([np.array(self)[:, apart.min(axis=1) > 0.01], newer]))


class Candidate(NamedTuple):
    score: float
    size: float
    sign: int
    depth: float
    faintest: float
    voters: float  # About how many objects have decided it.
    steepness: float = 0.0  # Of their outlines, over the image's usual slope.
    outshines: bool = False


def ladder(side: int, signs: Collection[int], diameter: float = 0.0) -> list[Trial]:
    """Return the trials for an image whose shorter side is given: all, or those near a diameter."""
    rungs = [(0, each) for each in SMALLEST]
    rungs += [(halvings, each) for halvings in range(side.bit_length()) for each in TRIED]
    trials = [Trial(*rung, sign) for rung in rungs for sign in signs if rung[1] < side >> rung[0]]
    return [own for own in trials if not diameter or own.is_near(math.log2(diameter))]


def worth_a_look(ranked: Sequence[Candidate], trials: list[Trial]) -> list[Trial]:
    """Return the trials that could decide between the best candidates."""
    close = [own for own in ranked if own.score >= _CLOSE * ranked[0].score]
    return [
        trial
        for trial in trials
        if any(trial.sign == own.sign and trial.is_near(own.size) for own in close)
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
    rival = round(rivals[0]) if rivals else 0
    return Survey(
        round(2**best.size, 1), best.sign, best.depth, best.faintest, rival, best.outshines
    )


def candidates(found: Found, by_area: bool = False, flattest: float = _FLATTEST) -> list[Candidate]:
    """Count the votes. Return the best size of each polarity and its rival, the likeliest first.

    With `by_area`, the greater area sets how sharp an outline need be, however dim that area is.
    """
    size = np.minimum(found.size, found.tried + 1)
    shape = ((found.fit - _ROUND) / (1 - _ROUND)).clip(0, 1) * (1 - abs(size - found.tried)).clip(0)
    shape = (shape + _ANY_SHAPE) * _CUT**found.sides
    shape *= found.depth * 2**size > _FAINTEST * found.noise
    say = shape * found.area * found.weight * (found.edge > 0)
    if not say.any():
        return []
    sharp = np.minimum(
        found.edge, _SHARPEST * _quantile(found.edge, say if by_area else say * found.edge)
    )
    votes = say * sharp**2 / 2 ** (found.tried / 2)
    ranked = []
    for sign in 1, -1:
        if not len(own := np.flatnonzero((found.sign == sign) & (votes > 0))):
            continue
        steps = np.rint(size[own] * _STEPS).astype(int)
        tally = np.convolve(np.bincount(steps, votes[own], len(_SIZES)), _POOLING, "same")
        is_peak, top = np.zeros(len(tally), bool), tally.argmax()
        is_peak[1:-1] = tally[1:-1] >= np.maximum(tally[:-2], tally[2:])
        for peak in {top, (tally * is_peak * (abs(_SIZES - _SIZES[top]) > _APART)).argmax() or top}:
            shares = np.exp(-0.5 * ((size[own] - _SIZES[peak]) / _POOL) ** 2) * votes[own]
            shares /= shares.sum()
            if (steepness := (shares * found.edge[own] / found.usual[own]).sum()) < flattest:
                continue
            depth = _quantile(found.depth[own], shares / sharp[own])
            faintest = _quantile(found.depth[own], shares / sharp[own] ** 2, _FAINT_SHARE)
            mean, voters = float((shares * size[own]).sum()), 1 / (shares**2).sum()
            ranked.append(
                Candidate(float(tally[peak]), mean, sign, depth, faintest, voters, steepness)
            )
    return sorted(ranked, reverse=True)


def may_be_noise(best: Candidate) -> bool:
    return best.steepness < _STEEP


def is_noise(best: Candidate, found: Found) -> bool:
    """Tell whether there are as many pits as bumps, given trials near `best` of both polarities."""
    scores = [
        max([own.score for own in candidates(found, flattest=0) if own.sign == sign], default=0)
        for sign in (best.sign, -best.sign)
    ]
    return scores[1] > _SYMMETRIC * scores[0]


def with_foci(ranked: list[Candidate]) -> list[Candidate]:
    """Put many small objects first if they are far brighter than the larger ones that have won."""
    for own in ranked[1:]:
        best = ranked[0]
        is_within = (
            own.sign == best.sign and own.size < best.size and own.depth > _OUTSHINE * best.depth
        )
        if is_within and own.voters >= _FOCI and own.score >= _CLOSE / 2 * best.score:
            return [own._replace(outshines=True)]
    return ranked


def for_giants(best: Candidate, trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that could find giants above these grains."""
    least, most = (best.size + octaves for octaves in _GIANTS_ABOVE)
    return [own for own in trials if own.sign == best.sign and least < own.size < most]


def with_giants(ranked: list[Candidate], found: Found) -> list[Candidate]:
    """Put a few large, brilliant objects of any shape in place of the grains that have won.

    Chromosomes in a grainy cytoplasm are such. `found` is from the trials `for_giants`.
    """
    best = ranked[0]
    for tried in np.unique(found.tried)[::-1]:
        if (own := found.tried == tried).sum() < _CROWD:
            continue
        area, depth = found.area[own], found.depth[own]
        giant = (depth > _OUTSHINE * np.median(depth)) & (area > _GIANT_AREA * np.median(area))
        energy = area * depth**2
        if not 2 <= giant.sum() <= 2 * len(area) / _CROWD or 2 * energy[giant].sum() < energy.sum():
            continue
        size, typical = (_quantile(each[giant], energy[giant]) for each in (found.size[own], depth))
        if size - best.size > _GIANTS_ABOVE[0] and abs(size - tried) < 1:
            return [
                Candidate(
                    best.score, size, best.sign, typical, typical, giant.sum(), outshines=True
                )
            ]
    return ranked


def with_parts(ranked: list[Candidate], smaller: Sequence[Candidate]) -> list[Candidate]:
    """Put far smaller objects first if they are many and clear, and stand out further."""
    best = ranked[0]
    for own in smaller[:1]:
        is_clear = own.sign == best.sign and own.steepness > _CLEAR and own.voters >= _FOCI
        if is_clear and own.depth > best.depth:
            return [own._replace(outshines=True)]
    return ranked


def may_be_beads(best: Candidate, pixels: int) -> bool:
    """Tell whether the winners are few, and cover little of so many pixels."""
    covered = best.voters / _VOTES_EACH * math.pi / 4 * 4**best.size
    return best.voters < _BEADS and covered < _OF_IMAGE * pixels and not best.outshines


def without(best: Candidate, ground: float, greys: np.ndarray, halvings: int) -> np.ndarray:
    """Return halved greys with the `ground` in the place of what is about as deep as `best`."""
    is_deep = best.sign * (greys - ground) > _MOST_OF * best.depth
    reach = min(math.ceil(_HALO * 2 ** (best.size - halvings)), _WIDEST_HALO)
    return np.where(widened(is_deep, reach), np.float32(ground), greys)


def with_crowd(ranked: list[Candidate], others: Sequence[Candidate]) -> list[Candidate]:
    """Put clear objects in place of a few brilliant ones, such as beads, that lie apart.

    That is the safer choice: brilliant objects stay in the mask, whatever its size is.
    """
    few = ranked[0]
    for own in others[:1]:
        is_clear = own.sign == few.sign and own.steepness > _CLEAR and own.size > _LEAST_SIZE
        share = own.voters / few.voters * 4 ** (own.size - few.size)
        is_crowd = own.voters > _OF_VOTERS * few.voters and share > _OF_AREA
        if is_clear and is_crowd and own.depth < _OF_DEPTH * few.depth:
            return [own]
    return ranked


def looks_stained(colours: np.ndarray) -> bool:
    """Tell whether these 8-bit pixels have the light pink or purple of haematoxylin and eosin."""
    red, green, blue = colours[..., :3].mean(axis=(0, 1))
    return bool(min(red, blue) > max(80, green + 5))


def may_be_grains(found: Found, best: Candidate) -> bool:
    """Tell whether the round objects that have won may be only the grains of a texture."""
    own = (abs(found.tried - best.size) < 0.5) & (found.sign == best.sign) & (found.sides == 0)
    area, mass = found.area[own], (found.area * found.depth)[own]
    if mass[found.fit[own] > _GRAINS_FIT].sum() >= _GRAINS_SHARE * mass.sum():
        return False
    steepness = np.average((found.edge / found.usual)[own], weights=area)
    return bool(steepness < min(_GRAINS_EDGE, best.steepness / _GRAINS_LEAD))


def _quantile(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    order = values.argsort()
    running = weights[order].cumsum()
    return float(values[order[running.searchsorted(running[-1] * share)]])
