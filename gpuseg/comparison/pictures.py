"""A picture's levels and histogram, on the host."""

import functools
from collections.abc import Sequence

import numpy as np

from gpuseg.comparison.fidelity import Fidelity, fidelity, rounded_means
from gpuseg.cpu.workspace import CpuBackend
from gpuseg.errors import InputError
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Outputs, Plane, Strip, edge, known_range
from gpuseg.pipeline.stages import Job
from gpuseg.system.compiled import loops
from gpuseg.system.coroutines import run_now


def plane_of(pixels: np.ndarray) -> Plane:
    """Return the plane of a page as a reader gives it, with any alpha in its last sample."""
    samples = pixels.shape[2] if pixels.ndim == 3 else 0
    return Plane(pixels, 0 if samples in (1, 2) else None, {2: 1, 4: 3}.get(samples))


class Picture:
    """One plane, turned into levels just as `segment` does without repairs."""

    def __init__(self, plane: Plane, window: int) -> None:
        options = Options(window=window, search="exact", repair=False, trace=True)
        shape = plane.pixels.shape[:2]
        strip = Strip(plane, 0, shape[0], 0, Outputs(np.empty(shape, np.uint8)))
        job = Job([strip], options, known_range(options, plane.pixels.dtype), Drawing.labels(2))
        workspace = (backend := CpuBackend()).acquire()
        try:
            details = run_now(job.steps(workspace)).details
            self.levels = workspace.levels()
        finally:
            backend.release(workspace)
        assert details
        found, self.histogram, self.window = details.solution, details.histogram, window
        if found.pixels < plane.area:
            raise InputError("it has transparent or NaN pixels, for which SSIM is not defined")
        self.range, self.distinct_levels = (found.low, found.high), found.levels

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """Return the lowest g and m, and then the highest."""
        occupied = np.argwhere(self.histogram)
        return np.concatenate([occupied.min(axis=0), occupied.max(axis=0)])

    @functools.cached_property
    def _enclosed(self) -> np.ndarray:
        """Return the number of pixels that are not above each pair, and the sum of their g."""
        weighted = np.stack([self.histogram, self.histogram * np.arange(256)[:, None]])
        return weighted.cumsum(axis=1).cumsum(axis=2)

    def tightened(self, chains: np.ndarray) -> np.ndarray:
        """Replace each pair 256 s + t with the smallest that encloses the same pixels."""
        pairs, places = np.unique(chains, return_inverse=True)
        (s, t), pixels = np.divmod(pairs, 256), self._enclosed[0]
        own = pixels[s, t][:, None]
        tight = 256 * (pixels.T[t] < own).sum(axis=1) + (pixels[s] < own).sum(axis=1)
        return tight[places].reshape(chains.shape)

    def thresholds(self, chains: np.ndarray) -> list[list[float]] | list[list[list[float]]]:
        """Return each chain in the input's units: numbers, or with a window, pairs of them."""
        levels = np.stack(np.divmod(chains, 256), axis=-1) if self.window > 1 else chains // 256
        return (levels if self.range == OWN_LEVELS else edge(self.range, levels)).tolist()

    def fidelities(self, chains: np.ndarray) -> Sequence[Fidelity]:
        """Paint each chain's classes with their means, and measure that against the levels."""
        closed = np.pad(chains, [(0, 0), (0, 1)], constant_values=256 * 256 - 1)
        counts, sums = np.diff(self._enclosed.reshape(2, -1)[:, closed], prepend=0)
        means = np.zeros((len(chains), 256), np.uint8)
        means[:, : closed.shape[1]] = rounded_means(sums, counts)
        all_pairs = np.stack(np.divmod(chains.astype(np.int64), 256), axis=-1)
        levels, painted, found = self.levels, np.empty_like(self.levels), []
        whole = levels, None, 0, len(levels), self.window
        for pairs, values in zip(all_pairs, means, strict=True):
            loops.draw_classes(*whole, pairs, values, False, painted)
            found.append(fidelity(levels, painted))
        return found
