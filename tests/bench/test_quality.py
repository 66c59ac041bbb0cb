"""The quality suite, on small sets whose scores are known."""

import itertools

import numpy as np
import pytest

from gpuseg.bench import quality
from gpuseg.bench.harness import BenchSettings, Skipped
from tests.command import save


def add_sample(folder, name, image, objects):
    save(folder / "images" / f"{name}.png", image.astype(np.uint8))
    save(folder / "masks" / f"{name}.png", objects)


def test_skipped_without_ground_truth_or_tesseract(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for data in None, tmp_path:
        with pytest.raises(Skipped, match=r"truth/SET.*needs Tesseract"):
            next(quality.run(BenchSettings(data=data)))


def test_sets_count_equally_and_ink_is_dark(tmp_path):
    pytest.importorskip("cv2")
    y, x = np.indices((96, 96))
    strokes = (y % 24 > 19) & (x > 8) & (x < 88)
    spots = np.hypot(y % 32 - 16, x % 32 - 16) < 7
    truth, page = tmp_path / "truth", np.where(strokes, 70, 170)
    add_sample(truth / "dibco_a", "one", page, strokes)
    add_sample(truth / "dibco_a", "two", page, strokes)
    add_sample(truth / "dibco_b", "half", page, strokes & (y < 48))
    add_sample(truth / "nuclei", "spots", np.where(spots, 150, 40), spots)

    clean, _, noisy, _, cells = (
        (table.columns, {row[0]: row[1:] for row in table.rows})
        for table in itertools.islice(quality.run(BenchSettings(device="cpu", data=tmp_path)), 5)
    )
    assert clean[0] == ["method", "dibco_a", "dibco_b", "mean"]
    assert clean[1]["Otsu"] == clean[1]["gpuseg"] == ["100.0", "66.7", "83.3"]
    assert float(noisy[1]["Otsu"][0]) < 95
    assert all(float(row[0]) > 85 for row in [*clean[1].values(), *cells[1].values()])
    assert "gpuseg --preset cells" in cells[1]


def test_losses_are_listed_worst_first():
    blank = np.zeros((1, 1))
    sets = {"set": [quality.Sample(name, blank, blank) for name in "abcd"]}
    scores = {"ours": {"set": [80.0, 90.0, 50.0, 70.0]}, "peer": {"set": [81.0, 85.0, 60.0, 70.0]}}
    table = quality._losses(sets, scores, "ours", "peer")
    assert table.rows == [
        ["set", "c", "50.0", "60.0", "-10.00"],
        ["set", "a", "80.0", "81.0", "-1.00"],
    ]
    assert "2 of 4" in table.title
