"""The entropy criteria against their definitions and published optima, and equal budgets."""

import math
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.method.criteria import ENTROPIES
from gpuseg.optimisation.registry import OPTIMISERS
from tests import pictures, reference
from tests.command import invoke, save, segment
from tests.method.test_classes import search_histogram, small_histogram

CRITERIA = [*ENTROPIES, "tsallis:0.3", "tsallis:4"]


def cells_of(counts):
    return [(int(g), int(m), int(counts[g, m])) for g, m in np.argwhere(counts)]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_exact_search_equals_brute_force(device, classes, criterion):
    for seed, largest in enumerate([1, 50, 10**6]):
        cells = cells_of(counts := small_histogram(seed + 10 * classes, largest))
        along = (
            combinations_with_replacement(sorted({cell[axis] for cell in cells}), classes - 1)
            for axis in (0, 1)
        )
        chains = ([*zip(s, t, strict=True)] for s, t in product(*along))
        best = max(reference.entropy_score(cells, pairs, criterion) for pairs in chains)
        found = search_histogram(
            device, counts, search="exact", classes=classes, criterion=criterion
        )
        own = reference.entropy_score(cells, found.thresholds, criterion)
        assert [own, found.score] == pytest.approx([best, best], rel=1e-11)


@pytest.mark.parametrize("search", ["exact", "pso"])
@pytest.mark.parametrize(
    ("criterion", "levels"),
    [
        ("mean", [46, 100, 145, 182]),
        ("kapur", [49, 115, 165, 222]),
        ("cross-entropy", [15, 48, 108, 175]),
    ],
)
def test_the_published_optima_of_the_camera_photograph(device, search, criterion, levels):
    options = {"classes": 5, "window": 1, "search": search, "criterion": criterion}
    found = gpuseg.segment(pictures.sample("camera.png"), device=device, **options)
    assert [grey for grey, _ in found.thresholds] == levels
    assert criterion != "kapur" or found.score == pytest.approx(18.533305035528, abs=1e-12)


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_given_thresholds_are_scored_by_the_definition(device, criterion, window):
    image, pairs = pictures.sample("text.png"), [(90, 95), (90, 95), (140, 130), (150, 150)]
    options = {"device": device, "criterion": criterion, "window": window}
    found = gpuseg.segment(image, classes=5, threshold=pairs, **options)
    cells = cells_of(reference.histogram(image, window))
    score = reference.entropy_score(cells, [pairs[0], *pairs[2:]], criterion)  # One class is empty.
    once = 2 if criterion == "cross-entropy" and window == 1 else 1
    assert found.score == pytest.approx(score / once, rel=1e-11)


@pytest.mark.parametrize("criterion", ["kapur", "tsallis:4"])
def test_a_poor_result_has_a_gap_even_where_scores_round_alike(criterion):
    options = {"device": "cpu", "classes": 5, "window": 1, "criterion": criterion, "verify": True}
    image = pictures.sample("camera.png")
    assert gpuseg.segment(image, threshold=[45, 110, 160, 220], **options).gap > 0
    assert gpuseg.segment(image, search="exact", **options).gap == 0


@pytest.mark.parametrize("criterion", ENTROPIES)
def test_images_with_next_to_nothing(device, criterion):
    options = {"device": device, "criterion": criterion, "verify": True}
    assert gpuseg.segment(np.full((4, 4), 9, "u1"), **options).status == "constant"
    assert gpuseg.segment(np.full((4, 4), np.nan), **options).status == "constant"
    assert np.array_equal(gpuseg.segment(pictures.TWO, **options).labels, pictures.TWO_LABELS)


@pytest.mark.gpu
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("classes", [2, 5])
def test_both_devices_give_the_same_bits(criterion, classes):
    image = pictures.sample("cell.png")[::9, ::9]
    options = {"criterion": criterion, "classes": classes, "verify": True, "evaluations": 512}
    found, expected = (gpuseg.segment(image, device=on, **options) for on in ("cuda", "cpu"))
    assert (found.thresholds, found.score, found.gap) == (
        expected.thresholds,
        expected.score,
        expected.gap,
    )


@pytest.mark.parametrize("criterion", ["tsallis:1", "tsallis:9", "tsallis:", "kapur:2", "li"])
@pytest.mark.usefixtures("folder")
def test_a_wrong_criterion_is_refused(criterion):
    invoke("segment", save("x.png", pictures.TWO), "--criterion", criterion, code=2)


@pytest.mark.usefixtures("folder")
def test_the_command_takes_a_q_and_plots_the_search():
    image = save("x.png", pictures.blobs((40, 53)))
    segment(image, "--criterion", "tsallis:2.0", "--plot", "p.svg")
    assert "(tsallis:2)" in Path("p.svg").read_text()


@pytest.mark.parametrize("search", OPTIMISERS)
def test_every_optimiser_keeps_to_the_same_budget(search):
    options = {"device": "cpu", "search": search, "polish": False, "classes": 4}
    found = gpuseg.segment(pictures.blobs((40, 53)), particles=30, evaluations=3000, **options)
    assert 3000 - math.ceil(30 / 4) < found.evaluations <= 3000
    assert gpuseg.segment(pictures.blobs((40, 53)), evaluations=50, **options).evaluations == 50


@pytest.mark.parametrize("other", [{"steps": 3}, {"particles": 101}])
def test_a_budget_that_cannot_hold_is_refused(other):
    with pytest.raises(gpuseg.UsageError, match="evaluations"):
        gpuseg.segment(pictures.TWO, evaluations=100, **other)
