"""How an image of cells or particles is prepared, once survey.py has found their diameter."""

import math
from dataclasses import replace

import numpy as np

from gpuseg.method import preparation
from gpuseg.method.options import Options
from gpuseg.method.preparation import CONTRAST_BITS, FULL, Parameters, Statistics
from gpuseg.method.survey import Survey

# The radii of blur, each with the diameter from which an object is blurred so for its texture's
# sake, and the contrast over noise under which any is. Spots are too small for either.
_BLURS = (3, 56, 6), (1, 24, 40)
_LARGEST_SPOT = 6

# An object is stretched to its own peak, but that counts as at least this many times the objects'
# median contrast, unless fainter ones have voted, and this many times the background's.
_USUAL_PEAK, _CLUTTER = 1.2, 25
# The stretch is this many times as long as the noise that the blur leaves, if a typical object is
# so deep, and never shorter than this many, or noise would outvote a few faint objects.
_CLEAR, _SHORTEST = 16, 10
_LOWEST_CELL = 5  # In standard deviations of a cell's mean, under the true background.
_TO_PEAK, _MOST_TO_PEAK = 0.7, 3  # A peak is sought within so many radii, up to so many cells.
_OF_FAINTEST = 0.5  # The objects' median contrast is at least this share of the faintest voters'.


def draft(statistics: Statistics, options: Options, integers: bool, survey: Survey) -> Parameters:
    low, high = statistics.range

    def fine(depth: float) -> int:
        """Return a depth in fine levels: 0 without objects, and FULL if it is not known."""
        if not (survey.diameter and high > low):
            return 0
        return math.ceil(min(depth / (high - low), 1) * FULL) or FULL

    size, typical = max(survey.diameter / 2, 2.0), fine(survey.depth)
    parameters = preparation.draft(statistics, options, integers, objects=(size, typical))
    # Whole numbers hide a noise of up to a third of their step.
    noise = max(preparation.noise_of(statistics), preparation.unit_of(statistics, integers) / 3)
    blurs = [r for r, least, ratio in _BLURS if survey.diameter >= least or typical < ratio * noise]
    blur = max(blurs, default=0) * (options.denoise and survey.diameter > _LARGEST_SPOT)
    return replace(
        parameters,
        blur=blur,
        noise=round(noise),
        negative=(survey.sign < 0) != options.dark,
        faintest=fine(survey.faintest),
        least=fine(survey.depth) // 2 * survey.outshines,
        rival=survey.rival,
        peak_reach=min(max(round(_TO_PEAK * size / (parameters.cell or 1)), 1), _MOST_TO_PEAK),
    )


def with_stretch(parameters: Parameters, statistics: Statistics, options: Options) -> Parameters:
    if options.clip != "auto":
        return preparation.with_stretch(parameters, statistics, options)
    # Roots, and a cap, keep a few brilliant objects from leaving the others in the background.
    roots = np.sqrt(np.minimum(preparation.bin_floors(CONTRAST_BITS), 2 * parameters.typical))
    clutter, contrast = preparation.class_medians(statistics.contrasts, roots, parameters.least)
    if not (parameters.typical and contrast):
        return replace(parameters, low=0, high=0)
    # Where objects are very few, the split may fall within the noise.
    contrast = max(contrast, int(_OF_FAINTEST * (parameters.faintest % FULL)))
    if not options.local_contrast:
        return replace(parameters, low=0 if parameters.cell else clutter, high=contrast)
    typical = parameters.typical if parameters.typical < FULL else contrast
    cluttered = min(_CLUTTER * clutter, options.rules.in_clutter * typical)
    # The background lies under the true one by the noise of the cells' means, but by no more.
    low = min(clutter, _LOWEST_CELL * parameters.noise // parameters.cell)
    if options.rules.seeks_particles:  # A micrograph's support has a texture that adds to that.
        low = clutter
    left = parameters.noise / (2 * parameters.blur + 1)
    clear = max(min(_CLEAR * left, typical), _SHORTEST * left)
    floor = max(min(_USUAL_PEAK * contrast, parameters.faintest), cluttered, low + clear)
    return replace(parameters, low=low, high=min(math.ceil(floor), FULL))
