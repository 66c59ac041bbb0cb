"""Tells a fill from black type, and from the ground of cut-out objects, by how it lies."""

from collections.abc import Callable

import numpy as np

_GRID = 384  # It is judged on no more places to a side.
_FRAYED = 4  # In such places: JPEG scatters a fill's value this far from its edge.
# A fill lies mostly in a few pieces, such as four corners, and leaves the picture nearly whole.
_MOST_PIECES, _MOST_PICTURES, _MOSTLY = 4, 2, 0.95
_MOST_STRETCHES = 2.5  # In a row or a column, on average. Writing has far more.
_SMALLEST_PICTURE = 0.1  # Of the image. A smaller one must be a rectangle, or it is an object.


def grid_places(shape: tuple[int, ...]) -> np.ndarray:
    """Return the places of an even grid over a page, of shape (rows, columns, 2)."""
    step = -(-max(shape[:2]) // _GRID)
    rows, columns = (
        np.arange(min(step, length) // 2, length, step, dtype=np.int32) for length in shape[:2]
    )
    return np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1)


def lies_as_a_fill(
    is_fill: np.ndarray,
    labels_of: Callable[[np.ndarray], np.ndarray],
    is_clear: bool,
    may_be_ink: bool,
) -> bool:
    """Judge a grid's flags. With `is_clear`, the other pixels fall into two classes."""
    if not is_fill.any() or is_fill.all():  # One or the other is a line between the grid's own.
        return is_clear and not may_be_ink
    labels, filled = labels_of(is_fill), is_fill.sum()
    if is_clear and not may_be_ink and _is_scale_bar(labels):
        return True
    pieces = _largest(labels, _MOST_PIECES)
    near = widened(pieces, _FRAYED)
    has_letters = may_be_ink and (is_fill & ~near).sum() > 0.002 * filled
    if has_letters or pieces.sum() < _MOSTLY * filled:
        return False
    for lines in (near, near.T):
        if np.diff(lines, prepend=0).clip(0).sum() > _MOST_STRETCHES * lines.any(axis=1).sum():
            return False
    picture = is_fill.size - filled
    if _largest(labels_of(~is_fill), _MOST_PICTURES).sum() < _MOSTLY * picture:
        return False
    rim = np.concatenate([is_fill[0], is_fill[-1], is_fill[:, 0], is_fill[:, -1]])
    if filled > picture:
        is_framed = picture > _MOSTLY * (np.ptp(np.nonzero(~is_fill), axis=1) + 1).prod()
        is_large = not rim.all() and picture > _SMALLEST_PICTURE * is_fill.size
        return bool(is_clear and (is_framed or is_large))
    is_thick = 2 * pieces.sum() > near.sum()  # Unlike a stroke of a pen.
    return bool((rim.any() and is_thick) or (is_clear and not may_be_ink))


def widened(flags: np.ndarray, reach: int) -> np.ndarray:
    """Flag all that lies within `reach` places of a flag, along the last two axes."""
    for _ in range(2 * reach):
        padded = np.pad(flags.swapaxes(-2, -1), [*[(0, 0)] * (flags.ndim - 1), (1, 1)])
        flags = padded[..., :-2] | padded[..., 1:-1] | padded[..., 2:]
    return flags


def _is_scale_bar(labels: np.ndarray) -> bool:
    """Tell whether the largest piece is a level bar, and the others lie by it as a caption does."""
    bar, whole = (np.ptp(np.nonzero(own), axis=1) + 1 for own in (_largest(labels, 1), labels))
    is_bar = bar[1] >= 5 * bar[0] and _largest(labels, 1).sum() > _MOSTLY * bar.prod()
    return bool(is_bar and (whole <= bar[1] * np.array([1.5, 3])).all())


def _largest(labels: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(labels.ravel())[1:]
    return np.isin(labels, 1 + np.argsort(-sizes, kind="stable")[:count])
