"""Leica LIF, through liffile."""

import logging
from typing import Any

import liffile
import numpy as np

from gpuseg.images.metadata import MICROMETRE, PageInfo, Series
from gpuseg.images.scenes import Place, Scene, SceneDecoder, calibration, length
from gpuseg.images.source import cut_off

logging.getLogger("liffile").addHandler(logging.NullHandler())

_WAVELENGTHS = "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK CAPITAL LETTER LAMDA}"
_CHANNELS = "./Data/Image/ImageDescription/Channels/ChannelDescription"


class LifDecoder(SceneDecoder):
    format_name = "LIF"

    def find_scenes(self) -> list[Scene]:
        scenes = []
        for image in liffile.LifFile(self.source.stream()).images:
            if image.is_flim or len(image.sizes.keys() - {"C", "S"}) < 2:
                self.warnings.append(f"its {image.name[:50]!r} is no picture, and is passed over")
            else:
                scenes.append(self._scene(image))
        return scenes

    def _scene(self, image: Any) -> Scene:
        block = _memory_block(image)
        self.source.require(block.offset + max(block.size, image.nbytes))
        frame = image.frames.frame_sizes
        down, across = (axis for axis in frame if axis != "S")  # A scan may be X by Z.
        outer = {axis: size for axis, size in image.sizes.items() if axis not in frame}
        letters = {axis: axis if axis in ("T", "Z", "C") else "P" for axis in outer}
        names = tuple(each.get("LUTName", "") for each in image.xml_element.iterfind(_CHANNELS))
        sweep = next((axis for axis in _WAVELENGTHS if axis in outer), None)
        if sweep and "C" not in outer:
            letters[sweep] = "C"
            names = tuple(f"{metres * 1e9:.4g} nm" for metres in image.coords.get(sweep, ()))
        spatial = [across, down, "Z" if "Z" in outer else ""]
        steps = [_step(image, axis) if axis in ("X", "Y", "Z") else None for axis in spatial]
        series = Series(
            "".join(letters.values()),
            tuple(outer.values()),
            **calibration(steps, MICROMETRE, 1e6),
            frame_interval=length(_step(image, "T")),
            name=image.path,
            channel_names=names,
        )
        page = PageInfo(frame[across], frame[down], image.dtype, frame.get("S", 1))
        return Scene(series, page, (image, tuple(outer)))

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        image, axes = stored
        return image.frame(**dict(zip(axes, place, strict=True)))


def _memory_block(image: Any) -> Any:
    try:
        return image.memory_block
    except (KeyError, IndexError):
        raise cut_off() from None


def _step(image: Any, axis: str) -> float | None:
    coordinates = image.coords.get(axis, ())
    return np.ptp(coordinates) / (len(coordinates) - 1) if len(coordinates) > 1 else None
