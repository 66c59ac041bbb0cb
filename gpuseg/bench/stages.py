"""Each stage by itself, on each device and with each of the CPU's instruction sets."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from gpuseg import backend as backends
from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Table, check, ratio
from gpuseg.compute.queue import Launch
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs, Plane, Strip, known_range
from gpuseg.method.survey import Survey
from gpuseg.pipeline.stages import Job
from gpuseg.system import compiled
from gpuseg.system.coroutines import run_now

_REPEATS = 5
_GPU_TIMES = 4  # The card gets this many times the side, so that its launches weigh little.

_NUCLEI = Survey(diameter=24, depth=600, faintest=400)  # As `scenes.nuclei` draws them.


def pictures(side: int) -> Iterator[tuple[str, np.ndarray, Options]]:
    """Yield inputs that between them reach every stage."""
    page, field = scenes.scan(side), scenes.nuclei(side)
    mixed = np.where(page < 120, 250, 110 + page // 16)  # Light print on grey,
    mixed[-20:-18] = 5  # and a dark line.
    page[side // 8 : side // 3, side // 8 : side // 3] = 10  # A solid.
    yield "a page, document", page, Options(preset="document")
    yield "light and dark print, document", mixed, Options(preset="document")
    yield "a 16-bit field, cells", field, Options(preset="cells")
    yield "that field, with no preset", field, Options()
    yield "that field as floats", field / np.float32(4095), Options()
    yield "a colour page", np.stack([page] * 3, axis=-1), Options()


def run(settings: BenchSettings) -> Iterator[Table]:
    widest, threads = compiled.INSTRUCTIONS.index(compiled.instructions), compiled.threads
    for name, pixels, options in pictures(256 if settings.quick else 2048):
        on_cpu, masks = [], []
        compiled.use_threads(1)
        for instructions in range(widest + 1):
            compiled.loops.use_instructions(instructions)
            times, mask = _timed("cpu", pixels, options)
            on_cpu.append(times)
            masks.append(mask)
        compiled.use_threads(threads)
        on_gpu: dict[str, float] = {}
        if settings.on_gpu:
            masks.append(_timed(settings.device, pixels, options)[1])
            copies = (1 if settings.quick else _GPU_TIMES,) * 2 + (1,) * (pixels.ndim - 2)
            on_gpu, _ = _timed(settings.device, np.tile(pixels, copies), options)
        check(all((mask == masks[0]).all() for mask in masks), f"the masks of {name} differ")
        yield Table(
            f"Picoseconds for each pixel of {name}; the CPU on one core",
            ["stage", "GPU", *compiled.INSTRUCTIONS[: widest + 1], "gain from vectors"],
            [
                [stage, on_gpu.get(stage), *row, ratio(row[0], row[-1])]
                for stage in on_cpu[0]
                for row in [[times[stage] for times in on_cpu]]
            ],
        )


def _timed(device: str, pixels: np.ndarray, options: Options) -> tuple[dict[str, float], Any]:
    """Return each stage's least time for a pixel over some runs, and the mask."""
    backend = backends.choose(device, options.window)
    workspace, mask = backend.acquire(), np.empty(pixels.shape[:2], np.uint8)
    queue, over = workspace.queue, workspace.queue.over
    runs: list[dict[str, float]] = []

    def timed_over(strips: Any, *arguments: Any) -> Launch:
        launch = over(strips, *arguments)

        def timed_launch(unit: Any, name: str, *values: Any) -> None:
            queue.wait()
            start = time.perf_counter()
            launch(unit, name, *values)
            queue.wait()
            runs[-1][name] += time.perf_counter() - start

        return timed_launch if strips else launch

    with mock.patch.object(queue, "over", timed_over):
        for _ in range(_REPEATS):
            runs.append(defaultdict(float))
            strip = Strip(Plane(pixels), 0, len(mask), 0, Outputs(mask))
            value_range = known_range(options, pixels.dtype)
            job = Job([strip], options, value_range, Drawing.labels(2), survey=_NUCLEI)
            timings = run_now(job.steps(workspace)).timings
            runs[-1] |= {name: timings[name] / 1e3 for name in ("histogram", "search", "label")}
    workspace.trim()
    backend.release(workspace)
    return {name: min(run[name] for run in runs) * 1e12 / mask.size for name in runs[0]}, mask
