"""Launches kernels/objects/sieve.cu."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import Arena
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.launcher import Launcher
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Drawing

_UNIT = Unit("objects/sieve")
_OBJECTS = struct.Struct("7Q4iIi")
_SIFTED_WORDS = 2 + MAX_CLASSES


class Sieve:
    """Sifts whole planes whose `labels` hold their class numbers."""

    def __init__(
        self,
        device: Device,
        stream: Any,
        arena: Arena,
        tiles: Sequence[LevelTile],
        options: Options,
    ) -> None:
        self._device, self._stream, self._arena = device, stream, arena
        self._tiles, self._options = tiles, options
        self._sifted = arena.take(len(tiles) * _SIFTED_WORDS * 8)
        cuda.memset_d32_async(self._sifted, 0, len(tiles) * _SIFTED_WORDS * 2, stream)

    def sift(
        self,
        depths: Sequence[int],
        least_sizes: Sequence[int],
        solutions: int,
        drawing: Drawing,
        outputs: Sequence[int],
    ) -> None:
        options, described = self._options, []
        for index, tile in enumerate(self._tiles):
            described.append(
                _OBJECTS.pack(
                    tile.labels,
                    *(self._arena.take(4 * tile.width * tile.height) for _ in range(3)),
                    depths[index] if options.min_edge else 0,
                    outputs[index],
                    self._sifted + index * _SIFTED_WORDS * 8,
                    *(tile.width, tile.height, tile.pitch if options.min_edge else 0, tile.slot),
                    least_sizes[tile.slot],
                    options.background_class,
                )
            )
        area = max(max(tile.width, 32) * tile.height for tile in self._tiles)
        launch = Launcher(self._device, self._stream, described, area)
        for name in "start_objects", "join_objects", "weigh_objects":
            launch(_UNIT, name)
        form = options.classes, drawing.left_out, int(drawing.packed), int(drawing.mean)
        layout = f"P{MAX_CLASSES}s5i"
        launch(
            _UNIT, "draw_kept", layout, solutions, bytes(drawing.values), *form, options.min_edge
        )

    def lost(self, slots: int) -> np.ndarray:
        sifted = np.empty((len(self._tiles), _SIFTED_WORDS), np.int64)
        cuda.memcpy_dtoh_async(sifted, self._sifted, self._stream)
        self._stream.synchronize()
        lost = np.zeros((slots, MAX_CLASSES), np.int64)
        np.add.at(lost, [tile.slot for tile in self._tiles], sifted[:, 2:])
        return lost
