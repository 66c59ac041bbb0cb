"""`gpuseg score` and its measures."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from skimage import metrics

from gpuseg.scoring import dibco
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.command import invoke, process, save, segment
from tests.systems import slashed

pytestmark = pytest.mark.usefixtures("folder")

TRUTH = np.zeros((16, 16), bool)
TRUTH[2:6, 2:6] = True
FOUND = np.roll(TRUTH, 1, axis=1)  # 12 hits, 4 misses and 4 false alarms.
# The 24 neighbours lie at distances of 1, root 2, 2, root 5 and root 8.
ALL_WEIGHTS = 4 + 4 / 2**0.5 + 4 / 2 + 8 / 5**0.5 + 4 / 8**0.5


def mask(path, pixels):
    return save(path, pixels.astype(np.uint8) * 255)


def score(*arguments, code=0):
    result = invoke("score", *arguments, "--report", "r.json", code=code)
    return json.loads(Path("r.json").read_text(), parse_constant=pytest.fail), result


def test_measures_worked_by_hand():
    found = TRUTH.copy()
    found[12, 12] = found[0, 15] = True  # In the open, and in a corner with 8 neighbours.
    found[2, 2] = False  # The square's corner, with 8 neighbours in the square.
    quarter = (2 + 1 / 2**0.5 + 2 / 2 + 2 / 5**0.5 + 1 / 8**0.5) / ALL_WEIGHTS
    drd = 1 + 2 * quarter
    expected = 3000 / 33, 1500 / 17, 1500 / 16, 1500 / 18, 10 * math.log10(256 / 3), drd, drd
    assert dibco.compare(found, TRUTH) == pytest.approx(expected)


def test_only_the_full_count_of_blocks_sees_their_last_row():
    truth = TRUTH.copy()
    truth[15, 12] = True
    found = truth.copy()
    found[10, 3] = True
    assert dibco.compare(found, truth)[-2:] == pytest.approx((1, 0.5))


@pytest.mark.parametrize("shape", [(64, 64), (61, 83), (9, 200)])
def test_measures_equal_doxapys(shape, monkeypatch):
    doxapy = pytest.importorskip("doxapy")
    monkeypatch.setattr(LIMITS, "cached_pixels", 250)
    truth = pictures.blobs(shape) > 120
    found = np.roll(truth, 1, axis=0) ^ (pictures.noise(shape) < 9)
    theirs = doxapy.calculate_performance(*(np.uint8(255) * ~ink for ink in (truth, found)))
    ours = dibco.compare(found, truth)
    expected = theirs["fm"], theirs["psnr"], theirs["drdm"]
    assert (ours.f_measure, ours.psnr, ours.drd) == pytest.approx(expected, rel=1e-5)


def test_what_would_be_infinite_is_null():
    mask("some.png", TRUTH), mask("none.png", TRUTH & False)
    fields = "f_measure", "precision", "recall", "psnr", "drd"
    for pair, expected in {
        ("some.png", "some.png"): [100, 100, 100, None, 0],
        ("none.png", "none.png"): [100, 100, 100, None, 0],
        ("some.png", "none.png"): [0, 0, 0, pytest.approx(10 * math.log10(16)), None],
    }.items():
        assert [score(*pair)[0][0][field] for field in fields] == expected


INSTANCES = TRUTH * np.arange(256).reshape(16, 16)
SOFT = np.where(TRUTH, 250, 0).astype("u1") + pictures.noise((16, 16)) % 6
ZEROS = np.zeros((16, 16), "u1")
STORED = {
    "one_bit.png": TRUTH,
    "ones.png": TRUTH.astype("u1"),
    "ones_and_twos.png": TRUTH.astype("u1") + 1,
    "left_out.png": np.where(np.arange(16) > 9, 255, TRUTH).astype("u1"),
    "labels.png": INSTANCES.astype("u1"),
    "many_labels.tif": (INSTANCES * 300).astype("u2"),
    "colours.png": np.dstack([INSTANCES, ZEROS, INSTANCES % 3]).astype("u1"),
    "soft.png": SOFT,
    "chances.npy": SOFT / 255,
    "alpha.png": np.dstack([ZEROS, TRUTH * np.uint8(255)]),
}


@pytest.mark.parametrize("name", STORED)
def test_however_the_truth_is_stored(name):
    assert score(mask("m.png", FOUND), save(name, STORED[name]))[0][0]["f_measure"] == 75


def test_dark_objects():
    paths = mask("m.png", ~FOUND), mask("t.png", ~TRUTH)
    assert score(*paths, "--object", "dark")[0][0]["iou"] == 60
    assert score(*paths)[0][0]["iou"] == pytest.approx(100 * 236 / 244)


def test_folders_match_by_stem_and_give_a_mean():
    mask("p/a_seg.png", FOUND), save("p/a.png", pictures.noise((16, 16))), mask("t/a.tif", TRUTH)
    mask("p/b.png", TRUTH), mask("t/b_GT.bmp", TRUTH)
    mask("p/sub/a.png", ~TRUTH), mask("t/sub/a_gt.png", TRUTH)
    records, result = score("p", "t")
    assert [(slashed(r["predicted"]), slashed(r["truth"]), r["f_measure"]) for r in records] == [
        ("p/a_seg.png", "t/a.tif", 75),
        ("p/b.png", "t/b_GT.bmp", 100),
    ]
    mean = result.stdout.splitlines()[-1]
    assert mean.split()[:5] == ["87.50", "87.50", "87.50", "80.00", "15.05"]
    assert mean.endswith("mean of 2; PSNR of the 1 finite")
    records, _ = score("p", "t", "-r", "--object=bright", "--truth-object=bright")
    assert [record["f_measure"] for record in records] == [75, 100, 0]


def test_scores_what_segment_wrote():
    save("d/x.png", pictures.TWO), mask("t/x.png", pictures.TWO_LABELS)
    segment("d", "--overlay")
    assert [record["f_measure"] for record in score("d_seg", "t")[0]] == [100]


@pytest.mark.parametrize("suffix", ["png", "tif", "pbm", "npy", "nii.gz"])
@pytest.mark.parametrize("is_truth_white", [False, True])
@pytest.mark.parametrize(
    ("is_dark", "options"),
    [(True, "--object dark"), (True, "--object dark --invert"), (False, "--invert")],
)
def test_a_mask_s_tag_says_how_its_objects_are_drawn(suffix, is_truth_white, is_dark, options):
    segment(mask("x.png", FOUND ^ is_dark), *options.split(), "--window", 1, "-o", f"m.{suffix}")
    mask("t.png", is_truth_white == TRUTH)
    is_told = is_truth_white or options != "--object dark --invert"
    given = [] if is_told else ["--truth-object", "dark"]
    assert score(f"m.{suffix}", "t.png", *given)[0][0]["f_measure"] == 75
    if is_told:
        assert score("t.png", f"m.{suffix}")[0][0]["f_measure"] == 75


@pytest.mark.parametrize("given", [[], ["--object", "dark"]])
def test_untagged_masks_of_opposite_polarity_are_refused(given):
    paths = mask("m.png", ~FOUND), mask("t.png", TRUTH)
    assert "--truth-object" in score(*paths, *given, code=1)[1].stderr
    assert score(*paths, "--object", "dark", "--truth-object", "bright")[0][0]["f_measure"] == 75


def test_stacks_go_page_by_page():
    records, _ = score(
        mask("m.tif", np.stack([FOUND, TRUTH])), mask("t.npy", np.stack([TRUTH] * 2))
    )
    assert [(record["page"], record["f_measure"]) for record in records] == [(0, 75), (1, 100)]


def test_each_bad_pair_gets_a_line_and_the_rest_are_scored():
    for name in "acdefg":
        mask(f"p/{name}.png", FOUND)
    mask("t/b.png", TRUTH), mask("t/c.png", TRUTH[:9]), mask("t/d.tif", np.stack([TRUTH] * 2))
    Path("t/e.png").write_bytes(b"")
    mask("t/f.png", TRUTH), mask("t/f.tif", TRUTH), mask("t/g.png", TRUTH)
    save("p/h.png", pictures.noise((16, 16)) // 2 + 9), mask("t/h.png", TRUTH)
    records, result = score("p", "t", code=1)
    assert slashed(result.stderr).splitlines() == [
        "gpuseg: p/a.png: no ground truth in t matches it",
        "gpuseg: t/b.png: no mask in p matches it",
        "gpuseg: p/c.png: it is 16 x 16 pixels, but t/c.png is 16 x 9",
        "gpuseg: p/d.png: it has 1 page, but t/d.tif has 2",
        "gpuseg: t/e.png: the file is empty",
        "gpuseg: p/f.png: t/f.png and t/f.tif have the same stem; keep one",
        "gpuseg: p/h.png: it is not a mask: it has more than two values, and none is 0",
    ]
    assert [record["f_measure"] for record in records] == [None] * 6 + [75, None]


@pytest.mark.parametrize("render", ["grey", "labels", "mean", "color"])
@pytest.mark.parametrize("name", pictures.SAMPLE_NAMES)
def test_a_result_against_its_source_gets_psnr_and_ssim(name, render):
    source = save("x.png", image := pictures.sample(name))
    segment(source, "--classes", 5, "--render", "mean", "-o", "mean.png")
    segment(source, "--classes", 5, "--render", render, "-o", "m.png")
    (record,), result = score("m.png", source)
    pair = image, pictures.read("mean.png")
    expected = metrics.peak_signal_noise_ratio(*pair), metrics.structural_similarity(*pair)
    assert (record["psnr"], record["ssim"]) == pytest.approx(expected)
    assert record["f_measure"] is None and "SSIM" in result.stdout


def test_a_picture_is_never_scored_as_a_mask():
    segment(save("x.png", pictures.sample("camera.png")), "-o", "m.png")
    assert "the result first" in score("x.png", "m.png", code=1)[1].stderr
    assert "no result" in score("x.png", "x.png", code=1)[1].stderr


def test_a_source_that_looks_like_a_mask_can_be_named():
    (record,), _ = score(mask("m.png", TRUTH), save("soft.png", SOFT), "--source")
    assert record["psnr"] > 40 and record["f_measure"] is None


def test_wrong_usage():
    mask("p/a.png", FOUND)
    Path("empty").mkdir()
    assert "two folders" in invoke("score", "p", "p/a.png", code=2).stderr
    assert "no images" in invoke("score", "p", "empty", code=2).stderr
    assert ".csv" in invoke("score", "p", "p", "--report", "r.html", code=2).stderr


def test_reports_on_standard_output_and_as_csv():
    paths = mask("=m.png", FOUND), mask("t.png", TRUTH)
    done = process("score", *paths, "--report", "-")
    assert json.loads(done.stdout)["recall"] == 75
    assert b"F-measure" in done.stderr
    assert not invoke("score", *paths, "-q", "--report", "r.csv").output
    (row,) = csv.DictReader(Path("r.csv").read_text().splitlines())
    assert (row["predicted"], row["iou"]) == ("./=m.png", "60.0")
