"""What the launchers of the JPEG and LZW kernels share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import STRIPS_PER_LAUNCH
from gpuseg.cuda.device import Device
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.planes import DeviceArray, Encoded


class Step(NamedTuple):
    kernel: str
    blocks: int  # For each image.
    threads: int
    switches: tuple[bool, ...] = ()


class Codec(NamedTuple):
    """A format's decoding kernels. An instance is called like `unfilter.decode`."""

    unit: Unit
    image: Layout  # The upload, the refusal's flag, the scratch arrays, and the plan.
    steps: Callable[[Device, Sequence[Any]], Iterator[Step]]

    def __call__(
        self, launch: CudaQueue, planes: Sequence[Encoded], flags: Sequence[int]
    ) -> tuple[Sequence[DeviceArray], Callable[[], None]]:
        described, arrays = self.upload(launch, planes, flags)

        def queue() -> None:
            for first in range(0, len(planes), STRIPS_PER_LAUNCH):
                own = slice(first, first + STRIPS_PER_LAUNCH)
                for step in self.steps(launch.device, [plane.plan for plane in planes[own]]):
                    self.run(launch, step, described[own])

        return arrays, queue

    def upload(
        self, launch: CudaQueue, planes: Sequence[Encoded], flags: Sequence[int]
    ) -> tuple[list[bytes], list[DeviceArray]]:
        described, arrays, take = [], [], launch.arena.take
        for plane, flag in zip(planes, flags, strict=True):
            plan, upload = plane.plan, launch.put(plane.data)
            scratch = [take(size) if size else 0 for size in plan.scratch]
            described.append(self.image.pack(upload, flag, *scratch, *plan))
            strides = plan.strides[: plane.ndim]
            arrays.append(DeviceArray(scratch[-1], plane.shape, plane.dtype, strides))
        return described, arrays

    def run(self, launch: CudaQueue, step: Step, images: Sequence[bytes]) -> None:
        layout = self.image.times(STRIPS_PER_LAUNCH) + "i" * len(step.switches)
        grid, batch = (step.blocks, len(images)), b"".join(images)
        launch(self.unit, step.kernel, grid, step.threads, layout, batch, *step.switches)
