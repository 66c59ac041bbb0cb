"""What each device's labeller must do."""

from collections.abc import Sequence
from typing import Any, Protocol

from gpuseg.method.objects import Place
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane


class Labeller(Protocol):
    """Holds the labels of one slab, from 1 in raster order; see gpuseg/method/objects.py.

    It belongs to a workspace, and is used between that one's jobs.
    """

    slab_pixels: int  # How large a slab should be at most.

    def label(self, classes: Any, background: int, gaps: bool = False, room: Any = None) -> int:
        """Label a new slab's components, or the 6-connected gaps between them; return how many.

        The labels may be kept in `room`, which spares `store` a copy into it.
        """

    def runs(self) -> Any:
        """Return all runs, as `layer` does. Rows are counted on through the slices."""

    def layer(self, index: int) -> Any:
        """Return the runs at this index of the first axis: int32 row, start, end and label."""

    def extents(self, place: Place) -> Any: ...

    def shapes(self, place: Place) -> Any: ...

    def extremes(self, planes: Sequence[Plane], options: Options) -> Any:
        """Return each label's lowest and highest grey value, given a plane for each slice."""

    def intensities(self, planes: Sequence[Plane], options: Options, rulers: Any) -> Any: ...

    def fill_tables(self) -> None:
        """Complete the tables of the four methods above, which may only queue their work."""

    def find_distances(self, weights: Sequence[int]) -> None:
        """Make the distance map, whose peaks `extents` then gives."""

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        """Blur the distance map, and label its basins in place of the components."""

    def saddles(self) -> Any:
        """Return (`lower << 32 | higher`, height) for each two basins that touch, in any order."""

    def renumber(self, numbers: Any) -> None:
        """Replace each label (0 for background) by its int32 in `numbers`; drop the distances."""

    def paint(self, chosen: Any, value: int) -> Any:
        """Give the chosen labels' pixels class `value`; return how many each class lost."""

    def store(self, numbers: Any, target: Any) -> None:
        """Write the labels into `target`, mapped as by `renumber`. This ends work on the slab."""
