"""Nikon ND2, through nd2."""

import math
from typing import Any

import nd2
import numpy as np

from gpuseg.images.decoder import too_few_planes
from gpuseg.images.metadata import MICROMETRE, PageInfo, Series
from gpuseg.images.scenes import Place, Scene, SceneDecoder, calibration, length


class Nd2Decoder(SceneDecoder):
    format_name = "ND2"

    def find_scenes(self) -> list[Scene]:
        # Strict, since the library gives zeros for a frame that is cut off.
        self._file = file = nd2.ND2File(self.source.stream(strict=True))
        self._held: tuple[int, np.ndarray] | None = None
        sizes, attributes = file.sizes, file.attributes
        self._loops = {axis: size for axis, size in sizes.items() if axis not in "CYXS"}
        if attributes.sequenceCount < (frames := math.prod(self._loops.values())):
            raise too_few_planes(attributes.sequenceCount, frames)
        channels = file.metadata.channels or []
        steps = file.voxel_size()
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = [step if is_known else None for step, is_known in zip(steps, known, strict=True)]
        series = Series(
            "".join(self._loops) + "C",
            (*self._loops.values(), sizes.get("C", 1)),
            **calibration([*steps[:2], steps[2] if "Z" in sizes else None], MICROMETRE),
            frame_interval=_interval(file.experiment),
            channel_names=tuple(each.channel.name for each in channels),
        )
        page = PageInfo(attributes.widthPx, attributes.heightPx, file.dtype, sizes.get("S", 1))
        return [Scene(series, page, page)]

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        """Read one channel. Its frame holds all channels, so is kept for the next."""
        page, loops = stored, tuple(self._loops.values())
        number = int(np.ravel_multi_index(place[:-1], loops)) if loops else 0
        if not self._held or self._held[0] != number:
            self._held = None
            frame = self._file.read_frame(number)
            self._held = number, frame.reshape(-1, page.height, page.width, page.samples)
        return self._held[1][place[-1], ..., ::-1]  # Colours are stored as blue, green and red.

    def close(self) -> None:
        self._held = None
        super().close()


def _interval(loops: list[Any]) -> float | None:
    periods = [loop.parameters.periodMs for loop in loops if loop.type == "TimeLoop"]
    return length(periods[0], 1e-3) if periods else None
