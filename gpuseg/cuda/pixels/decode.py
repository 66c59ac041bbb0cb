"""Brings planes from the host to the card, and decodes there those that are still encoded."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.planes import DeviceArray, Encoded, Plane

# Each module's `decode` queues the copies, and returns the arrays and a function that queues
# their kernels.
CODECS = {"png": "unfilter", "jpeg": "jpeg", "lzw": "lzw"}


def decoder(codec: str) -> Any:
    """Return a codec's `decode`, importing its module only when a file needs it."""
    return import_module(f"gpuseg.cuda.pixels.{CODECS[codec]}").decode


def upload(
    launch: CudaQueue, planes: Sequence[Plane], flags: Sequence[int]
) -> tuple[list[Plane], list[Callable[[], None]]]:
    """Upload the planes, and return them with the functions that will queue their decoding.

    `flags` has for each plane the address of a word that a kernel sets if it refuses the plane.
    """

    def copy(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        return DeviceArray(launch.put(array), array.shape, array.dtype)

    planes = [plane.holding(copy(plane.pixels), copy(plane.roi)) for plane in planes]
    by_codec: dict[str, list[int]] = {}
    for index, plane in enumerate(planes):
        if isinstance(plane.pixels, Encoded):
            by_codec.setdefault(plane.pixels.codec, []).append(index)
    queues = []
    for codec, own in by_codec.items():
        encoded = [planes[index].pixels for index in own]
        arrays, queue = decoder(codec)(launch, encoded, [flags[index] for index in own])
        queues.append(queue)
        for index, array in zip(own, arrays, strict=True):
            planes[index].pixels = array
    return planes, queues
