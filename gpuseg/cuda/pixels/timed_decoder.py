"""The decoding kernels on their own, for the benchmark and the tests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.queue import STRIPS_PER_LAUNCH
from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels.decode import decoder
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.planes import DeviceArray, Encoded


class TimedDecoder:
    """Takes planes of one codec, as many as one launch does. The device must be current."""

    def __init__(self, device: Device) -> None:
        self.launch = CudaQueue(device)
        self._refused = cuda.pagelocked_empty(STRIPS_PER_LAUNCH, np.uint32)
        self._arrays: Sequence[DeviceArray] = ()

    @staticmethod
    def pinned(plane: Encoded) -> Encoded:
        """Copy the plane to page-locked memory, as runs do, so no upload counts as kernel time."""
        data = cuda.pagelocked_empty(plane.data.size, np.uint8)
        data[:] = plane.data
        return replace(plane, data=data)

    def time(self, planes: Sequence[Encoded]) -> dict[str, float]:
        """Decode the planes, and return the milliseconds that each kernel took."""
        codec, stream = decoder(planes[0].codec), self.launch.stream
        self.launch.recycle()
        self._refused[:] = 0
        flags = [self._refused[index:].ctypes.data for index in range(len(planes))]
        described, self._arrays = codec.upload(self.launch, planes, flags)
        steps = list(codec.steps(self.launch.device, [plane.plan for plane in planes]))
        events = [cuda.Event() for _ in range(len(steps) + 1)]
        events[0].record(stream)
        for step, event in zip(steps, events[1:], strict=True):
            codec.run(self.launch, step, described)
            event.record(stream)
        stream.synchronize()
        ms: dict[str, float] = defaultdict(float)
        for step, start, end in zip(steps, events, events[1:], strict=False):
            ms[step.kernel] += end.time_since(start)
        return ms

    def decode(self, planes: Sequence[Encoded]) -> list[np.ndarray | None]:
        """Return each plane's pixels, or None for a plane that the kernels refused."""
        self.time(planes)
        pairs = zip(self._arrays, self._refused, strict=False)
        return [None if refused else _download(array) for array, refused in pairs]


def _download(array: DeviceArray) -> np.ndarray:
    rows = np.empty(array.shape[0] * array.strides[0], np.uint8)
    cuda.memcpy_dtoh(rows, array.pointer)
    return np.ndarray(array.shape, array.dtype, rows, 0, array.strides)
