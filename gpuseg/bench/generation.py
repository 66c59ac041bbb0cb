"""The time of one generation of the ring swarm on Rastrigin, beside EvoX under torch.compile."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Table, check, optional, ratio
from gpuseg.bench.optimising import Call, warm_up
from gpuseg.method.checks import parse_device
from gpuseg.optimisation import cec

_SIZES = (1024, 100), (16384, 100), (4096, 1000)
_SWARM: Call = {"problem": "rastrigin", "topology": "ring", "precision": "float32"}


def run(settings: BenchSettings) -> Iterator[Table]:
    settings.need_gpu()
    sizes, generations = (((64, 100),), 20) if settings.quick else (_SIZES, 1000)
    warm_up(settings, [_SWARM | {"dim": dim} for dim in {dim for _, dim in sizes}])
    table = Table(
        f"Microseconds per generation on Rastrigin, float32: median of 3 x {generations}",
        ["particles x dimensions", "gpuseg ring pso", "EvoX PSO, compiled", "gpuseg is faster by"],
    )
    for particles, dim in sizes:
        call: Call = _SWARM | {"dim": dim, "population": particles, "device": settings.device}
        start = optimize(**call, evaluations=particles)
        runs = [optimize(**call, evaluations=particles * generations) for _ in range(3)]
        problem = cec.problem("rastrigin", dim, None)
        assert problem.shift is not None
        check(runs[0].best < start.best, "the swarm did not improve")
        z = runs[0].x - problem.shift
        textbook = (z * z - 10 * np.cos(2 * np.pi * z) + 10).sum()
        check(np.isclose(textbook, runs[0].best, 1e-3), "the best's value")
        ours = statistics.median(found.seconds for found in runs) / generations * 1e6
        peer = _time_evox(settings, particles, problem.shift, generations)
        table.rows.append([f"{particles} x {dim}", ours, peer, ratio(peer, ours)])
    yield table


def _time_evox(
    settings: BenchSettings, particles: int, shift: np.ndarray, generations: int
) -> float | None:
    torch = optional("evox.workflows") and optional("torch")
    if not (torch and torch.cuda.is_available()):
        return None
    card = torch.device("cuda", parse_device(settings.device)[1])
    torch.compiler.reset()  # Or a second shape would get slower code, for shapes that vary.
    high = torch.full((len(shift),), 5.0, device=card)
    workflow: Any = optional("evox.workflows").StdWorkflow(
        optional("evox.algorithms").PSO(particles, -high, high, device=card),
        optional("evox.problems.numerical").Rastrigin(
            shift=torch.tensor(-shift, dtype=torch.float32, device=card)
        ),
        device=card,
    )
    workflow.init_step()
    step = torch.compile(workflow.step)

    def seconds(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize(card)
        return time.perf_counter() - started

    seconds(10)
    return statistics.median(seconds(generations) for _ in range(3)) / generations * 1e6
