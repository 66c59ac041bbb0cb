"""What every registered optimiser must do, on both back ends."""

import signal

import numpy as np
import pytest

from gpuseg.api.optimize import optimize
from gpuseg.api.segment import segment
from gpuseg.optimisation.registry import OPTIMISERS, Plan
from tests.optimising import IN_THREAD, IN_WARP, VARIANTS

pytestmark = pytest.mark.usefixtures("compiled")
every_variant = pytest.mark.parametrize(("search", "topology"), VARIANTS)


def bowl(points):
    return ((points - 0.3) ** 2).sum(axis=1)


@every_variant
def test_it_clearly_beats_random_search(device, search, topology):
    call = IN_THREAD | {"evaluations": 4000, "runs": 3, "device": device}
    found = optimize(**call, search=search, topology=topology, population=40)
    sampled = optimize(**call | {"device": "cpu"}, population=4000)
    assert found.ranked[1].best < sampled.ranked[1].best / 2


@every_variant
@pytest.mark.parametrize("population", [1, 2, 7, 50])
def test_it_keeps_to_its_budget_the_cube_and_its_best(search, topology, population):
    batches, plan = [], Plan(OPTIMISERS[search], population, 45)
    call = {"population": population, "evaluations": plan.evaluations, "topology": topology}
    found = optimize(
        lambda x: batches.append(x) or bowl(x), (0, 1), 3, search, 1, **call, history=True
    )
    seen, trace = np.concatenate(batches), found.runs[0].history[:, 1]
    assert len(seen) == plan.evaluations
    assert len(batches) <= 1 + 45 * (1 if plan.optimiser.synchronous else 3)
    assert ((seen >= 0) & (seen <= 1)).all()
    assert (np.diff(trace) <= 0).all()
    assert trace[-1] == found.best == bowl(seen).min() == bowl(found.x[None])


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
def test_the_gpu_matches_the_cpu(search, topology, call, population):
    generations = 3 if population > 1000 else 25
    call = call | {"search": search, "topology": topology, "population": population}
    call |= {"evaluations": population * generations + 40, "polish": 0.05, "runs": 2}
    gpu = optimize(**call, history=True, device="cuda")
    cpu = optimize(**call, history=True, device="cpu")
    for ours, theirs in zip(gpu.runs, cpu.runs, strict=True):
        assert ours.best == ours.history[-1, 1]
        assert ours.best == pytest.approx(abs(ours.x - call["shift"]).max(), rel=1e-6)
        if not OPTIMISERS[search].synchronous:
            assert ours.history[0, 1] == theirs.history[0, 1]
        elif search == "cfo" and "precision" in call:  # A warp adds distances in another order.
            np.testing.assert_allclose(ours.history[:5], theirs.history[:5], rtol=1e-3)
        else:
            assert np.array_equal(ours.history, theirs.history)
            assert np.array_equal(ours.x, theirs.x)


def unchanging_parents(population, generations, dimensions):
    """Return the parents in a cellular GA that takes no child, and the first cell's children."""
    batches = []

    def ever_worse(x):
        batches.append(x)
        return np.full(len(x), len(batches))

    budget = {"population": population, "evaluations": population * (generations + 1)}
    optimize(ever_worse, (0, 1), dimensions, "cga", **budget)
    return batches[0], np.array(batches[1:])[:, 0]


def test_crossover_and_mutation_have_the_textbook_distributions():
    count, dimensions = 20_000, 40
    (alone,), children = unchanging_parents(1, count, dimensions)
    steps = abs(children - alone)
    mutated, far_from_walls = steps > 0, abs(alone - 0.5) < 0.44
    assert mutated.mean() == pytest.approx(1 / dimensions, rel=0.03)
    assert (steps[mutated & far_from_walls] > 0.05).mean() == pytest.approx(0.95**21, rel=0.03)

    # The first cell draws the same numbers, so the same genes mutate.
    (mother, father), children = unchanging_parents(2, count, dimensions)
    middle, half = (mother + father) / 2, abs(mother - father) / 2
    crossed = ~mutated & (children != mother)
    assert crossed.sum() / (~mutated).sum() == pytest.approx(0.9 / 2, rel=0.03)
    spread = (abs(children - middle) / half)[crossed & (abs(middle - 0.5) + 2 * half < 0.5)]
    for beyond in spread < 0.5, spread > 2:
        assert beyond.mean() == pytest.approx(0.5**3 / 2, rel=0.05)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="Windows has no timer signal")
@pytest.mark.parametrize(
    "endless",
    [
        lambda: segment(
            np.arange(4096).reshape(64, 64),
            classes=9,
            device="cpu",
            search="cfo",
            particles=1024,
            steps=100_000,
        ),
        lambda: optimize("sphere", search="cfo", population=4096, evaluations=10**9, device="cpu"),
    ],
    ids=["thresholds", "function"],
)
def test_a_signal_ends_a_search_of_hours(endless):
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            endless()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
