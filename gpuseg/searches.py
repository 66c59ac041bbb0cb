"""The searches for thresholds, and the effort that each takes by default. Free of NumPy."""

from gpuseg.errors import UsageError
from gpuseg.optimisers import OPTIMISERS, Plan

SEARCHES = ("pso", "exact")


def check_topology(search: str, topology: str) -> None:
    if search not in OPTIMISERS:
        raise UsageError(f"topology cannot be {topology!r}: the {search} search has no swarm")
    Plan(OPTIMISERS[search], 1, 0, topology=topology)


def effort(particles: int | None, steps: int | None) -> tuple[int, int]:
    """The particles and steps that were asked for, or else the defaults."""
    return particles or 256, 16 if steps is None else steps
