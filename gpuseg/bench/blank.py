"""How often real paper without ink stays white, stains and bleed-through and all."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gpuseg.bench.harness import Table
from gpuseg.bench.samples import Method

_SIDE, _STEP, _MARGIN = 192, 32, 6
_MOST_FROM_A_PAGE = 6  # So that one page with wide margins does not decide the figure.


def _squares(image: np.ndarray, ink: np.ndarray) -> Iterator[np.ndarray]:
    """Yield squares of the page that do not overlap, and have no ink in or just around them."""
    taken = np.zeros_like(ink)
    for y, x in itertools.product(*(range(0, side - _SIDE + 1, _STEP) for side in image.shape)):
        square = np.s_[y : y + _SIDE, x : x + _SIDE]
        around = tuple(slice(max(s.start - _MARGIN, 0), s.stop + _MARGIN) for s in square)
        if not (ink[around].any() or taken[square].any()):
            taken[square] = True
            yield np.ascontiguousarray(image[square])


def tables(
    methods: Mapping[str, Method], pages: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Iterator[Table]:
    """Yield a table of the blank squares of these (image, true ink) pages, if they have any."""
    squares = []
    for image, ink in pages:
        own = list(_squares(image, ink))
        squares += own[:: max(len(own) // _MOST_FROM_A_PAGE, 1)][:_MOST_FROM_A_PAGE]
    if not squares:
        return
    table = Table(
        f"{len(squares)} squares of paper without ink, each segmented alone",
        ["method", "stay white, %", "mean share of black, %"],
    )
    for name, find in methods.items():
        black = np.array([find(square).mean() for square in squares])
        table.rows.append([name, f"{100 * np.mean(black == 0):.0f}", f"{100 * black.mean():.1f}"])
    yield table
