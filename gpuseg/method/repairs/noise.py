"""Tells an empty field from a faint picture, by the means of blocks of several sizes."""

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import constant_cut, edge
from gpuseg.method.repairs.layout import widened
from gpuseg.method.results import Solution
from gpuseg.method.values import Pair

_TILE, _MOST_TILES = 128, 16
_FEWEST_PIXELS, _MOST_LEFT_OUT = 48, 0.9  # A shorter side, or more left out, shows too little.
_BLOCKS = 4, 8, 16, 32
_FAINTEST = 0.25  # Of a pixel's noise. At the usual window, no threshold finds a fainter object.
_SPECK, _SPECK_DEVIATIONS, _MOST_SPECKS = 4, 9, 0.02


def tile_places(shape: tuple[int, ...], pages: int) -> np.ndarray | None:
    """Return the rows and columns of squares that are spread over one of so many pages.

    They have the shape (squares, side, side, 2). A page may be too small to judge.
    """
    if (side := min(*shape[:2], _TILE)) < _FEWEST_PIXELS:
        return None
    most = max(int((_MOST_TILES / pages) ** 0.5), 1)
    counts = (min(-(-length // side), most) for length in shape[:2])
    starts = [
        np.linspace(0, length - side, count) if count > 1 else [(length - side) // 2]
        for length, count in zip(shape, counts, strict=False)
    ]
    corners = np.array(np.meshgrid(*starts, indexing="ij"), np.int32).reshape(2, -1).T
    return corners[:, None, None] + np.indices((side, side), np.int32).transpose(1, 2, 0)


def is_noise(tiles: np.ndarray, window: int) -> bool:
    """Tell whether only specks stand out of the noise, which may lie on a smooth shading."""
    if np.isnan(tiles).mean() > _MOST_LEFT_OUT:
        return False
    tiles = _without_specks(tiles)
    noise, of_pairs = (_peaks(tiles, block) for block in (1, 2))
    if min(noise.size, of_pairs.size) < _FEWEST_PIXELS**2 // 8:
        return False
    allowed = _FAINTEST * min(3 / window, 1) * noise.std() / 1.25**0.5  # A peak's variance is 1.25.
    for block in _BLOCKS:
        if (peaks := _peaks(tiles, block)).size:
            deviation = 2 * of_pairs.std() / block  # That of noise alone.
            if abs(peaks).max() > deviation * np.sqrt(2 * np.log(peaks.size + 1) + 2) + allowed:
                return False
            if peaks.var() > deviation**2 * (1 + 6 / peaks.size**0.5) + (allowed / 2) ** 2:
                return False
    return True


def _without_specks(tiles: np.ndarray) -> np.ndarray:
    """Level what stands so far out that a threshold beyond the noise keeps it, if it is rare."""
    side = tiles.shape[1] // _SPECK * _SPECK
    tiles, means = tiles[:, :side, :side], _means(tiles, _SPECK)
    apart = abs(means - np.nanmedian(means))
    is_speck = apart > _SPECK_DEVIATIONS * 1.48 * np.nanmedian(apart)
    if is_speck.mean() > _MOST_SPECKS:
        return tiles
    is_speck = widened(is_speck, 2)
    return np.where(is_speck.repeat(_SPECK, 1).repeat(_SPECK, 2), np.nanmedian(means), tiles)


def spread(solution: Solution) -> tuple[float, float, float]:
    """Return the mean level, and the deviations of the levels and of the window means."""
    counts, pixels = solution.level_counts, solution.pixels
    variance = counts @ (np.arange(256) - solution.grey / pixels) ** 2 / pixels
    of_means = max(solution.mean_squares / pixels - (solution.mean / pixels) ** 2, 0)
    return solution.grey / pixels, float(variance) ** 0.5, of_means**0.5


def beyond_the_noise(solution: Solution, options: Options) -> Pair:
    """Return a threshold that leaves all of the noise to the background.

    Unless the options say, specks are dark if the darkest pixels stand far out, or on white paper.
    """
    (mean, of_levels, of_means), value_range = spread(solution), (solution.low, solution.high)
    reach = np.sqrt(2 * np.log(solution.pixels)) + 1  # In deviations, which chance seldom passes.
    occupied = np.flatnonzero(solution.level_counts)
    below, above = mean - occupied[0], occupied[-1] - mean
    has_dark_tail = options.object is None and below > max(above, reach * of_levels + 1)
    has_bright_tail = options.object is None and above > reach * of_levels + 1
    if has_dark_tail or (mean > constant_cut(options, value_range) and not has_bright_tail):
        levels = mean, mean - reach * of_means - 1
    else:
        levels = mean + (reach + 1) * of_levels + 1, mean + reach * of_means + 1
    grey, window_mean = edge(value_range, np.floor(levels)).tolist()
    return grey, window_mean


def _means(tiles: np.ndarray, block: int) -> np.ndarray:
    count = tiles.shape[1] // block
    whole = tiles[:, : count * block, : count * block]
    return whole.reshape(len(tiles), count, block, count, block).mean(axis=(2, 4))


def _peaks(tiles: np.ndarray, block: int) -> np.ndarray:
    """Return how far each block's mean lies above that of its four neighbours."""
    means = _means(tiles, block)
    around = means[:, 2:, 1:-1] + means[:, :-2, 1:-1] + means[:, 1:-1, 2:] + means[:, 1:-1, :-2]
    peaks = means[:, 1:-1, 1:-1] - around / 4
    return peaks[np.isfinite(peaks)]
