"""`gpuseg compare` and `gpuseg.compare()`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from skimage import metrics

import gpuseg
from gpuseg import comparison
from gpuseg.comparison.fidelity import fidelity
from gpuseg.compute.search import runs as launcher
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.reports import ranks
from tests import pictures
from tests.command import invoke, save, segment

pytestmark = pytest.mark.usefixtures("folder")

CAMERA = pictures.sample("camera.png")
SMALL = [pictures.sample(name)[::8, ::8] for name in ("camera.png", "cell.png")]
MINE = """import numpy as np

def search(objective, bounds, evaluations, seed):
    if seed == 1:
        raise KeyError("oh")
    while True:
        objective(np.random.default_rng(seed).uniform(*np.transpose(bounds), (7, len(bounds))))
"""


def compare(images=SMALL, **options):
    options = {"classes": 4, "runs": 3, "evaluations": 300, "device": "cpu"} | options
    return gpuseg.compare(images, **options)


def timeless(records):
    return [record | {"ms": 0} for record in records]


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("criterion", ["mean", "kapur", "cross-entropy", "tsallis"])
@pytest.mark.parametrize("image", [SMALL[0], SMALL[0] * np.uint16(99)], ids=["8 bits", "16 bits"])
def test_a_record_is_what_segment_makes_of_its_thresholds(image, criterion, window):
    problem = {"classes": 4, "criterion": criterion, "window": window}
    best = gpuseg.segment(image, search="exact", repair=False, device="cpu", **problem)
    for run in compare(image, search=["de", "exact"], **problem):
        again = gpuseg.segment(image, threshold=run["thresholds"], device="cpu", **problem)
        assert [run["score"], run["optimum"]] == pytest.approx([again.score, best.score], rel=1e-13)
        assert run["gap"] == pytest.approx(1 - again.score / best.score, abs=1e-12)
        spent, scores = np.transpose(run["history"])
        assert (np.diff(spent) > 0).all() and (np.diff(scores) > 0).all()
        assert scores[-1] == pytest.approx(run["score"], rel=1e-15)
        if image.dtype == np.uint8:
            means = [int(image[again.labels == label].mean() + 0.5) for label in range(4)]
            painted = np.array(means, np.uint8)[again.labels]
            assert run["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(image, painted))
            assert run["ssim"] == pytest.approx(metrics.structural_similarity(image, painted))


def test_every_optimiser_gets_the_budget_and_starts_at_random():
    records = compare(CAMERA, classes=5, search=OPTIMISERS, runs=8, evaluations=3000)
    for name in OPTIMISERS:
        own = [run for run in records if run["search"] == name]
        assert {run["evaluations"] for run in own} == {2998 if name == "ssga" else 3000}
        assert len({run["history"][0][1] for run in own}) == 8
        assert np.median([run["gap"] for run in own]) < 1e-3
    assert {(*run["thresholds"],) for run in records if not run["gap"]} == {(46, 100, 145, 182)}


def test_a_seed_repeats_its_run_whatever_is_launched_with_it(device, monkeypatch):
    options = {"search": "pso", "device": device}
    together = timeless(compare(seed=5, **options))
    assert timeless(compare({"image 1": SMALL[1]}, seed=7, runs=1, **options)) == together[-1:]
    monkeypatch.setattr(launcher, "_LAUNCH_BYTES", 1)
    monkeypatch.setattr(launcher, "LAUNCH_STEPS", 4)
    monkeypatch.setattr("gpuseg.comparison.study._PICTURES_AT_ONCE", 1)
    assert timeless(compare(seed=5, **options)) == together


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        {"search": [*comparison.SEARCHES, "exact"], "classes": [2, 5, 32]},
        {"search": "de", "criterion": "tsallis", "window": 3, "classes": [3, 32], "particles": 41},
    ],
)
def test_both_devices_give_the_same_records(options):
    images = [image[::3, ::3] for image in SMALL]
    found, expected = (
        compare(images, device=on, evaluations=130, **options) for on in ("cuda", "cpu")
    )
    assert all(run["status"] == "ok" for run in found)
    assert timeless(found) == timeless(expected)


def test_the_gpu_s_speed_up_is_shown(device):
    arguments = "--classes", 3, "--search", "de", "--runs", 2, "--evaluations", 60
    output = invoke("compare", save("x.png", SMALL[0]), *arguments, "--device", device).stdout
    assert ("ms on one CPU core" in output) == (device == "cuda")


def test_a_function_gets_the_problem_and_is_stopped_at_the_budget():
    seen = []

    def greedy(objective, bounds, evaluations, seed):
        seen.extend([bounds, evaluations, objective([182.4, 45.5, 100, 145]), objective([9] * 4)])
        while True:
            try:
                seen.append(len(objective(np.tile([-5, 60, 90, 999], (40, 1)))))
            except Exception:
                pytest.fail("the end of the budget must pass an optimiser's own handlers")

    (run,) = compare(CAMERA, classes=5, search=greedy, runs=1, evaluations=100)
    assert seen == [[(0, 255)] * 4, 100, run["optimum"], 0, 40, 40]
    assert (run["search"], run["evaluations"], run["gap"]) == ("greedy", 100, 0)
    assert run["thresholds"] == [46, 100, 145, 182]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda objective: None, "never called"),
        (lambda objective: objective([1, 2]), r"test_compare.py:"),
        (lambda objective: objective([1, 2, np.nan]), "NaN"),
    ],
)
def test_a_function_that_misuses_the_objective(call, said):
    (run,) = compare(SMALL[0], search=lambda objective, *_: call(objective), runs=1)
    assert said in run["message"] and run["score"] is None


def test_the_command_loses_no_run_to_a_fault():
    save("in/a.png", SMALL[0]), save("in/few.png", pictures.TWO), Path("in/bad.png").touch()
    segment("in/a.png")
    Path("mine.py").write_text(MINE)
    arguments = "compare", "in", "--classes", "3,4", "--search", "pso,mine.py,exact", "--runs", 3
    for _ in range(2):  # Its own outputs may be replaced.
        done = invoke(*arguments, "--report", "r.csv", "--plot", "p.svg", "--device=cpu", code=1)
    rows = [*csv.DictReader(Path("r.csv").read_text().splitlines())]
    failures = [row["message"] for row in rows if row["message"]]
    assert len(rows) - len(failures) == 2 * (3 + 2 + 1) and len(failures) == 6
    assert failures.count("mine.py:5: KeyError: 'oh'") == 2
    assert "too few for 4 classes" in failures[-1]
    assert [len(row["thresholds"].split()) for row in rows if row["search"] == "exact"] == [2, 3]
    assert done.stdout.count("| mine.py ") == 3 and "Friedman" in done.stdout
    assert "mine.py" in Path("p.svg").read_text()


def test_the_report_holds_the_records_of_the_function():
    path = str(save("x.png", np.dstack([SMALL[0], SMALL[0].T, SMALL[0]])))
    arguments = "--classes", 4, "--runs", 3, "--evaluations", 300, "--window", 3, "--device", "cpu"
    assert not invoke("compare", path, *arguments, "-q", "--report", "r.json").output
    assert timeless(json.loads(Path("r.json").read_text())) == timeless(compare(path, window=3))


@pytest.mark.parametrize(
    "arguments",
    [
        *("--classes 3,x", "--classes 33", "--search pso,pso", "--search gwo", "--search none.py"),
        *("--evaluations 29", "--runs 0", "--window 2", "--plot x.png", "--report notes.csv"),
    ],
)
def test_wrong_usage(arguments):
    Path("notes.csv").write_text("mine")
    invoke("compare", save("x.png", SMALL[0]), *arguments.split(), code=2)


@pytest.mark.parametrize("shape", [(7, 7), (40, 53), (9, 2100)])
def test_psnr_and_ssim_are_scikit_image_s(shape):
    one, other = pictures.noise(shape), pictures.blobs(shape)
    for pair in (one, other), (one, 255 - one), (one | 250, one // 128 * 255):
        expected = metrics.peak_signal_noise_ratio(*pair), metrics.structural_similarity(*pair)
        assert fidelity(*pair) == pytest.approx(expected, abs=1e-6)
    assert fidelity(one[:6], one[:6]) == (None, None)


@pytest.mark.parametrize("columns", [3, 4, 7, 8])
def test_the_rank_tests_are_scipy_s(columns):
    table = np.random.default_rng(columns).integers(0, 6, (30, columns)) + np.arange(columns) // 2
    means, p = ranks.friedman_test(table)
    assert p == pytest.approx(stats.friedmanchisquare(*table.T).pvalue)
    assert means == pytest.approx(stats.rankdata(table, axis=1).mean(axis=0))
    one, other = table[:, 0], table[5:, -1]
    theirs = stats.mannwhitneyu(one, other, method="asymptotic")
    expected = pytest.approx(theirs.pvalue), theirs.statistic < 30 * 25 / 2
    assert ranks.rank_sum_test(one, other) == expected
    assert ranks.rank_sum_test(one * 0, other * 0)[0] == ranks.friedman_test(table * 0)[1] == 1
