"""The effort that each search for thresholds takes by default."""

import functools

from gpuseg.method.options import Options
from gpuseg.optimisation.registry import OPTIMISERS, Plan

_PARTICLES = 256
_STEPS_PER_PAIR, _MOST_STEPS = 16, 112


def plan(options: Options) -> Plan:
    """The run for these options. By default, every optimiser gets the same evaluations."""
    return _plan(
        options.search,
        options.classes,
        options.particles,
        options.steps,
        options.seed,
        options.topology,
    )


@functools.lru_cache(maxsize=64)
def _plan(
    search: str, classes: int, particles: int | None, steps: int | None, seed: int, topology: str
) -> Plan:
    optimiser = OPTIMISERS[search]
    if steps is None:
        steps = min(_STEPS_PER_PAIR * (classes - 1), _MOST_STEPS) * optimiser.cells_per_child
    return Plan(optimiser, particles or _PARTICLES, steps, seed, topology)
