"""Launches kernels/prepare/survey.cu, background.cu and depth.cu."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import Arena
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH, Device
from gpuseg.cuda.launcher import Launcher
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.method.options import Options
from gpuseg.method.recipes import (
    DEPTH_BITS,
    FULL,
    GAMMA_STEPS,
    OCTAVES,
    RIDGE_BITS,
    WIDE,
    Recipe,
    Statistics,
    bin_floors,
    gamma_table,
    highest_ground,
    quiet_percent,
)

UNITS = _SURVEY, _BACKGROUND, _DEPTH = (
    Unit("prepare/survey"),
    Unit("prepare/background"),
    Unit("prepare/depth"),
)

_SHEET = struct.Struct("5Q13i4x")
_RIDGE_BINS = len(bin_floors(RIDGE_BITS))
_STATISTICS = np.dtype(
    [
        ("range", "f8", 2),
        ("sums", "i8", 4),
        ("noise", "i8", _RIDGE_BINS),
        ("ridges", "i8", (OCTAVES, 2, _RIDGE_BINS)),
        ("depths", "i8", len(bin_floors(DEPTH_BITS))),
    ]
)


class Sheet(NamedTuple):
    tile: LevelTile
    fine: int
    depth: int


class CudaPreparer:
    def __init__(self, device: Device, stream: Any, arena: Arena) -> None:
        device.load(UNITS)
        self._device, self._stream, self._arena = device, stream, arena
        self._memory: Any = None
        self._capacity = 0
        self._table = cuda.mem_alloc(GAMMA_STEPS)
        self._table_key: object = None
        self.sheets: list[Sheet] = []

    @property
    def statistics_pointer(self) -> int:
        return int(self._memory)

    def begin(self, options: Options, slots: int) -> None:
        self._options, self._slots = options, slots
        if slots > self._capacity:
            capacity = max(slots, TILES_PER_LAUNCH)
            self._host = cuda.pagelocked_empty(capacity * _STATISTICS.itemsize, "uint8")
            self._memory, self._capacity = cuda.mem_alloc(self._host.nbytes), capacity
        words = slots * _STATISTICS.itemsize // 4
        cuda.memset_d32_async(self.statistics_pointer, 0, words, self._stream)
        if self._table_key != (key := (options.gamma, options.dark)):
            cuda.memcpy_htod_async(int(self._table), gamma_table(*key), self._stream)
            self._table_key = key

    def add_sheet(self, tile: LevelTile) -> int:
        """Returns where the tile's fine levels go."""
        fine, depth = (self._arena.take(2 * tile.pitch * tile.height) for _ in range(2))
        self.sheets.append(Sheet(tile, fine, depth))
        return fine

    def survey(self) -> None:
        pyramids = [
            self._arena.take(4 * (s.tile.width * s.tile.height // 3 + 1)) for s in self.sheets
        ]
        launch = self._launcher(pyramids, None)
        launch(_SURVEY, "build_pyramid", "P", self.statistics_pointer)
        launch(
            _SURVEY, "count_ridges", "Pi", self.statistics_pointer, highest_ground(self._options)
        )

    def statistics(self) -> list[Statistics]:
        """Valid until the next call."""
        host = self._host[: self._slots * _STATISTICS.itemsize]
        cuda.memcpy_dtoh_async(host, self.statistics_pointer, self._stream)
        self._stream.synchronize()
        found = []
        for slot in np.frombuffer(host, _STATISTICS):
            from_full, *sums = slot["sums"].tolist()
            histograms = slot["noise"], slot["ridges"], slot["depths"]
            found.append(
                Statistics._make(
                    (tuple(slot["range"].tolist()), FULL - from_full, *sums, *histograms)
                )
            )
        return found

    def level(self, recipes: Sequence[Recipe], tally: bool) -> None:
        options, dark = self._options, int(self._options.dark)
        self._grids = [self._take_grids(s.tile, recipes[s.tile.slot]) for s in self.sheets]
        launch = self._launcher(self._grids, recipes)
        if options.flatten:
            launch(_BACKGROUND, "cell_means")
            for number in range(4):
                launch(_BACKGROUND, "open_grid", "ii", number, dark)
            for number in range(2 if options.local_contrast else 0):
                launch(_BACKGROUND, "find_peaks", "i", number)
        quarters = options.sharpen_quarters
        launch(_DEPTH, "find_depths", "Piii", self.statistics_pointer, dark, quarters, int(tally))

    def stretch(self, recipes: Sequence[Recipe]) -> None:
        local, quiet = int(bool(self._options.local_contrast)), quiet_percent(self._options)
        self._launcher(self._grids, recipes)(
            _DEPTH, "stretch", "Pii", int(self._table), local, quiet
        )

    def _take_grids(self, tile: LevelTile, recipe: Recipe) -> int:
        """Three grids, and two for each `Opening` of kernels/prepare/background.cu."""
        if not recipe.cell:
            return 0
        across, down = -(-tile.width // recipe.cell), -(-tile.height // recipe.cell)
        margin = 2 * recipe.reach if self._options.dark else 0
        floors = sum((across + margin * times) * (down + margin * times) for times in (1, WIDE))
        return self._arena.take(4 * (3 * across * down + 2 * floors))

    def _launcher(self, scratch: Sequence[int], recipes: Sequence[Recipe] | None) -> Launcher:
        described = []
        for (tile, fine, depth), room in zip(self.sheets, scratch, strict=True):
            numbers = (0,) * 7
            if recipes:
                r = recipes[tile.slot]
                numbers = r.cell, r.reach, r.blur, r.darkest_paper, r.contrast, r.low, r.high
            described.append(
                _SHEET.pack(fine, tile.valid, depth, tile.levels, room, *tile[3:], *numbers)
            )
        area = max(max(sheet.tile.width, 32) * sheet.tile.height for sheet in self.sheets)
        return Launcher(self._device, self._stream, described, area)
