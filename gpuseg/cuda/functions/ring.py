"""Cuts a ring swarm into arcs, one to a block, for kernels/functions/ring.cuh."""

from typing import NamedTuple

from gpuseg.compute.layouts import constants
from gpuseg.compute.queue import aligned
from gpuseg.cuda.device import Device
from gpuseg.optimisation.budget import Budget

THREADS = 1024
# More generations to a launch save traffic, but work out more particles twice.
_MOST_GENERATIONS = 12
_LEAST_ROOM, _ROOM_PER_GENERATION = 48, 6  # In particles.
_MOST_SHARED_BYTES = 227 << 10  # Of any card.


class Arcs(NamedTuple):
    blocks: int  # For each run.
    length: int
    generations: int
    shared_bytes: int


def _particle_bytes(budget: Budget) -> int:
    gene = budget.dtype.itemsize
    return aligned(aligned(20, gene) + 3 * budget.problem.dimensions * gene, 16)


def may_suit(budget: Budget, lanes: int) -> bool:
    """Tell whether this run could be cut into arcs on some card.

    A user's code never is, since it may need more registers than so large a block leaves it.
    """
    plan = budget.plan
    is_ring = (plan.optimiser.name, plan.topology) == ("pso", "ring")
    fits = _LEAST_ROOM * _particle_bytes(budget) <= _MOST_SHARED_BYTES
    return is_ring and fits and lanes > 1 and not budget.problem.source


def checks(budget: Budget) -> str:
    particle = {"sizeof(Arc<Lanes>::Particle)": _particle_bytes(budget)}
    return constants(ARC_THREADS=THREADS, **particle)


def pays(device: Device, budget: Budget) -> bool:
    """Tell whether arcs pay here. They repeat some arithmetic, so not if that sets the pace."""
    slow = budget.dtype.itemsize == 8 and device.has_slow_doubles()
    return not slow and _LEAST_ROOM * _particle_bytes(budget) <= device.shared_bytes


def cut(device: Device, budget: Budget, runs: int) -> Arcs:
    """Cut the ring into arcs that give each multiprocessor about as much to do."""
    each, population = _particle_bytes(budget), budget.plan.population
    room = min(device.shared_bytes // each, THREADS)
    generations = min(room // _ROOM_PER_GENERATION, _MOST_GENERATIONS)
    fewest_blocks = -(-population // (room - 2 * generations))
    waves = -(-runs * fewest_blocks // device.multiprocessors)
    length = -(-population // (waves * device.multiprocessors // runs))
    return Arcs(-(-population // length), length, generations, each * (length + 2 * generations))
