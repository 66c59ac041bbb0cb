"""The searches for thresholds, and the effort that each takes by default. Free of NumPy."""

import functools
from typing import TYPE_CHECKING

from gpuseg.errors import UsageError
from gpuseg.optimisers import OPTIMISERS, Plan

if TYPE_CHECKING:
    from gpuseg.options import Options

SEARCHES = (*OPTIMISERS, "exact")

_PARTICLES = 256
_STEPS_PER_PAIR, _MOST_STEPS = 16, 112


def check_topology(search: str, topology: str) -> None:
    if search not in OPTIMISERS:
        raise UsageError(f"topology cannot be {topology!r}: the {search} search has no swarm")
    Plan(OPTIMISERS[search], 1, 0, topology=topology)


def plan(options: "Options") -> Plan:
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
