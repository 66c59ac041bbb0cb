"""The parts of the quality suite for blank paper and for words."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from gpuseg.bench import blank, reading
from gpuseg.bench.harness import BenchSettings


def test_blank_squares_keep_clear_of_ink_and_of_each_other():
    ink = np.zeros((200, 700), bool)
    ink[100, 195] = True  # Just outside the first square.
    image = np.broadcast_to(np.arange(700) // 4, ink.shape)
    methods = {"left": lambda square: square < 80, "none": lambda square: square < 0}
    (table,) = blank.tables(methods, [(image, ink)])
    assert table.title.startswith("2 squares")
    assert table.rows == [["left", "50", "25.0"], ["none", "100", "0.0"]]
    assert not list(blank.tables(methods, [(image, ~ink)]))


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_words_are_counted_and_readings_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSEG_CACHE", str(tmp_path))
    for folder in "images", "words":
        (tmp_path / "receipts" / folder).mkdir(parents=True)
    receipt = Image.new("L", (500, 80), 240)
    ImageDraw.Draw(receipt).text((20, 20), "Total cash 12.50", 20, ImageFont.load_default(36))
    receipt.save(tmp_path / "receipts/images/1.png")
    (tmp_path / "receipts/words/1.txt").write_text("TOTAL CASH 12.50 CHANGE")

    def shares():
        table = reading.table({"erased": lambda page: page < 0}, BenchSettings(data=tmp_path))
        return [float(row[-1]) for row in table.rows]

    erased, untouched = shares()
    assert erased == 0 and untouched == 75
    for kept in (tmp_path / "tesseract").iterdir():
        kept.write_text("")
    assert shares() == [0, 0]
