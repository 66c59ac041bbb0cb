"""Brings planes from the host to the card, and decodes there those that are still encoded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import Arena
from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels import unfilter
from gpuseg.method.planes import DeviceArray, Encoded, Plane

# Each queues the copies, and returns the arrays and a function that queues their kernels.
CODECS = {"png": unfilter.decode}


def upload(
    device: Device, stream: Any, arena: Arena, planes: Sequence[Plane]
) -> tuple[list[Plane], list[Callable[[], None]]]:
    """The planes on the card, and the decoding that is still to be queued."""

    def copy(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        pointer = arena.take(array.nbytes)
        # A temporary is pageable, and the driver has read pageable memory when the call returns.
        cuda.memcpy_htod_async(pointer, np.ascontiguousarray(array), stream)
        return DeviceArray(pointer, array.shape, array.dtype)

    planes = [replace(plane, pixels=copy(plane.pixels), roi=copy(plane.roi)) for plane in planes]
    launches = []
    for codec, decode in CODECS.items():
        if own := [p for p in planes if isinstance(p.pixels, Encoded) and p.pixels.codec == codec]:
            arrays, launch = decode(device, stream, arena, [plane.pixels for plane in own])
            launches.append(launch)
            for plane, array in zip(own, arrays, strict=True):
                plane.pixels = array
    return planes, launches
