"""More than two classes: labels, drawings, special cases and the exact search."""

import logging
import sys

import numpy as np
import pytest

import gpuseg
from gpuseg import backend
from gpuseg.compute.search import exact
from gpuseg.method.criteria import VARIANCES
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Plane
from gpuseg.method.results import summarise
from tests import pictures, reference
from tests.stages import assert_same, run, run_batch

pytestmark = pytest.mark.usefixtures("class_kernels")

STEPS = np.array([[10, 70, 160, 250]], np.uint8).repeat(8, axis=1).repeat(6, axis=0)
STEP_LABELS = np.arange(4).repeat(8)[None].repeat(6, axis=0)


def search_histogram(device, counts, **keywords):
    """The summary for counts that no small picture has."""
    options = Options(**keywords)
    chosen = backend.choose(device, 3)
    workspace = chosen.acquire()
    with workspace:
        workspace.begin(options, OWN_LEVELS, 1)
        workspace.queue.put(counts, workspace._slots.histograms)
        workspace.search()
        workspace.finish()
        (solution,) = workspace.solutions()
    chosen.release(workspace)
    return summarise(solution, options, solution.pixels)


def small_histogram(seed, largest):
    """Five levels by four means. Evenly spaced levels and small counts make ties common."""
    random = np.random.default_rng(seed)
    counts = np.zeros((256, 256), np.int64)
    block = random.integers(1, largest + 1, (5, 4)) * (random.random((5, 4)) < 0.6)
    block[np.arange(5), random.integers(0, 4, 5)] = 1
    if seed % 2:
        block += block[::-1, ::-1]
    counts[np.ix_([3, 66, 129, 192, 255], [0, 40, 80, 120])] = block
    return counts


@pytest.mark.parametrize("criterion", VARIANCES)
@pytest.mark.parametrize("classes", [2, 3, 4, 5])
def test_exact_search_equals_brute_force(device, classes, criterion):
    for seed, largest in enumerate([1, 1, 50, 50]):
        counts = small_histogram(seed + 10 * classes, largest)
        pairs, score = reference.best_chain(counts, classes, criterion)
        found = search_histogram(
            device, counts, search="exact", classes=classes, criterion=criterion
        )
        assert found.thresholds == pairs
        assert found.score == pytest.approx(float(score), rel=1e-12)


def test_counts_beyond_32_bits(device):
    counts = small_histogram(2, 50) << 28
    counts[129, 40] = 2**32 + 5
    pairs, _ = reference.best_chain(counts, 4, "robust")
    for search in "exact", "pso":
        assert search_histogram(device, counts, search=search, classes=4).thresholds == pairs


def test_of_equal_scores_the_smallest_pairs_win(device):
    # Eleven equal levels fall into classes of 2, 3, 3 and 3 in any order, and rounding differs.
    ramp = (np.arange(11, dtype=np.uint8) * 23)[None].repeat(77777, axis=0)
    for search in "exact", "pso":
        found = gpuseg.segment(ramp, device=device, search=search, classes=4, window=1)
        assert found.thresholds == ((23, 23), (92, 92), (161, 161))


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("name", ["camera.png", "text.png"])
def test_window_1_is_as_good_as_multi_otsu(device, name, classes):
    filters = pytest.importorskip("skimage.filters")
    image = pictures.sample(name)
    cuts = [(cut, cut) for cut in filters.threshold_multiotsu(image, classes).tolist()]
    cells = [(level, level, int(count)) for level, count in enumerate(np.bincount(image.ravel()))]
    found = gpuseg.segment(image, device=device, search="exact", classes=classes, window=1)
    own, theirs = (reference.chain_score(cells, each, "mean") for each in (found.thresholds, cuts))
    assert theirs <= own < theirs * 1.001
    assert found.separability == pytest.approx(float(own) / image.var())


@pytest.mark.parametrize("classes", [4, 16, 32])
def test_the_partition_that_is_scored_is_the_one_written(device, classes):
    image = pictures.blobs((40, 53))
    found = gpuseg.segment(image, device=device, classes=classes)
    labels = reference.classes_of(image, reference.means(image, 3), found.thresholds)
    np.testing.assert_array_equal(found.labels, labels)
    assert found.fractions == tuple(np.bincount(labels.ravel()) / image.size)
    counts = reference.histogram(image, 3)
    cells = [(int(g), int(m), int(counts[g, m])) for g, m in np.argwhere(counts)]
    score = reference.chain_score(cells, found.thresholds, "robust")
    assert found.score == pytest.approx(float(score), rel=1e-12)


def test_the_most_thresholds_are_met_exactly(device):
    image = pictures.noise((40, 53)) * np.float32(1.37)
    cuts = np.linspace(5, 340, 31)
    found = gpuseg.segment(image, device=device, classes=32, window=1, threshold=cuts.tolist())
    np.testing.assert_array_equal(found.labels, cuts.searchsorted(image))


def test_drawings(device):
    plane = Plane(STEPS + np.arange(6, dtype=np.uint8)[:, None], roi=np.ones(STEPS.shape, bool))
    plane.roi[:, 0] = False
    for drawing, values, left_out in [
        (Drawing.labels(4), [0, 1, 2, 3], 255),
        (Drawing.labels(4, invert=True), [3, 2, 1, 0], 255),
        (Drawing.greys(4), [0, 85, 170, 255], 0),
        (Drawing.means(7), [13, 73, 163, 253], 7),
    ]:
        labels = run(device, plane, drawing=drawing, classes=4, window=1).labels
        expected = np.where(plane.roi, np.take(values, STEP_LABELS), left_out)
        np.testing.assert_array_equal(labels, expected)
    two = run(device, pictures.TWO, drawing=Drawing.means())
    np.testing.assert_array_equal(two.labels, pictures.TWO)


def test_thresholds_repeat_in_the_inputs_units(device):
    image = pictures.deepen(pictures.blobs((30, 40)), "f4")
    found = gpuseg.segment(image, device=device, classes=4)
    again = gpuseg.segment(
        image, device=device, classes=4, threshold=found.thresholds, range=found.range
    )
    np.testing.assert_array_equal(again.labels, found.labels)
    assert (again.score, again.evaluations) == (found.score, 0)


def test_strips_and_batches_change_nothing(device):
    batch = [pictures.blobs((50 + seed, 64), seed) for seed in range(3)]
    options = {"classes": 4, "drawing": Drawing.means()}
    for picture, together in zip(batch, run_batch(device, batch, **options), strict=True):
        assert_same(run(device, picture, budget=700, **options), together)


@pytest.mark.parametrize("search", ["pso", "exact"])
def test_too_few_levels(device, search):
    options = {"classes": 4, "search": search, "verify": True}
    three = np.minimum(STEPS, 160)
    with pytest.raises(gpuseg.InputError, match="only 3 distinct levels, too few for 4 classes"):
        gpuseg.segment(three, device=device, **options)
    batch = run_batch(device, [pictures.TWO, STEPS, STEPS * 0 + 200], **options)
    assert [each.summary.status for each in batch] == ["error", "ok", "constant"]
    assert [each.summary.gap for each in batch] == [None, 0, None]
    assert "only 2 distinct" in batch[0].summary.notes[0].text
    np.testing.assert_array_equal(batch[1].labels, STEP_LABELS)
    assert (batch[2].labels == 3).all() and batch[2].summary.fractions == (0, 0, 0, 1)


@pytest.mark.parametrize("classes", [3, 4, 5])
def test_a_16_bit_ramp(device, classes):
    ramp = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    for image in ramp, ramp.T:
        found = gpuseg.segment(image, device=device, classes=classes)
        best = gpuseg.segment(image, device=device, classes=classes, search="exact")
        assert found.thresholds == best.thresholds
        assert found.fractions == pytest.approx([1 / classes] * classes, abs=0.01)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"classes": 1}, "from 2 to 32"),
        ({"classes": 33}, "from 2 to 32"),
        ({"classes": 3, "threshold": (5, 5)}, "take 2 threshold pairs, not 1"),
        ({"classes": 3, "threshold": [(5, 9), (6, 8)]}, "6,8 follows 5,9"),
        ({"topology": "star"}, "topology must be one of"),
        ({"topology": "ring", "search": "exact"}, "has no swarm"),
        ({"topology": "global", "search": "pso-async"}, "takes von-neumann or ring"),
        ({"particles": 0}, "from 1 to 1024"),
    ],
)
def test_wrong_options(keywords, message):
    with pytest.raises(gpuseg.UsageError, match=message):
        gpuseg.segment(STEPS, device="cpu", **keywords)


@pytest.mark.parametrize(
    ("terminal", "level", "slow", "shown"),
    [
        (True, logging.WARNING, True, True),
        (False, logging.WARNING, True, False),
        (True, logging.ERROR, True, False),
        (True, logging.WARNING, False, False),
    ],
)
def test_progress_bar(terminal, level, slow, shown, monkeypatch, capsys, caplog):
    caplog.set_level(level, "gpuseg")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    if slow:
        monkeypatch.setattr(exact, "_SLOW_TERMS", 1)
    gpuseg.segment(STEPS, device="cpu", classes=3, search="exact")
    assert ("exact search" in capsys.readouterr().err) == shown
