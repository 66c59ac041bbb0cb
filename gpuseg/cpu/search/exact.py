"""The exact search: a scan for two classes, and a dynamic programme for more.

The score adds along the chain of pairs. So the best that `c` classes above a pair can add is the
best, over the pairs beyond it, of the band between the two and the best `c - 1` classes above that.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gpuseg.cpu.search.chain import trace_chain
from gpuseg.cpu.search.score import Found, Scorer
from gpuseg.cpu.search.tables import Tables
from gpuseg.method.criteria import spread
from gpuseg.method.options import CRITERIA
from gpuseg.system.compiled import compiled

_TERMS_AT_ONCE = 1 << 15  # Keeps NumPy's temporaries in the processor's cache.
_STATES_AT_ONCE = 512  # Between these, progress shows and Ctrl-C is noticed.
_SLOW_TERMS = 20_000_000


def exact(scorer: Scorer, classes: int) -> Found:
    if classes == 2:
        return scorer.best_pair(np.arange(256 * 256))
    states = distinct_quadrants(scorer.tables)
    moments = scorer.moments(states)
    above = _best_above(scorer, states, moments, classes - 1)
    score, pairs = trace_chain(scorer, [(states, moments, layer) for layer in above[::-1]])
    count = len(states)
    return Found(score, pairs, (2 * count + (classes - 2) * count * (count - 1) // 2) // classes)


def distinct_quadrants(tables: Tables) -> np.ndarray:
    """In order, each pair that is the smallest to enclose its pixels. No other can win a tie."""
    pixels = tables.sums[0]
    gains_by_s = np.diff(pixels, axis=0, prepend=0) > 0
    return np.flatnonzero(gains_by_s & (np.diff(pixels, axis=1, prepend=0) > 0))


def _best_above(scorer: Scorer, states: np.ndarray, moments: np.ndarray, layers: int) -> np.ndarray:
    """`[c, i]`: the most that `c + 1` classes above state `i` can add, or -inf if none fit."""
    count, criterion = len(states), CRITERIA.index(scorer.criterion)
    above = np.full((layers, count), -np.inf)
    above[0] = np.fmax(scorer.top_terms(moments), -np.inf)
    # From the last state back, so that a band's term is computed once for all the layers.
    with _progress(count * (count + 1) // 2) as advance:
        for stop in range(count, 0, -_STATES_AT_ONCE):
            start = max(0, stop - _STATES_AT_ONCE)
            fill_layers(criterion, states, moments, start, stop, above)
            advance((stop - start) * (2 * count - start - stop + 1) // 2)
    return above


@compiled
def fill_layers(
    criterion: int,
    states: np.ndarray,
    moments: np.ndarray,
    first: int,
    stop: int,
    above: np.ndarray,
) -> None:
    """Settle `above[1:, first:stop]`, when all that lies beyond `stop` is settled."""
    t = states % 256
    while stop > first:
        start = max(first, stop - max(1, min(64, _TERMS_AT_ONCE // (len(t) - stop + 1))))
        pixels, a, b = (row[start:] - row[start:stop, None] for row in moments)
        with np.errstate(invalid="ignore", divide="ignore"):
            terms = spread(CRITERIA[criterion], a, b) / pixels
        # A later state has no smaller s, so it encloses an earlier one unless its t is smaller.
        np.putmask(terms, t[start:] < t[start:stop, None], np.nan)
        terms[:, : stop - start][np.tri(stop - start, dtype=bool)] = np.nan
        for layer in range(1, len(above)):
            sums = terms + above[layer - 1, start:]
            above[layer, start:stop] = np.fmax.reduce(sums, axis=1, initial=-np.inf)
        stop = start


@contextmanager
def _progress(terms: int) -> Iterator[Callable[[int], object]]:
    wanted = logging.getLogger("gpuseg").isEnabledFor(logging.WARNING)
    if terms < _SLOW_TERMS or not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=terms, desc="exact search", unit="band", unit_scale=True, leave=False) as bar:
        yield bar.update
