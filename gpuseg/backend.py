"""What a back end must do, and the choice between the two."""

import functools
import os
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gpuseg.errors import DeviceError
from gpuseg.method.options import Options, parse_device
from gpuseg.method.planes import Drawing, Tile
from gpuseg.method.recipes import Recipe, Statistics
from gpuseg.method.results import Solution, Trace
from gpuseg.method.values import Pair


class Workspace(Protocol):
    """One queue of stages with its own buffers, used by one thread at a time inside `with`.

    A stage may only be queued when its call returns; `finish` waits for them all. Inputs and
    outputs must stay untouched until then.
    """

    budget: int  # Bytes for the tiles of one `upload` and all that is made from them.

    def __enter__(self) -> None: ...

    def __exit__(self, *exception: Any) -> None: ...

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        """Clear `slots` histograms. Without a `value_range`, each slot's must be measured."""

    def upload(self, tiles: Sequence[Tile]) -> None:
        """Take these tiles, all of one dtype, in hand, in place of any earlier ones."""

    def measure(self) -> None:
        """Widen each slot's range by the tiles in hand, which need a halo of one row."""

    def quantise(self) -> None:
        """Turn the tiles in hand into levels."""

    # With `Options.prepares`, these five take the place of `quantise`.

    def refine(self) -> None:
        """Turn the tiles in hand into fine levels."""

    def survey(self) -> None:
        """Add them into their slots' statistics. Strips start on a multiple of SURVEY_ROWS."""

    def statistics(self) -> list[Statistics]:
        """Wait, and return each slot's."""

    def level(self, recipes: Sequence[Recipe], tally: bool) -> None:
        """Turn fine levels into depths by each slot's recipe and, with `tally`, count those."""

    def stretch(self, recipes: Sequence[Recipe]) -> None:
        """Turn depths into levels."""

    def count(self) -> None:
        """Add their levels into their slots' histograms."""

    def search(self) -> None:
        """Settle every slot's thresholds."""

    def label(self, drawing: Drawing, outputs: Sequence[Any]) -> None:
        """Draw each tile's own rows into its output, a C-contiguous uint8 array."""

    def label_and_sift(
        self, drawing: Drawing, outputs: Sequence[Any], least_sizes: Sequence[int]
    ) -> None:
        """`label` for tiles that are whole planes, without the objects that the options drop."""

    def lost(self) -> np.ndarray:
        """After that and `finish`: the pixels `[slot, class]` that became background."""

    def depths(self, index: int) -> np.ndarray:
        """Wait, and return the depths of a tile in hand, halo included."""

    def solutions(self) -> list[Solution]:
        """Wait, and return each slot's solution."""

    def store(self, rows: np.ndarray, output: Any) -> None:
        """Copy from the host into an output."""

    def finish(self) -> tuple[list[Solution], dict[str, float]]:
        """Wait, and return each slot's solution and each stage's milliseconds."""

    def histogram(self, slot: int) -> np.ndarray:
        """A slot's counts `[g, m]`, after `finish`."""

    def trace(self, slot: int) -> Trace | None:
        """After `finish`, with `Options.trace`: how a slot's optimiser fared, if one ran."""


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


def _cpu(description: str) -> Backend:
    from gpuseg.cpu.workspace import CpuBackend

    return CpuBackend(description)


@functools.cache
def _cuda(index: int, window: int) -> Backend:
    from gpuseg.cuda.driver import check_available

    check_available(index)
    from gpuseg.cuda.backend import CudaBackend

    backend = CudaBackend.open(index)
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
