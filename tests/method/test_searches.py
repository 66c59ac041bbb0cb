"""Every registered optimiser on thresholds, and the default search against the optimum."""

import functools

import numpy as np
import pytest

import gpuseg
from gpuseg.method.options import SEARCHES
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES
from tests import pictures, searching
from tests.data import DATA, needs_data
from tests.stages import run, run_batch

pytestmark = pytest.mark.usefixtures("class_kernels")

CLASSES = 8  # An optimiser is compiled for each number of classes, so most tests share one.
PHOTOGRAPHS = [
    pictures.sample(name)[:256, :256] for name in ("cell.png", "chelsea.png", "text.png")
]


@functools.cache
def optima():
    return run_batch("cpu", PHOTOGRAPHS, classes=CLASSES, search="exact")


@functools.cache
def random_search_gap(evaluations):
    """The geometric mean gap of uniform draws, which get the optimisers' two starts as well."""
    random, gaps = np.random.default_rng(0), []
    for best in optima():
        counts = best.histogram
        for _ in range(3):
            s, t = (
                np.sort(random.choice(np.unique(levels), (evaluations, CLASSES - 1)))
                for levels in counts.nonzero()
            )
            s[:2], t[:2] = searching.quantile_chains(counts, CLASSES)
            gaps.append(1 - np.nanmax(searching.robust_scores(counts, s, t)) / best.summary.score)
    return np.exp(np.log(gaps).mean())


# Central Force Optimization is only a little better than chance; docs/method.md says so.
@pytest.mark.parametrize(
    ("search", "topology"),
    [(name, None) for name in OPTIMISERS if name != "cfo"] + [("pso", t) for t in TOPOLOGIES[1:]],
)
def test_each_optimiser_beats_random_search(device, search, topology):
    options = {"search": search, "topology": topology or TOPOLOGIES[0], "polish": False}
    gaps = []
    for seed in range(2):
        found = run_batch(device, PHOTOGRAPHS, classes=CLASSES, seed=seed, **options)
        pairs = zip(found, optima(), strict=True)
        gaps += [max(1 - own.summary.score / best.summary.score, 1e-6) for own, best in pairs]
    evaluations = found[0].summary.evaluations
    assert np.exp(np.log(gaps).mean()) < random_search_gap(evaluations) / 3


@pytest.mark.parametrize("search", SEARCHES)
def test_a_very_dark_image_gets_a_valid_partition(device, search):
    dark = np.minimum(np.random.default_rng(0).geometric(0.8, (64, 64)) - 1, 3).astype(np.uint8)
    dark[5, 5], dark[20, 9], dark[40, 50], dark[63, 0] = 4, 5, 6, 255
    options = {"device": device, "search": search, "classes": CLASSES, "repair": False}
    for effort in {}, {"particles": 1, "steps": 0}, {"particles": 9, "steps": 30}:
        for polish in False, True:
            found = gpuseg.segment(dark, polish=polish, **options, **effort)
            assert np.unique(found.labels).tolist() == list(range(CLASSES))


@pytest.mark.parametrize("search", OPTIMISERS)
def test_the_trace_ends_on_the_result(device, search):
    options = {"search": search, "classes": CLASSES, "particles": 40, "steps": 30, "polish": False}
    traced = run(device, PHOTOGRAPHS[1], trace=True, **options)
    scores, pairs = traced.trace
    assert scores.shape == (31,) and (np.diff(scores) >= 0).all() and scores[0] < scores[-1]
    assert scores[-1] == traced.summary.score
    assert pairs.shape == (40, CLASSES - 1, 2) and (np.diff(pairs, axis=1) >= 0).all()


@pytest.mark.parametrize("search", OPTIMISERS)
def test_two_individuals_start_at_the_quantiles(device, search):
    options = {"search": search, "classes": CLASSES, "particles": 9, "steps": 0}
    found = run(device, PHOTOGRAPHS[1], trace=True, **options)
    s, t = np.moveaxis(found.trace.pairs, -1, 0)
    np.testing.assert_array_equal(
        (s[:2], t[:2]), searching.quantile_chains(found.histogram, CLASSES)
    )
    best = np.nanmax(searching.robust_scores(found.histogram, s, t))
    assert found.trace.scores[0] == pytest.approx(best, rel=1e-12)


def test_a_spike_is_told_as_its_plain_rule_has_it(device):
    random, rows = np.random.default_rng(0), []
    for _ in range(96):
        levels = np.flatnonzero(random.random(256) < random.choice([0.01, 0.1, 0.5, 1]))
        counts = random.integers(1, random.choice([2, 4, 30]), len(levels) + 1)
        counts[random.choice([0, len(levels) // 2, -2], 1)[: len(levels)]] *= random.choice(
            [1, 9, 200]
        )
        rows.append(np.append(levels, 128).repeat(counts).astype(np.uint8)[None])
    expected = [searching.has_spike(np.bincount(row[0], minlength=256)) for row in rows]
    found = [run(device, row, threshold=(9, 9)).solution.spike for row in rows]
    assert found == expected and 20 < sum(expected) < 76


def test_no_trace_where_no_optimiser_ran(device):
    picture = pictures.blobs((9, 9))
    assert run(device, picture, trace=True).trace is not None
    assert run(device, picture).trace is None
    assert run(device, picture, trace=True, search="exact").trace is None
    assert run(device, picture, trace=True, threshold=(9, 9)).trace is None
    assert run(device, pictures.TWO, trace=True).trace is None


@pytest.mark.parametrize("classes", [2, CLASSES])
def test_verify_reports_the_gap(device, classes):
    segment = functools.partial(gpuseg.segment, PHOTOGRAPHS[0], device=device, classes=classes)
    best = segment(search="exact", verify=True)
    weak = segment(particles=2, steps=0, polish=False, verify=True)
    assert (best.gap, segment().gap) == (0, None)
    assert weak.gap == pytest.approx(1 - weak.score / best.score) and weak.gap > 1e-3
    assert segment(threshold=weak.thresholds, verify=True).gap == weak.gap


def assert_near_the_optimum(device, images, all_classes):
    gaps = [
        each.summary.gap
        for classes in all_classes
        for each in run_batch(device, images, classes=classes, verify=True)
    ]
    assert np.median(gaps) < 1e-5 and max(gaps) < 1e-3


def test_the_default_search_is_near_the_optimum(device):
    dark = [pictures.sample(name) // 8 for name in ("camera.png", "coins_noisy.png")]
    assert_near_the_optimum(device, PHOTOGRAPHS + dark, [3, 5, 8])


@needs_data("truth")
def test_the_default_search_on_public_images(device):
    images = [pictures.read(path) for path in sorted(DATA.glob("truth/*/images/*"))[10::16]]
    assert_near_the_optimum(device, images, [4, 8])


def test_two_classes_end_on_the_optimum(device):
    images = [pictures.sample(name)[::2, ::2] for name in pictures.SAMPLE_NAMES]
    optimal = [each.summary.thresholds for each in run_batch(device, images, search="exact")]
    for seed in range(10):
        found = [each.summary for each in run_batch(device, images, seed=seed)]
        assert [each.thresholds for each in found] == optimal
        assert max(each.evaluations for each in found) <= 16384


@pytest.mark.parametrize("search", ["pso", "cga"])
def test_a_long_search_in_several_launches_ends_as_in_one(device, search, monkeypatch):
    def searched(seed):
        options = {"search": search, "steps": 9, "particles": 16, "polish": False, "seed": seed}
        found = gpuseg.segment(PHOTOGRAPHS[1], classes=CLASSES, device=device, **options)
        return found.thresholds, found.evaluations

    whole = searched(0)
    monkeypatch.setattr("gpuseg.compute.search.heuristic.LAUNCH_STEPS", 4)
    assert searched(1) != whole  # Other options also make the launches anew.
    assert searched(0) == whole
