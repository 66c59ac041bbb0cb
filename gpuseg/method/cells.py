"""How an image of cells or particles is prepared, once survey.py has found their diameter."""

import math
from dataclasses import replace

from gpuseg.method import preparation
from gpuseg.method.options import Options
from gpuseg.method.preparation import FULL, Parameters, Statistics
from gpuseg.method.survey import Survey

# The radii of blur, each with the diameter from which an object is blurred so for its texture's
# sake, and the contrast over noise under which any is. Spots are too small for either.
_BLURS = (3, 56, 4), (1, 24, 40)
_LARGEST_SPOT = 6

# A dim object is stretched to its own peak as far down as this share of the objects' contrast,
_DIMMEST = 0.5
_CLUTTER = 25  # or this many times the background's own contrast,
_MOST = 1.5  # up to this many times the contrast of the objects that voted.
_WIDER = 0.67


def draft(statistics: Statistics, options: Options, integers: bool, survey: Survey) -> Parameters:
    low, high = statistics.range
    typical = 0
    if survey.diameter and high > low:
        typical = math.ceil(min(survey.depth / (high - low), 1) * FULL) or FULL
    objects = max(survey.diameter / 2, 2.0), typical
    parameters = preparation.draft(statistics, options, integers, options.rules.widest / 3, objects)
    # Whole numbers hide a noise of up to a third of their step.
    noise = max(preparation.noise_of(statistics), preparation.unit_of(statistics, integers) / 3)
    blurs = [r for r, least, ratio in _BLURS if survey.diameter >= least or typical < ratio * noise]
    return replace(
        parameters,
        blur=max(blurs, default=0) * (options.denoise and survey.diameter > _LARGEST_SPOT),
        negative=(survey.sign < 0) != options.dark,
        rival=survey.rival,
    )


def with_stretch(parameters: Parameters, statistics: Statistics, options: Options) -> Parameters:
    if options.clip != "auto":
        return preparation.with_stretch(parameters, statistics, options)
    typical = parameters.typical
    clutter, contrast = preparation.background_and_objects(statistics.contrasts, typical, False)
    if not (contrast and options.local_contrast):
        return replace(parameters, low=0 if parameters.cell else clutter, high=contrast)
    floor = max(_DIMMEST * contrast, min(_CLUTTER * clutter, _MOST * min(typical, contrast)))
    return replace(parameters, low=0, high=min(math.ceil(floor), FULL))
