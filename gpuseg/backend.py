"""What a back end must do, and the choice between the two."""

import functools
import os
from collections.abc import Sequence
from typing import Any, Protocol

from gpuseg.errors import DeviceError
from gpuseg.method.objects import Place
from gpuseg.method.options import Options, parse_device
from gpuseg.method.planes import CODECS, Drawing, Plane, Tile
from gpuseg.method.recipes import Recipe, Statistics
from gpuseg.method.results import Details, Findings
from gpuseg.method.values import Pair


class Labeller(Protocol):
    """Holds the labels of one block, from 1 in raster order; see gpuseg/method/objects.py.

    It belongs to a workspace, and is used between that one's jobs. Each call waits for its result.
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

    def find_distances(self, weights: Sequence[int]) -> None:
        """Make the relief, whose peaks `extents` then gives."""

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        """Blur the relief, and label its basins in place of the components."""

    def saddles(self) -> Any:
        """For each two basins that touch, in any order: `lower << 32 | higher`, and the height."""

    def renumber(self, numbers: Any) -> None:
        """Give each label, and first the background, an int32 of these. The relief is dropped."""

    def paint(self, chosen: Any, value: int) -> Any:
        """Set the chosen labels' classes to `value`. Returns how many of each value that took."""

    def store(self, numbers: Any, target: Any) -> None:
        """Like `renumber`, into `target`. This ends the work on a block."""


class Workspace(Protocol):
    """One queue of stages with its own buffers, used by one thread at a time inside `with`.

    Each stage takes tiles of one dtype, and first makes whatever it needs of them. That is kept
    for as long as the stages get the very same sequence. A stage may only be queued when its call
    returns, so inputs and outputs must stay untouched until `finish`.
    """

    budget: int  # Bytes for the tiles of one call and all that is made from them.

    def __enter__(self) -> None: ...

    def __exit__(self, *exception: Any) -> None: ...

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        """Clear `slots` slots. Without a `value_range`, each one's must be found."""

    def find_range(self, tiles: Sequence[Tile]) -> None:
        """Widen each slot's range."""

    def survey(self, tiles: Sequence[Tile]) -> None:
        """Add the fine levels into the slots' statistics, and count a sample of the levels."""

    def count_magnitudes(self, tiles: Sequence[Tile]) -> None:
        """Add the values' magnitudes into those statistics."""

    def limit_ranges(self, limits: Sequence[float]) -> None:
        """Cut each slot's range at this magnitude, and clear its statistics."""

    def flatten(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        """Add the depths, by each slot's recipe, into those statistics."""

    def statistics(self) -> list[Statistics]:
        """Wait, and return each slot's."""

    def count(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        """Add the levels into the slots' histograms. Without preparation, `recipes` is empty."""

    def search(self) -> None:
        """Settle every slot's thresholds."""

    def draw(self, tiles: Sequence[Tile], recipes: Sequence[Recipe], drawing: Drawing) -> None:
        """Write the outputs, after any clean-up. A plane's strips must come in order."""

    def finish(self) -> Findings:
        """Wait for all that is queued."""

    def details(self, slot: int) -> Details:
        """After `finish`."""

    def labeller(self) -> Labeller: ...

    def values_at(self, plane: Plane, options: Options, places: Any) -> Any:
        """Between jobs: the grey values at int32 `[..., (row, column)]`, NaN where left out."""

    def values_around(self, plane: Plane, options: Options, value: float) -> Pair:
        """Between jobs: the nearest counted values below and from `value`, or else infinities."""


class Backend(Protocol):
    name: str  # "cpu" or "cuda"
    description: str  # Which device this is and, after a fall-back, why.

    def acquire(self) -> Workspace: ...

    def release(self, workspace: Any) -> None: ...


def choose(device: str, window: int) -> Backend:
    """The back end for `auto`, `cpu`, `cuda` or `cuda:N`, with the kernels for `window` loaded."""
    kind, index = parse_device(device)
    if kind == "cpu":
        return _cpu("cpu")
    if kind == "cuda":
        return _cuda(index, window)
    return _cuda_or_cpu(window)


def codecs(device: str) -> frozenset[str]:
    """The encoded planes that this device takes, if it turns out to be there."""
    from gpuseg.cpu.pixels import decode

    return decode.codecs() if device == "cpu" else CODECS


def _cpu(description: str) -> Backend:
    from gpuseg.cpu.workspace import CpuBackend

    return CpuBackend(description)


@functools.cache
def _cuda(index: int, window: int) -> Backend:
    from gpuseg.cuda.driver import check_available

    check_available(index)
    from gpuseg.cpu.objects.sieve import Sieve
    from gpuseg.cuda.backend import CudaBackend

    backend = CudaBackend.open(index)
    backend.strip_sieve = Sieve
    backend.load_kernels(window)
    return backend


@functools.cache
def _cuda_or_cpu(window: int) -> Backend:
    try:
        return _cuda(0, window)
    except DeviceError as error:
        return _cpu(f"cpu, because {error}")


def _forget_devices() -> None:
    _cuda.cache_clear()
    _cuda_or_cpu.cache_clear()


# A forked child cannot use its parent's CUDA; choosing again tells it so.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_devices)
