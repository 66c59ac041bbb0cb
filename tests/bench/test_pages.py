"""The parts of the quality suite that need no ground truth of their own."""

import shutil

import numpy as np
import pytest

from gpuseg.bench import blank, printed, reading
from gpuseg.bench.harness import BenchSettings

needs_fonts = pytest.mark.skipif(
    bool(printed.missing_fonts()), reason="needs DejaVu and Liberation"
)


def test_blank_squares_keep_clear_of_ink_and_of_each_other():
    ink = np.zeros((200, 700), bool)
    ink[100, 195] = True  # Just outside the first square.
    image = np.broadcast_to(np.arange(700) // 4, ink.shape)
    methods = {"left": lambda square: square < 80, "none": lambda square: square < 0}
    (table,) = blank.tables(methods, [(image, ink)])
    assert table.title.startswith("2 squares")
    assert table.rows == [["left", "50", "25.0"], ["none", "100", "0.0"]]
    assert not list(blank.tables(methods, [(image, ~ink)]))


@needs_fonts
def test_pages_are_seeded():
    first, again = (list(printed.pages(range(1))) for _ in range(2))
    assert [page.kind for page in first] == list(printed.KINDS)
    for one, other in zip(first, again, strict=True):
        assert one.words == other.words and np.array_equal(one.pixels, other.pixels)


@needs_fonts
@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_words_are_counted_and_readings_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSEG_CACHE", str(tmp_path))
    monkeypatch.setattr(printed, "KINDS", {"clean": printed.KINDS["clean"]})

    def shares():
        table = reading.table({"erased": lambda page: page < 0}, BenchSettings(quick=True))
        return [float(row[-1]) for row in table.rows]

    erased, untouched = shares()
    assert erased == 0 and untouched > 95
    for kept in (tmp_path / "tesseract").iterdir():
        kept.write_text("")
    assert shares() == [0, 0]
