"""Tells an empty field from a faint picture, by the means of blocks of several sizes."""

import numpy as np

_TILE, _MOST_TILES = 128, 16
_FEWEST_PIXELS = 48
_BLOCKS = 4, 8, 16, 32
_FAINTEST = 0.25  # Of a pixel's noise. At the usual window, no threshold finds a fainter object.
_TAIL = 3.0  # Noise reaches so many deviations further than normal noise would.


def tile_places(shape: tuple[int, ...], pages: int) -> np.ndarray | None:
    """Return the rows and columns of squares that are spread over one of so many pages.

    They have the shape (squares, side, side, 2). A page may be too small to judge.
    """
    if (side := min(*shape[:2], _TILE)) < _FEWEST_PIXELS:
        return None
    most = max(int((_MOST_TILES / pages) ** 0.5), 1)
    counts = (min(-(-length // side), most) for length in shape[:2])
    starts = [
        np.linspace(0, length - side, count, dtype=np.int32)
        if count > 1
        else [(length - side) // 2]
        for length, count in zip(shape, counts, strict=False)
    ]
    corners = np.array(np.meshgrid(*starts, indexing="ij"), np.int32).reshape(2, -1).T
    return corners[:, None, None] + np.indices((side, side), np.int32).transpose(1, 2, 0)


def is_noise(tiles: np.ndarray, highest: float, lowest: float, pixels: int, window: int) -> bool:
    """Tell whether nothing stands out of the noise, which may lie on a smooth shading.

    The tiles may miss a small object, but the extremes of all the image's `pixels` would show it.
    """
    noise, of_pairs = (_peaks(tiles, block) for block in (1, 2))
    if min(noise.size, of_pairs.size) < _FEWEST_PIXELS**2 // 8:
        return False
    deviation, reach = np.nanstd(tiles), np.sqrt(2 * np.log(pixels)) + _TAIL
    if max(highest - np.nanmean(tiles), np.nanmean(tiles) - lowest) > reach * deviation:
        return False
    allowed = _FAINTEST * min(3 / window, 1) * noise.std() / 1.25**0.5
    for block in _BLOCKS:
        if (peaks := _peaks(tiles, block)).size:
            by_chance = 2 * of_pairs.std() / block * np.sqrt(2 * np.log(peaks.size + 1) + 2)
            if abs(peaks).max() > by_chance + allowed:
                return False
    return True


def _peaks(tiles: np.ndarray, block: int) -> np.ndarray:
    """Return how far each block's mean lies above that of its four neighbours."""
    count = tiles.shape[1] // block
    whole = tiles[:, : count * block, : count * block]
    means = whole.reshape(len(tiles), count, block, count, block).mean(axis=(2, 4))
    around = means[:, 2:, 1:-1] + means[:, :-2, 1:-1] + means[:, 1:-1, 2:] + means[:, 1:-1, :-2]
    peaks = means[:, 1:-1, 1:-1] - around / 4
    return peaks[np.isfinite(peaks)]
