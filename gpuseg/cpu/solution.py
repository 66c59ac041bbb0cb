"""Settles a slot's threshold: the user's, a special case, or the result of the search."""

import numpy as np

from gpuseg.cpu.levels import Quantiser
from gpuseg.cpu.objective import ThresholdObjective
from gpuseg.cpu.search import search
from gpuseg.cpu.tables import Tables
from gpuseg.options import Options, Pair
from gpuseg.planes import constant_cut, given_threshold
from gpuseg.results import Solution


def conclude(histogram: np.ndarray, value_range: Pair, options: Options) -> Solution:
    tables = Tables(histogram)
    levels = len(tables.occupied_greys)
    lowest = int(tables.occupied_greys[0]) if levels else 0
    given = given_threshold(options, value_range)
    evaluations = 0
    if given is not None:
        below_all = min(given) < value_range[0]
        s, t = (-1, -1) if below_all else Quantiser(value_range)(np.array(given, float)).tolist()
    elif levels < 2:
        s = t = -1 if lowest > constant_cut(options, value_range) else 255
    elif levels == 2:
        # The smallest t that keeps every pixel of the lower level in the low class.
        s, t = lowest, int(np.flatnonzero(histogram[lowest])[-1])
    else:
        objective = ThresholdObjective(tables, options.criterion)
        s, t = divmod(search(objective, options).pair, 256)
        evaluations = objective.evaluations
    low = (0, 0, 0) if s < 0 else tables.sums[:, s, t].tolist()
    whole = tables.sums[:, -1, -1].tolist()
    return Solution._make(
        (*value_range, *low, *whole, tables.mean_squares, s, t, levels, lowest, evaluations)
    )
