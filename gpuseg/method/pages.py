"""The page presets' rules beyond `preparation`, for bitonal, negative, faint and blank pages."""

from dataclasses import replace

import numpy as np

from gpuseg.method import preparation
from gpuseg.method.marks import find_ink
from gpuseg.method.options import Options
from gpuseg.method.preparation import (
    EDGE_SHIFT,
    FAINTEST_INK,
    FULL,
    OCTAVES,
    RIDGE_BITS,
    Parameters,
    Statistics,
)
from gpuseg.method.presets import PRESETS

# A negative's valleys have this many times its ridges' energy; a positive's have 0.8 at most.
_NEGATIVE = 1.2
_LIGHTEST_NEGATIVE = 0.65  # Its mean over its brightest pixel; pale fibres in paper are no text.
_MIXED = 0.5  # A negative whose mean lies further up its range may have dark marks too.

# Paper is spotless if its median ridge is under this share of the ink's. That is in blocks of 8,
# where the scanner's noise has averaged out and stains have not.
_MOTTLE, _MOTTLE_OCTAVE = 0.02, 2
_THIN = 2.5  # A page of a smaller size is worth doubling.
_NARROWER = 0.75  # For an enlarged page's radius, since the statistics overrate thin strokes.
_THINNEST = 2  # The least size that the statistics can show.
_FILTERS = "sharpen", "local_contrast", "clip"  # Whoever changes one of these gets all as given.

# The stronger the ink, the darker the paper on which it still beats a black border's noise.
_CONTRASTS, _DARKEST_PAPERS = (0.1, 0.45), (0.55, 0.25)

# A page on which no ink stands out is blank if its typical mark is fainter than the first of these,
# and hardly a cell has a higher edge than the second.
_DEEPEST_STAIN, _STEEPEST_STAIN, _STRAY_CELLS = FULL // 4, FULL * 45 // 100, 8
_FADED_TEXT = 0.42  # Unlike stains, it has edges far steeper than the page's commonest.

_LIFT = 1.2  # A faint mark is stretched as if its edge were this much steeper, so as not to swell.
_MARGIN = 1.15  # The clean-up spares an object with this many times the least edge of ink.


def draft(statistics: Statistics, options: Options, integers: bool) -> Parameters:
    """Draft the parameters as `preparation.draft` does, and adapt them to the kind of page."""
    negative = bool(options.turns_negatives) and _is_negative(statistics)
    if negative:
        statistics = _turned(statistics)
    wider = _NARROWER if options.factor > 1 else 1
    parameters = replace(preparation.draft(statistics, options, integers, wider), negative=negative)
    if options.flatten in ("auto", 0) and _is_bitonal(statistics):
        unfiltered = replace(parameters, blur=0, quarters=0, cell=0, reach=0, speck=0, sure_slope=0)
        return replace(unfiltered, bitonal=True, low=statistics.lowest, high=statistics.highest)
    if negative and parameters.cell and _is_mixed(statistics):
        parameters = replace(parameters, mixed=True, paper=FULL)
    elif _is_as_preset(options, *_FILTERS) and not parameters.blur:
        parameters = _with_fitting_filters(parameters, statistics, options)
    darkest = np.interp(parameters.typical / parameters.paper, _CONTRASTS, _DARKEST_PAPERS)
    return replace(
        parameters,
        darkest_paper=max(int(parameters.paper * darkest), 1),
        thin=parameters.size < _THIN and parameters.typical > 0 and not parameters.blur,
    )


def _black_and_white(statistics: Statistics) -> tuple[int, int]:
    """Return the page's darkest and brightest 8-bit levels."""
    return (FULL - statistics.highest) >> 8, (FULL - statistics.lowest) >> 8


def _is_negative(statistics: Statistics) -> bool:
    """Tell whether the text is light on dark: strokes, being thinner than gaps, stand out more.

    A ridge weighs by its length, or the gap between two pictures would outweigh the text.
    """
    _, white = _black_and_white(statistics)
    if statistics.light >= _LIGHTEST_NEGATIVE * white * statistics.pixels:
        return False
    energies = np.outer(2.0 ** np.arange(OCTAVES), preparation.bin_floors(RIDGE_BITS) ** 2)
    dark, light = (
        (each[:, 0] * energies).sum() for each in (statistics.ridges, statistics.valleys)
    )
    return bool(light > _NEGATIVE * dark)


def _is_mixed(turned: Statistics) -> bool:
    """Tell whether a negative's ground is so light that there is room for dark marks on it."""
    black, white = _black_and_white(turned)
    return white - turned.light / turned.pixels > _MIXED * (white - black)


def _turned(statistics: Statistics) -> Statistics:
    """Return the statistics that the image's negative would have given."""
    pixels, light = statistics.pixels, statistics.light
    return statistics._replace(
        lowest=FULL - statistics.highest,
        highest=FULL - statistics.lowest,
        light=255 * pixels - light,
        light_squares=255 * 255 * pixels - 2 * 255 * light + statistics.light_squares,
        ridges=statistics.valleys,
        valleys=statistics.ridges,
    )


def _is_bitonal(statistics: Statistics) -> bool:
    """Tell whether the page has just two levels, far enough apart to be ink and paper.

    The sum of (level - black) * (white - level) is 0 only if no level lies between the two.
    """
    black, white = _black_and_white(statistics)
    between = (black + white) * statistics.light - black * white * statistics.pixels
    return between == statistics.light_squares and (white - black) * FULL > white * FAINTEST_INK


def _is_as_preset(options: Options, *names: str) -> bool:
    preset = PRESETS[str(options.preset)].options
    return all(getattr(options, name) == preset[name] for name in names)


def _with_fitting_filters(
    parameters: Parameters, statistics: Statistics, options: Options
) -> Parameters:
    """Leave out the preset's filters where they do harm, and draw clean enlarged type boldly.

    Sharpening and local contrast part ink from stains, and keep the thinnest strokes apart.
    On other pages they only fray the outlines, and a full stop is read as a comma.
    """
    mottle = preparation.median_ridges(statistics.ridges)[_MOTTLE_OCTAVE]
    is_spotless = bool(mottle < _MOTTLE * parameters.typical)
    if parameters.scale > 1:
        return replace(parameters, quarters=0, bold=is_spotless and _is_as_preset(options, "gamma"))
    if is_spotless and parameters.size > _THINNEST:
        return replace(parameters, quarters=0, spotless=True)
    return parameters


def with_stretch(parameters: Parameters, statistics: Statistics, options: Options) -> Parameters:
    """Add the usual stretch, and then allow for faint ink and blank pages."""
    if parameters.bitonal:
        return parameters
    parameters = preparation.with_stretch(parameters, statistics, options)
    if parameters.low == parameters.high or not statistics.edges[0].any():
        return parameters
    parameters = replace(parameters, has_solids=options.dark and statistics.dark_cells > 0)
    if options.clip != "auto":
        return parameters
    ink = find_ink(statistics)
    if not ink.stands_out and _is_only_stained(parameters, statistics):
        if ink.usual > _FADED_TEXT:
            return replace(parameters, low=0, high=0, has_solids=False)
        ink = ink._replace(least=ink.usual / 2)
    return replace(
        parameters,
        ink_edge=int(ink.least * ink.typical),
        lift=min(round(256 * _LIFT * (parameters.high - parameters.low) / ink.typical), FULL // 2),
        # The clean-up's slopes span 2 pixels, and an edge a whole cell.
        sure_slope=min(int(_MARGIN * ink.least * ink.typical * 2 / parameters.cell), FULL),
    )


def _is_only_stained(parameters: Parameters, statistics: Statistics) -> bool:
    """Tell whether all marks are stains, but never if noise forced a blur, as it may hide ink."""
    steep = statistics.edges[0, _STEEPEST_STAIN >> EDGE_SHIFT :].sum()
    return not parameters.blur and parameters.high < _DEEPEST_STAIN and steep < _STRAY_CELLS
