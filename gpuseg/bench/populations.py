"""Each optimiser's time on the GPU beside the CPU's, as the population grows."""

from collections.abc import Iterator

import numpy as np

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Table, check, ratio
from gpuseg.bench.optimising import Call, warm_up
from gpuseg.optimisation.registry import OPTIMISERS

_POPULATIONS = 64, 1024, 16384, 1 << 20
_MOST_ON_CPU = 16384


def run(settings: BenchSettings) -> Iterator[Table]:
    settings.need_gpu()
    dim, populations = (4, _POPULATIONS[:1]) if settings.quick else (100, _POPULATIONS)
    calls: list[Call] = [
        {"problem": "rastrigin", "dim": dim, "search": name} for name in OPTIMISERS
    ]
    warm_up(settings, calls)
    table = Table(
        f"Milliseconds per generation on Rastrigin in {dim} dimensions, float64",
        ["search", "population", "GPU", "CPU", "GPU is faster by"],
    )
    for call, optimiser in zip(calls, OPTIMISERS.values(), strict=True):
        gpu, cpu = (
            optimize(**call, population=64, evaluations=256, device=device)
            for device in (settings.device, "cpu")
        )
        agree = np.isclose(gpu.best, cpu.best, 1e-6 if optimiser.synchronous else 0.5)
        check(agree, f"{optimiser.name} differs between the GPU and the CPU")
        for population in populations:
            if population <= optimiser.most_individuals:
                many = 10 if settings.quick else min(max(2**24 // population, 32), 500)
                gpu_ms = _generation_ms(call, population, many, settings.device)
                few = max(2**12 // population, 3)
                slow = population > _MOST_ON_CPU
                cpu_ms = None if slow else _generation_ms(call, population, few, "cpu")
                table.rows.append(
                    [optimiser.name, population, gpu_ms, cpu_ms, ratio(cpu_ms, gpu_ms)]
                )
    yield table


def _generation_ms(call: Call, population: int, populations_worth: int, device: str) -> float:
    """Time one generation, counting the start as generations with as many evaluations."""
    budget = population * populations_worth
    found = optimize(**call, population=population, evaluations=budget, device=device)
    return found.seconds * 1e3 * OPTIMISERS[found.search].breeders(population) / found.evaluations
