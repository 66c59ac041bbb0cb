"""What every registered optimiser must do, on both back ends."""

import numpy as np
import pytest
from gpuseg.cpu.optimisers.genetics import Genetic
from gpuseg.cpu.optimisers.random import Random

from gpuseg.api.optimize import optimize
from gpuseg.cpu import optimisers
from gpuseg.optimisation.registry import OPTIMISERS, Plan
from tests.optimising import IN_THREAD, IN_WARP, VARIANTS

pytestmark = pytest.mark.usefixtures("compiled")
every_variant = pytest.mark.parametrize(("search", "topology"), VARIANTS)


class Bowl:
    def __init__(self, starts=(), dimensions=3):
        self.starts = np.array(starts, np.float64).reshape(-1, dimensions)
        self.seen = []

    def __call__(self, points):
        self.seen.append(points.copy())
        return -((points - 0.3) ** 2).sum(axis=1)


@every_variant
def test_it_clearly_beats_random_search(device, search, topology):
    call = IN_THREAD | {"evaluations": 4000, "runs": 3, "device": device}
    found = optimize(**call, search=search, topology=topology, population=40)
    sampled = optimize(**call | {"device": "cpu"}, population=4000)
    assert found.ranked[1].best < sampled.ranked[1].best / 2


@every_variant
@pytest.mark.parametrize("population", [1, 2, 7, 50])
def test_it_keeps_to_its_budget_the_cube_and_its_best(search, topology, population):
    bowl, plan = Bowl(), Plan(OPTIMISERS[search], population, 45, 1, topology)
    outcome = optimisers.run(bowl, plan, trace=True)
    seen = np.concatenate(bowl.seen)
    assert len(seen) == plan.evaluations
    assert ((seen >= 0) & (seen <= 1)).all()
    assert (np.diff(outcome.trace) >= 0).all()
    assert outcome.trace[-1] == outcome.fitness.max() == bowl(seen).max()
    assert np.array_equal(outcome.fitness, bowl(outcome.points))


@pytest.mark.parametrize("search", OPTIMISERS)
def test_a_given_start_is_used(search):
    outcome = optimisers.run(Bowl([0.3] * 3), Plan(OPTIMISERS[search], 9, 3))
    assert outcome.fitness.max() == 0


@pytest.mark.parametrize("search", OPTIMISERS)
def test_runs_and_seeds_differ_but_repeat(device, search):
    def bests(**options):
        call = IN_THREAD | {"population": 20, "evaluations": 200, "device": device}
        return [run.best for run in optimize(**call, search=search, **options).runs]

    three = bests(runs=3)
    assert len({*three, *bests(seed=1)}) == 4
    if OPTIMISERS[search].synchronous:
        assert bests(runs=2) == three[:2]


@pytest.mark.gpu
@every_variant
@pytest.mark.parametrize(
    ("call", "population"),
    [(IN_THREAD, 1), (IN_THREAD, 75), (IN_THREAD, 2100), (IN_WARP, 13), (IN_WARP, 70)],
    ids=["alone", "thread-block", "thread-grid", "warp-block", "warp-grid"],
)
def test_the_kernel_matches_its_twin(search, topology, call, population):
    generations = 3 if population > 1000 else 25
    call = call | {"search": search, "topology": topology, "population": population}
    call |= {"evaluations": population * generations + 40, "polish": 0.05, "runs": 2}
    gpu = optimize(**call, history=True, device="cuda")
    cpu = optimize(**call, history=True, device="cpu")
    for ours, twin in zip(gpu.runs, cpu.runs, strict=True):
        assert ours.best == ours.history[-1, 1]
        assert ours.best == pytest.approx(abs(ours.x - call["shift"]).max(), rel=1e-6)
        if not OPTIMISERS[search].synchronous:
            assert ours.history[0, 1] == twin.history[0, 1]
        elif search == "cfo" and "precision" in call:  # A warp adds distances in another order.
            np.testing.assert_allclose(ours.history[:5], twin.history[:5], rtol=1e-3)
        else:
            assert np.array_equal(ours.history, twin.history)
            assert np.array_equal(ours.x, twin.x)


def test_crossover_and_mutation_have_the_textbook_distributions():
    class Mating(Genetic):
        step = None

    count, dimensions = 20_000, 20
    search = Mating(Bowl(dimensions=dimensions), Plan(OPTIMISERS["ga"], count, 1))
    search.points = np.array([[0.499] * dimensions, [0.501] * dimensions])
    first, second = np.zeros(count, int), np.ones(count, int)

    steps = abs(search.mate(Random(0, 0, 1), first, first) - 0.499)
    mutated = steps > 0
    assert mutated.mean() == pytest.approx(1 / dimensions, rel=0.03)
    assert (steps[mutated] > 0.05).mean() == pytest.approx(0.95**21, rel=0.03)

    children = search.mate(Random(0, 0, 1), first, second)[~mutated]
    spread = abs(children[children != 0.499] - 0.5) / 0.001
    assert len(spread) / len(children) == pytest.approx(0.9 / 2, rel=0.03)
    for beyond in spread < 0.5, spread > 2:
        assert beyond.mean() == pytest.approx(0.5**3 / 2, rel=0.05)
