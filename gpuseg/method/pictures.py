"""Tells a plate or a photograph, which black and white would ruin, from a page of text."""

import numpy as np

SIDE = 512  # A page is judged at about this size.
_BLOCKS, _WINDOW = 32, 11  # Along a side.
_LEAST_SIDE = 4 * _BLOCKS
_ROUGH, _ROUGH_SHARE = 0.08, 0.25
_OFF_COLOUR, _OFF_COLOUR_SHARE = 0.2, 0.1


def is_picture(small: np.ndarray) -> bool:
    """Judge a reduced grey or RGB page by the brightest value in each of its blocks.

    On a page of text that is the paper, which changes slowly and has one colour.
    """
    if min(small.shape[:2]) < _LEAST_SIDE:
        return False
    blocks = np.atleast_3d(small)
    for _ in "yx":
        ends = np.arange(_BLOCKS + 1) * len(blocks) // _BLOCKS
        rows = np.linspace(ends[:-1], ends[1:] - 1, -(-len(blocks) // _BLOCKS)).round().astype(int)
        blocks = blocks[rows].max(axis=0).swapaxes(0, 1)
    colours = blocks.astype(np.float32)
    grey = colours.mean(axis=2)
    limit = _ROUGH * np.percentile(grey, 90)
    down, across = (np.abs(np.diff(grey, 2, axis)) > limit for axis in (0, 1))
    rough = down[:, 1:-1] & across[1:-1]
    windows = np.lib.stride_tricks.sliding_window_view(rough, (_WINDOW, _WINDOW))
    if windows.sum(axis=(2, 3)).max() >= _ROUGH_SHARE * _WINDOW**2:
        return True
    if colours.shape[2] == 1:
        return False
    hues = np.diff(np.log(colours + 16)).reshape(-1, 2)
    is_off = np.abs(hues - np.median(hues, axis=0)).max(axis=1) > _OFF_COLOUR
    return bool(is_off.mean() >= _OFF_COLOUR_SHARE)
