"""Reads an image's statistics and decides how to prepare it. Both back ends share this.

Preparation works on *fine levels*, 0..65535, turned so that objects are high. A pixel's *contrast*
is how far it stands out from its background.
"""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.values import Pair
from gpuseg.system.structs import frozen

# As in kernels/prepare/formulas.cuh.
FULL = 65535
OCTAVES = 7  # Ridges are measured in blocks of 2, 4, ... 128 pixels.
RIDGE_BITS, CONTRAST_BITS = 3, 8  # Histograms have 2 ** bits bins to an octave.
WIDE = 6  # A second background has this many times the radius.
GAMMA_STEPS = 4096
EDGE_SHIFT, EDGE_BINS = 7, 512
FAINTEST_EDGE = 20 << EDGE_SHIFT  # 4% of the paper's brightness; what is fainter is never lifted.

GATHERED_ROWS = 2**OCTAVES  # Strips start on a block, and a ridge looks two blocks away.

# A ridge counts from SURE times the median ridge of the quietest scale so far, or from LIKELY
# times if more blocks get there than CHANCE allows,
_SURE, _LIKELY, _CHANCE = 10, 6, 0.003
_ABOVE_SHADING = 4  # and from this many times that of its own scale, which uneven light raises.
_FEWEST_BLOCKS = 16  # A scale with fewer has no say.
_DEBRIS_CAP = 0.8  # Ridges are capped at this quantile, so that debris weighs by its area only.
_CELL_PER_SIZE, _FINE_CELL_PER_SIZE = 0.6, 0.25
MOST_REACH, MOST_FINE_REACH = 8, 16  # Cells grow so that the radius is never more cells than this.
# In radii: a mixed page's ground is the median within the first, and counts within the second.
GROUND_REACH, GROUND_SLACK = 3, 2
_CLEAN_SNR, _NOISY_SNR = 10, 2.5  # Contrast over noise under which denoise blurs 3 x 3, then 7 x 7.
_DARKEST_PAPER = 45  # Per cent of the typical paper; what is darker is more border than shade.
FAINTEST_INK = FULL * 8 // 100  # A page whose marks are fainter is blank.
_BRIGHTEST_OBJECT = 2  # In typical contrasts; brighter debris counts as no brighter.
_SPECK = 0.25  # The automatic minimum size, in squared object sizes.
# Between these shares of its peak, a cell goes from black to white. So neither the noise below nor
# the texture above has a say in the threshold, and the outline lies at about a third of the peak.
_FOOT, _SHOULDER = 0.125, 0.7
_BOLD_GAMMA = 2.1  # It keeps the pale parts of thin strokes, which enlarging makes paler.


class _Side(NamedTuple):
    # A scale's energy is divided by its size to this power. Ink must win over stains and lines of
    # text, which are coarser; nuclei over their own texture, which is finer.
    size_bias: float
    radius_per_size: float
    least_object: float  # In typical contrasts: a fainter pixel is no typical object.


_SIDES = _Side(0.5, 3.0, 0.7), _Side(1.25, 2.0, 0.85)  # For bright objects, and for ink.


class Statistics(NamedTuple):
    """The sums and histograms that preparation gathers over a slot's strips."""

    range: Pair  # The input values of fine levels 0 and FULL.
    lowest: int  # Of the turned fine levels.
    highest: int
    light: int  # Sums of the 8-bit level before turning, and of its square; for dark objects.
    light_squares: int
    noise: np.ndarray  # Histogram of the chequer pattern in 2 x 2 blocks.
    ridges: np.ndarray  # Histograms [octave, positive or not].
    contrasts: np.ndarray
    # The rest are for pages only.
    pixels: int
    valleys: np.ndarray  # The ridges of the negative.
    dark_cells: int  # Those whose background could be a solid.
    # For the cells on an edge, by its height: how many there are, and the sums of the 8-bit range
    # in each cell and in the 3 x 3 around it. Under `FAINTEST_EDGE` the sums stay 0.
    edges: np.ndarray
    grain: np.ndarray  # Likewise counted: the edges of the paper just beside strong ink.


@frozen(slots=True)
class Parameters:
    """The numbers that the options come to for one image."""

    range: Pair
    flat_value: float | None  # The value of all pixels, if they have only one.
    size: float  # In pixels: about half a stroke's width, or a nucleus's radius.
    typical: int  # The contrast of a typical object; 0 if nothing stands out.
    paper: int  # The mean brightness weighted by itself, so that ink and borders barely count.
    blur: int  # The radius of the mean that replaces sharpening: 0, 1 or 3.
    cell: int  # The background grid's step in pixels, and the radius in cells; 0 without flatten.
    reach: int
    quarters: int  # Of sharpening.
    darkest_paper: int
    speck: int  # The automatic minimum size.
    scale: int = 1  # The mask has this many pixels along each of the input's.
    low: int = 0  # The contrasts that are stretched over all levels; equal for a blank image.
    high: int = FULL
    faintest: int = 0  # For cells: the contrast of the faintest objects that a survey has found,
    noise: int = 0  # the noise's standard deviation,
    least: int = 0  # that up to which all is clutter,
    rival: float = 0.0  # and any other diameter that is nearly as likely.
    peak_reach: int = 1  # On a fine grid, a local peak is sought within so many cells.
    negative: bool = False  # Its fine levels are turned once more.
    # The rest are for pages only.
    mixed: bool = False  # It has light and dark marks, and is folded so that all are dark.
    spotless: bool = False  # It gets no sharpening and no local contrast.
    bold: bool = False  # It gets the second of `gamma_tables`.
    thin: bool = False  # `--scale auto` is to double it.
    bitonal: bool = False
    has_solids: bool = False
    ink_edge: int = FULL  # Near a higher edge the stretch is no longer than that edge,
    lift: int = 0  # times this many 256ths.
    sure_slope: int = FULL  # An object with so steep an outline stays, whatever `min_edge` is.

    @property
    def strong_edge(self) -> int:
        """Estimate, before any edge is measured, the height of an edge that only ink has."""
        return min(self.typical * FULL // self.paper, FULL // 2)

    @property
    def rim(self) -> int:
        """Return within how many cells a solid gives way to paper. Enlarging softens that step."""
        return max(2, -(-4 * self.scale // max(self.cell, 2)))

    @property
    def halo(self) -> int:
        """Return how many rows away a pixel can still affect a prepared pixel."""
        radii = 2 * WIDE + 3 + (2 * GROUND_REACH + GROUND_SLACK) * self.mixed
        return (radii * self.reach + 3 + self.rim) * self.cell + 4


def least_size(parameters: Parameters | None, options: Options, area: int) -> int:
    """Return the fewest pixels that an object needs to be kept, on a page of this `area`."""
    if options.min_size != "auto":
        return min(options.min_size * options.factor**2, 2**31 - 1)
    share = options.rules.speck_share
    return parameters.speck if parameters and not share else round(share * area)


def sure_slope(parameters: Parameters | None) -> int:
    return parameters.sure_slope if parameters else FULL


def describe(parameters: Parameters | None, options: Options, area: int) -> dict[str, Any]:
    """Return the preparation options for a report, with the values chosen for automatic ones."""
    described = options.preparation
    if parameters:
        described.update(
            scale=parameters.scale,
            object_size=round(parameters.size, 2),
            flatten_radius=parameters.cell * parameters.reach,
            blur_radius=parameters.blur,
        )
        if parameters.spotless:
            described.update(local_contrast=False)
        if not (parameters.quarters or parameters.blur or parameters.bitonal):
            described.update(sharpen=0.0)
        if parameters.bold:
            described.update(gamma=_BOLD_GAMMA)
    described["min_size_pixels"] = least_size(parameters, options, area)
    return described


@functools.cache
def bin_floors(bits: int) -> np.ndarray:
    """Return each bin's least value: exact below 2 ** (bits + 1), then spaced like small floats."""
    index = np.arange((17 - bits) << bits)
    shift = np.maximum((index >> bits) - 1, 0)
    return (index - (shift << bits)) << shift


def _quantile(weights: np.ndarray, share: float, bits: int) -> int:
    """Return the floor of the first occupied bin where the running sum reaches `share` of all."""
    running = weights.cumsum()
    if not running[-1]:
        return 0
    return int(bin_floors(bits)[running.searchsorted(max(share * running[-1], 1e-300))])


def highest_ground(options: Options) -> int:
    """Return the highest fine level that the statistics take for background.

    That leaves out a black border, which is so calm that paper grain would look like ink beside it.
    """
    return FULL * 7 // 8 if options.dark else FULL


def has_fine_grid(options: Options) -> bool:
    """Tell whether the grid's cells are small, and averaged. Only local peaks gain from that."""
    return options.rules.fine_grid and bool(options.local_contrast)


def unit_of(statistics: Statistics, integers: bool) -> int:
    """Return how many fine levels lie from one input value to the next, or 1 for floats."""
    low, high = statistics.range
    return max(int(FULL // (high - low)), 1) if integers and high > low else 1


def noise_of(statistics: Statistics, share: float = 0.5, deviations: float = 0.6745) -> float:
    """Estimate the noise's standard deviation, given that `share` of it is within `deviations`."""
    return _quantile(statistics.noise, share, RIDGE_BITS) / deviations


def draft(
    statistics: Statistics,
    options: Options,
    integers: bool,
    wider: float = 1,
    objects: tuple[float, int] | None = None,
) -> Parameters:
    """Work out all parameters but the stretch, for an image of `integers` or of floats.

    An automatic radius is `wider` times the usual one. `objects` may give the size and contrast.
    The statistics are the input's, but lengths come out in the mask's pixels.
    """
    low, high = statistics.range
    unit = unit_of(statistics, integers)
    size, contrast = objects or _objects(statistics.ridges, unit, options.dark)
    size *= options.factor

    noise = noise_of(statistics)
    blur = 0
    if options.denoise and contrast < _CLEAN_SNR * noise:
        blur = 1 if contrast >= _NOISY_SNR * noise and options.factor == 1 else 3

    cell = reach = 0
    if options.flatten:
        automatic = (options.rules.widest or _SIDES[options.divides].radius_per_size) * size * wider
        radius = automatic if isinstance(options.flatten, str) else options.flatten * options.factor
        is_fine = has_fine_grid(options)
        wanted = min((_FINE_CELL_PER_SIZE if is_fine else _CELL_PER_SIZE) * size, radius / 3)
        cell = max(
            2, round(wanted), math.ceil(radius / (MOST_FINE_REACH if is_fine else MOST_REACH))
        )
        reach = max(1, round(radius / cell))

    flat_value = None
    if statistics.lowest == statistics.highest:
        level = FULL - statistics.lowest if options.dark else statistics.lowest
        flat_value = low + (high - low) * level / FULL
    paper = max(257 * statistics.light_squares // max(statistics.light, 1), 1)
    return Parameters(
        range=statistics.range,
        flat_value=flat_value,
        size=size,
        typical=contrast,
        paper=paper,
        blur=blur,
        cell=cell,
        reach=reach,
        quarters=options.sharpen_quarters,
        darkest_paper=max(paper * _DARKEST_PAPER // 100, 1),
        speck=round(_SPECK * size**2),
        scale=options.factor,
    )


def median_ridges(ridges: np.ndarray) -> np.ndarray:
    """Return the median height of each octave's ridges, whatever their sign."""
    running = ridges.sum(axis=1).cumsum(axis=1)
    return bin_floors(RIDGE_BITS)[(2 * running >= running[:, -1:]).argmax(axis=1)]


def _objects(ridges: np.ndarray, unit: int, dark: bool) -> tuple[float, int]:
    """Estimate the objects' size and contrast from the scale with the most ridge energy."""
    floors = bin_floors(RIDGE_BITS)
    blocks, typical = ridges.sum(axis=(1, 2))[:, None], median_ridges(ridges)[:, None]
    quietest = np.minimum.accumulate(typical)
    stands_out = floors > np.maximum(_ABOVE_SHADING * typical, 2 * unit)
    standing = ridges[:, 0] * (stands_out & (blocks >= _FEWEST_BLOCKS))
    if not dark:
        standing[0] = 0  # At this scale there are hot pixels and texture, but never a nucleus.
    likely, sure = standing * (floors > _LIKELY * quietest), standing * (floors > _SURE * quietest)
    many = likely.sum(axis=1, keepdims=True) > 8 + blocks * _CHANCE
    shares = np.where(many, likely, sure) / np.maximum(blocks, 1)
    if not shares.any():
        return 2.0, 0
    cap = _quantile(shares.sum(axis=0), _DEBRIS_CAP, RIDGE_BITS)
    energies = shares * np.minimum(floors, cap) ** 2
    octaves = np.arange(OCTAVES)
    energy = energies.sum(axis=1) / 2.0 ** (_SIDES[dark].size_bias * octaves)
    peak = np.maximum(energy - energy.max() / 2, 0)
    size = 2.0 ** (1 + (peak * octaves).sum() / peak.sum())
    return float(size), _quantile(energies[energy.argmax()], 0.5, RIDGE_BITS)


def with_stretch(parameters: Parameters, statistics: Statistics, options: Options) -> Parameters:
    contrasts = statistics.contrasts
    if options.clip == "auto":
        typical = parameters.typical
        if options.dark and options.flatten:
            typical = min(typical * FULL // parameters.paper, FULL)
        low, high = _background_and_objects(contrasts, typical, options.dark)
    elif isinstance(options.clip, tuple):
        shares = sorted(1 - part / 100 if options.dark else part / 100 for part in options.clip)
        low, high = (_quantile(contrasts, share, CONTRAST_BITS) for share in shares)
        high = max(high, low + 1)
    else:
        return parameters
    return replace(parameters, low=low, high=high)


def _background_and_objects(counts: np.ndarray, typical: int, dark: bool) -> tuple[int, int]:
    """Return the median contrasts of background and objects, or (0, 0) if there are no objects.

    A 1D Otsu split tells them apart, whatever share of the image each covers. The typical
    contrast keeps it off noise and debris.
    """
    floors = bin_floors(CONTRAST_BITS)
    capped = floors if dark else np.minimum(floors, _BRIGHTEST_OBJECT * typical)
    deepest = _quantile(counts, 1, CONTRAST_BITS)
    least = _SIDES[dark].least_object * min(typical, deepest)
    low, high = class_medians(counts, capped, least)
    return (low, high) if typical and high > (FAINTEST_INK if dark else 0) else (0, 0)


def class_medians(counts: np.ndarray, values: np.ndarray, least: float = 0) -> tuple[int, int]:
    """Split contrasts by Otsu on their bins' `values`, not under `least`, and return medians."""
    floors, total = bin_floors(CONTRAST_BITS), max(counts.sum(), 1)
    share, moment = counts.cumsum() / total, (counts * values).cumsum() / total
    between = (moment - share * moment[-1]) ** 2 / np.maximum(share * (1 - share), 1e-15)
    is_object = floors > max(floors[between.argmax()], least)
    low, high = (_quantile(counts * own, 0.5, CONTRAST_BITS) for own in (~is_object, is_object))
    return low, high


def quiet_percent(options: Options) -> int:
    """Return the percentage of the stretch that a local peak must reach not to be background.

    Without this, Otsu would split the noise of a nearly empty image. It is 0 unless the stretch
    ends at a typical object.
    """
    return 40 if options.clip == "auto" else 0


def gamma_tables(options: Options) -> np.ndarray:
    """Return the tables that give a level for each stretched contrast: the usual, and the bold."""
    steep = options.rules.surveys and options.clip == "auto"
    return _gamma_tables((options.gamma, _BOLD_GAMMA), options.dark, steep)


@functools.cache
def _gamma_tables(gammas: Pair, dark: bool, steep: bool) -> np.ndarray:
    ramp = np.linspace(0, 1, GAMMA_STEPS)
    if steep:
        ramp = ((ramp - _FOOT) / (_SHOULDER - _FOOT)).clip(0, 1)
    return np.rint([255 * (1 - ramp if dark else ramp) ** g for g in gammas]).astype(np.uint8)
