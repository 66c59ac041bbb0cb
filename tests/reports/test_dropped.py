"""What clean-up removed: its share, its warning, and its place in the HTML report."""

import csv
import re
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg.reports.pictures import views
from tests.command import save, segment, white
from tests.pictures import TWO
from tests.reports.test_pictures import BLANK, cards, names, rgb, run, thumbnail
from tests.systems import IS_WINDOWS

pytestmark = pytest.mark.usefixtures("folder")


def specks(count):
    """A square of 400 pixels, and `count` of 16 below it."""
    image = np.full((128, 128), 20, np.uint8)
    image[10:30, 10:30] = 220
    for index in range(count):
        y, x = 64 + index // 10 * 12, 4 + index % 10 * 12
        image[y : y + 4, x : x + 4] = 220
    return image


def test_the_share_is_of_the_thresholded_objects_whatever_is_filled(device):
    image = specks(5)
    image[15:20, 15:20] = 20
    result = gpuseg.segment(image, device=device, min_size=17, fill_holes=True)
    assert (result.dropped, result.message) == (80 / 455, "")
    negative = gpuseg.segment(255 - image, device=device, min_size=17, object="dark")
    assert negative.dropped == result.dropped
    assert gpuseg.segment(image, device=device).dropped == 0


def test_the_option_that_the_warning_names_keeps_the_marks():
    sharp, blurred = np.zeros((2, 200, 200))
    sharp[20:24, 20:180] = blurred[60:180:20, 20:180] = 1
    ghost = ndimage.gaussian_filter(blurred, 2.5)
    save("x.png", np.rint(230 - 180 * sharp - 150 * ghost / ghost.max()).astype(np.uint8))
    options = "x.png", "--flatten=12", "--object=dark", "--min-edge=90", "--min-size=4"
    (record,) = segment(*options)
    assert record["dropped"] > 0.5 and white("x_seg.png")[blurred > 0].all()
    remedy = re.search(r"removed \d+% .* try ([^;]*)", record["message"])[1]
    assert remedy in run(*options)
    (record,) = segment(*options, *remedy.split())
    assert (record["dropped"], record["message"]) == (0, "")
    assert not white("x_seg.png")[blurred > 0].any()


def test_new_columns_come_last():
    run(save("x.png", specks(25)), "--min-size=17", "--report=run.csv")
    (row,) = csv.DictReader(Path("run.csv").read_text().splitlines())
    assert float(row["dropped"]) == 0.5
    assert {"dropped", "fill_holes"} <= set(list(row)[list(row).index("total_ms") + 1 :])


@pytest.mark.parametrize("more", [0, 16])  # From 16 files on, worker processes make the cards.
def test_the_report_puts_them_first_and_shows_the_marks(more):
    for name, image in ("a", specks(0)), ("b", BLANK), ("c", specks(5)), ("d", specks(40)):
        save(f"in/{name}.png", image)
    for index in range(more):
        save(f"in/z{index}.png", TWO)
    run("in", "-o", "out", "--min-size=17", "--jobs=2", "--report=run.html")
    assert [Path(name).stem for name in names()[:2]] == ["d", "c"]
    mask = thumbnail(cards()[0])[:, -128:]
    is_marked = abs(mask - views.DROPPED_COLOUR).sum(axis=2) < 200
    assert is_marked[64:][specks(40)[64:] > 100].mean() > 0.8 and not is_marked[:60].any()
    assert "61.5% removed" in cards()[0]
    page = Path("run.html").read_text()
    assert page.rindex("<article") < page.index("Stage times")


def test_links_are_relative_and_quoted():
    name = "a b#%41&'é.png" if IS_WINDOWS else 'javascript:a "b" <i>#?%41&\'é.png'
    save(name, TWO)
    Path("reports").mkdir()
    run(name, "-o", "out", "--report=reports/run.html")
    links = re.findall('href="([^"]*)"', cards("reports/run.html")[0])
    assert all(re.fullmatch(r"\.\./[\w/%.]+", link, re.ASCII) for link in links)
    assert [unquote_to_bytes(link).decode() for link in links] == [f"../{name}", f"../out/{name}"]


@pytest.mark.parametrize("ink", [(220, 20, 30), (20, 30, 160), (20, 140, 40)])
def test_the_overlays_line_shows_beside_coloured_ink(ink):
    image = np.where(TWO[..., None] < 100, ink, 245).astype(np.uint8)
    segment(save("x.png", image), "--overlay", "--object=dark")
    inked, line, paper = rgb("x_seg_overlay.png")[9, 31:34]
    assert tuple(inked) == ink and abs(line - inked).max() > 150 and abs(line - paper).max() > 150
