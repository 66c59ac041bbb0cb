"""Both back ends against the definitions, as tests/reference.py writes them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.filters import threshold_otsu

import gpuseg
from gpuseg.method.criteria import VARIANCES
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.results import summarise
from gpuseg.system.limits import LIMITS
from tests import pictures, reference
from tests.data import DATA, needs_data
from tests.searching import solve
from tests.stages import assert_same, run

shapes = st.tuples(st.integers(1, 24), st.integers(1, 40))
seeds = st.integers(0, 2**32)
windows = st.sampled_from([1, 3, 5, 9, 17, 31])
dtypes = st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])


def test_a_worked_example(device):
    image = np.array([[0, 0, 90], [0, 9, 90]], np.uint8)
    found = run(device, image, search="exact")
    cells = [(0, 1), (0, 31), (90, 61), (0, 2), (9, 32), (90, 62)]
    assert sorted(map(tuple, np.argwhere(found.histogram))) == sorted(cells)
    assert found.summary.thresholds == ((9, 32),)
    assert found.labels.tolist() == [[0, 0, 1], [0, 0, 1]]
    # The low class is 29.25 below the mean g and 15 below the mean m; the high one twice above.
    assert found.summary.score == pytest.approx(2 * (29.25 * 15 + 29.25**2 / 16))


@settings(max_examples=40)
@given(shapes, seeds, windows, dtypes, st.booleans())
def test_levels_histogram_and_labels(device, shape, seed, window, dtype, masked):
    image = pictures.deepen(pictures.noise(shape, seed), dtype)
    valid = pictures.noise(shape, seed + 1) >= (80 if masked else 0)
    valid[0, 0] = True
    found = run(device, Plane(image, roi=valid if masked else None), window=window)
    levels = image
    if dtype != "u1":
        assert found.summary.range == reference.value_range(image, valid)
        levels = reference.levels(image, *found.summary.range)
    np.testing.assert_array_equal(found.histogram, reference.histogram(levels, window, valid))
    if found.summary.status == "ok":
        s, t = found.summary.thresholds[0]
        if dtype != "u1":
            s, t = reference.levels(np.array([s, t]), *found.summary.range)
        high = (levels > s) | (reference.means(levels, window, valid) > t)
        np.testing.assert_array_equal(found.labels, np.where(valid, high, 255))
        assert found.summary.fractions[1] == high[valid].mean()


@settings(max_examples=30)
@given(shapes, seeds, windows, dtypes, st.booleans(), st.integers(1, 3000))
def test_strips_change_nothing(device, shape, seed, window, dtype, masked, budget):
    image = pictures.deepen(pictures.blobs(shape, seed), dtype)
    plane = Plane(image, roi=pictures.noise(shape, seed) > 40 if masked else None)
    whole = run("cpu", plane, window=window)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LIMITS, "looped_pixels", budget // 7 + 1)
        assert_same(run(device, plane, window=window, budget=budget), whole)


@pytest.mark.parametrize("criterion", VARIANCES)
@settings(max_examples=12)
@given(seed=seeds, spread=st.sampled_from([3, 6, 256]))
def test_exact_equals_brute_force(device, criterion, seed, spread):
    image = np.random.default_rng(seed).integers(0, spread, (4, 5), np.uint8)
    image[0, :3] = 0, 1, 2
    found = run(device, image, search="exact", criterion=criterion)
    pair, score = reference.brute_force(reference.histogram(image, 3), criterion)
    assert found.summary.score == pytest.approx(float(score), rel=1e-12)
    assert found.summary.thresholds == (pair,)


def test_of_equal_scores_the_smallest_pair_wins(device):
    image = np.array([[10, 20, 30]], np.uint8)
    for search in "pso", "exact":
        assert run(device, image, window=1, search=search).summary.thresholds == ((10, 10),)


@pytest.mark.parametrize("search", ["pso", "exact"])
def test_counts_beyond_32_bits(search):
    counts = np.zeros((256, 256), np.int64)
    counts[10, 10], counts[60, 62], counts[200, 190] = 2**32 + 5, 2**31, 2**20
    options = Options(search=search)
    solution = solve(counts, options)
    summary = summarise(solution, options, int(counts.sum()))
    pair, score = reference.brute_force(counts, "robust")
    assert summary.thresholds == (pair,) == ((10, 10),)
    assert summary.score == pytest.approx(float(score), rel=1e-12)


def test_colour_becomes_bt601(device):
    colour = pictures.noise((20, 30, 3))
    grey = (colour @ np.array([19595, 38470, 7471]) + 32768) >> 16
    assert_same(run(device, colour), run("cpu", grey.astype(np.uint8)))


def test_separability_is_a_share_of_the_variance_of_the_means():
    image = pictures.sample("coins_noisy.png")
    result, means = gpuseg.segment(image, device="cpu"), reference.means(image, 3)
    by_class = np.array([means[result.labels == label].mean() for label in (0, 1)])
    assert result.separability == pytest.approx(by_class[result.labels].var() / means.var())


@pytest.mark.parametrize("criterion", VARIANCES)
def test_window_1_is_ordinary_otsu(device, criterion):
    for image in map(pictures.sample, pictures.SAMPLE_NAMES):
        labels = gpuseg.segment(image, device=device, window=1, criterion=criterion).labels
        np.testing.assert_array_equal(labels, image > threshold_otsu(image))


@needs_data("truth")
@pytest.mark.parametrize(("year", "published"), [(2009, 78.6), (2010, 85.4)])
def test_window_1_on_dibco(device, year, published):
    scores = []
    for path in sorted(DATA.glob(f"truth/dibco{year}/images/*")):
        image, truth = (
            pictures.read(path),
            pictures.read(path.parent.parent / "masks" / path.name) > 0,
        )
        ink = gpuseg.segment(image, device=device, window=1).labels == 0
        np.testing.assert_array_equal(ink, image <= threshold_otsu(image))
        scores.append(200 * (ink & truth).sum() / (ink.sum() + truth.sum()))
    assert np.mean(scores) == pytest.approx(published, abs=0.05)


@needs_data("truth")
def test_the_swarm_finds_the_optimum_of_public_images():
    hits = []
    for path in sorted(DATA.glob("truth/*/images/*")):
        exact = run("cpu", pictures.read(path), search="exact", repair=False)
        for seed in range(5):
            options = Options(seed=seed)
            found = summarise(solve(exact.histogram, options), options, 0)
            assert 0 < found.evaluations <= 65536 // 4
            assert 1 - found.score / exact.summary.score <= 1e-4
            hits.append(found.thresholds == exact.summary.thresholds)
    assert np.mean(hits) >= 0.99


@pytest.mark.parametrize(("criterion", "times"), [("robust", 17 / 16), ("trace", 2), ("mean", 1)])
def test_the_score_at_window_1_is_a_multiple_of_otsus_variance(device, criterion, times):
    picture = pictures.blobs((60, 70))
    for image, classes, tolerance in (
        (picture, 2, 1e-12),
        (picture, 3, 1e-12),
        (picture * 9.0, 2, 5e-3),
    ):
        found = gpuseg.segment(image, device=device, window=1, criterion=criterion, classes=classes)
        parts = [image[found.labels == label] for label in range(classes)]
        variance = sum(part.size * (part.mean() - image.mean()) ** 2 for part in parts) / image.size
        unit = 1 if image is picture else (found.range[1] - found.range[0]) / 256
        assert found.score * unit**2 == pytest.approx(times * variance, rel=tolerance)


def test_an_unknown_criterion_is_an_error():
    with pytest.raises(gpuseg.UsageError, match="criterion"):
        Options(criterion="entropy")
