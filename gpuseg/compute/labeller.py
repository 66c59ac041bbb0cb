"""What each device's labeller must do."""

from collections.abc import Sequence
from typing import Any, Protocol

from gpuseg.method.objects import Place
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane


class Labeller(Protocol):
    """Holds the labels of one block, from 1 in raster order; see gpuseg/method/objects.py.

    It belongs to a workspace, and is used between that one's jobs.
    """

    block_pixels: int  # How large a block should be at most.

    def label(self, classes: Any, background: int, gaps: bool = False, room: Any = None) -> int:
        """Take a new block, and count its components, or the 6-connected gaps between them.

        It may keep the labels in `room`, which spares `store` a copy into it.
        """

    def layer(self, index: int) -> Any:
        """The labels at this index of the first axis."""

    def extents(self, place: Place) -> Any: ...

    def shapes(self, place: Place) -> Any: ...

    def extremes(self, planes: Sequence[Plane], options: Options) -> Any:
        """Of these planes' grey values, one for each slice."""

    def intensities(self, planes: Sequence[Plane], options: Options, rulers: Any) -> Any: ...

    def fill_tables(self) -> None:
        """The last four may only queue their work. Their tables are whole after this."""

    def find_distances(self, weights: Sequence[int]) -> None:
        """Make the distance map, whose peaks `extents` then gives."""

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        """Blur the distance map, and label its basins in place of the components."""

    def saddles(self) -> Any:
        """For each two basins that touch, in any order: `lower << 32 | higher`, and the height."""

    def renumber(self, numbers: Any) -> None:
        """Give each label, and first the background, an int32 of these. The distances go."""

    def paint(self, chosen: Any, value: int) -> Any:
        """Set the chosen labels' classes to `value`. Returns how many of each value that took."""

    def store(self, numbers: Any, target: Any) -> None:
        """Like `renumber`, into `target`. This ends the work on a block."""
