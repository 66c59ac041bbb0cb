"""`--overlay`, `--plot` and the HTML report."""

import base64
import io
import os
import re
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps
from scipy import ndimage

from gpuseg.images.encoder import Mask
from gpuseg.images.formats.jpeg import JpegDecoder
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.images.writer import MaskWriter
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane
from gpuseg.reports.pictures import page, views
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.command import (
    GPUSEG,
    environment,
    invoke,
    process,
    save,
    segment,
    tree,
    white,
    written_by_gpuseg,
)
from tests.pictures import TWO
from tests.systems import needs_dask, needs_posix, slashed

pytestmark = pytest.mark.usefixtures("folder")

RED = views.outline_colours(2)[0]
CROSS = ndimage.generate_binary_structure(2, 1)
BLANK = np.random.default_rng(0).normal(225, 4, (64, 64)).astype(np.uint8)


def rgb(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"), int)


def line(overlay):
    """Where a grey picture has colour."""
    return overlay.max(axis=-1) != overlay.min(axis=-1)


def run(*arguments, code=0):
    return invoke("segment", *arguments, "--device", "cpu", code=code).stderr


def cards(path="run.html"):
    return re.findall(r"<article.*</article>", Path(path).read_text())


def names(path="run.html"):
    return [slashed(re.search("<h3>(.*)</h3>", card)[1]) for card in cards(path)]


def thumbnail(card):
    return rgb(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', card)[1])))


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ([], 31),
        (["--invert"], 31),
        (["--object", "dark"], 32),
        (["--bits", 8], 31),
        (["--render", "labels", "--invert"], 31),
        (["--render", "mean", "--object", "dark"], 32),
        (["--render", "color"], 31),
    ],
)
def test_outline_runs_just_outside_the_object(options, column, device):
    segment(save("x.png", TWO, dpi=(400, 400)), "--overlay", *options, device=device)
    expected = np.dstack([TWO] * 3)
    expected[:, column] = RED
    assert np.array_equal(rgb("x_seg_overlay.png"), expected)
    assert written_by_gpuseg("x_seg_overlay.png")
    with Image.open("x_seg_overlay.png") as overlay:
        assert round(overlay.info["dpi"][0]) == 400


def test_outline_has_no_seams_between_strips(monkeypatch):
    monkeypatch.setattr(LIMITS, "cached_pixels", 200)
    monkeypatch.setattr("gpuseg.images.formats.png.write._STRIP_BYTES", 1500)
    segment(save("x.png", pictures.blobs((50, 67))), "--overlay")
    mask = np.pad(white("x_seg.png"), 1)
    beside = mask[:-2, 1:-1] | mask[2:, 1:-1] | mask[1:-1, :-2] | mask[1:-1, 2:]
    assert np.array_equal(line(rgb("x_seg_overlay.png")), beside > mask[1:-1, 1:-1])


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4", "f8"])
def test_deep_data_is_shown_over_its_range(dtype):
    segment(save("x.tif", pictures.deepen(TWO, dtype)), "--overlay")
    assert rgb("x_seg_overlay.png")[0, [0, 31, 63]].tolist() == [[0] * 3, list(RED), [255] * 3]


@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_colour_stays_colour(name):
    colour = np.dstack([TWO, TWO // 2, TWO // 4])
    segment(save(name, colour), "--overlay")
    assert rgb("x_seg_overlay.png")[9, 55] == pytest.approx([200, 100, 50], abs=3)


@pytest.mark.parametrize("classes", [2, 16, 32])
@pytest.mark.parametrize("width", [1, 2, 4100])
def test_a_palette_shows_what_rgb_does_to_within_one_grey(classes, width):
    pixels = np.random.default_rng(0).integers(0, 256, (300, width), "u1")
    mask = (np.add.outer(np.arange(300), np.arange(width)) // 9 % classes).astype("u1")
    drawn = mask, Drawing.labels(classes), Options(classes=classes)
    view = views.PageView(Plane(pixels), (0, 255), *drawn)
    plain, indexed = views.Outlined(view)[:].reshape(300, width, 3), views.Outlined(view, True)
    assert np.array_equal(line(plain), ndimage.grey_dilation(mask, footprint=CROSS) > mask)
    assert np.abs(indexed.palette[indexed[:]].astype(int) - plain).max() == 1


def test_holes_show_chequers_and_strokes_in_alpha_show():
    strokes = np.zeros((64, 64, 4), np.uint8)
    strokes[:, 32:, 3] = 255
    holed = TWO.astype("f4")
    holed[:16, :16] = np.nan
    segment(save("a.png", strokes), save("b.tif", holed), "--overlay")
    for name in "ab":
        assert set(rgb(f"{name}_seg_overlay.png")[:16, :16].flat) == {140, 170}
    assert not rgb("a_seg_overlay.png")[:, 40:].any()


def test_each_boundary_has_its_own_colour():
    steps = np.arange(0, 256, 16, np.uint8).repeat(4)[None].repeat(8, axis=0)
    segment(save("x.png", steps), "--overlay", "--classes", 16, "--window", 1, "--search", "exact")
    overlay = rgb("x_seg_overlay.png")[0]
    assert np.flatnonzero(line(overlay)).tolist() == list(range(3, 60, 4))
    assert len(np.unique(overlay[line(overlay)], axis=0)) == 15


def test_a_stack_gets_a_stack_of_overlays():
    save("x.tif", np.stack([TWO, TWO.T]), imagej=True)
    segment("x.tif", "--overlay", "--format", "npy", "-o", "out")
    first, second = line(tifffile.imread("out/x_overlay.tif"))
    assert first[:, 31].all() and first.sum() == 64
    assert np.array_equal(second, first.T)


def test_an_overlay_is_never_held_whole():
    pixels = np.broadcast_to(np.arange(4000, dtype="u2"), (3000, 4000))
    mask = np.zeros((3000, 500), np.uint8)
    view = views.PageView(Plane(pixels), (0, 4000), mask, Drawing((0, 1), 0, True), Options())
    info = PageInfo(4000, 3000, pixels.dtype)
    tracemalloc.start()
    with (
        open("x.png", "wb") as file,
        MaskWriter(file, "png", Metadata(), [info]) as w,
    ):
        w.write(Mask(views.Outlined(view), 4000, 24))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24e6 < views.Outlined(view).nbytes


def test_overlays_are_not_segmented_again():
    save("d/x.png", TWO)
    segment("d/x.png", "--overlay")
    before = tree()
    assert segment(*before, "--overlay").values("status") == ["ok", "skipped", "skipped"]
    assert tree() == before
    assert segment("d", "-o", "out").values("input") == ["d/x.png"]


def test_an_overlay_spares_other_files():
    save("x.png", TWO)
    drawn = save("m_overlay.png", TWO.T).read_bytes()
    assert "--force" in segment("x.png", "-o", "m.png", "--overlay", code=1).stderr
    assert tree() == ["m_overlay.png", "x.png"]
    assert "an input" in run("m_overlay.png", "-o", "m.png", "--overlay", "--force", code=1)
    assert Path("m_overlay.png").read_bytes() == drawn
    segment("x.png", "-o", "m.png", "--overlay", "--force")
    assert written_by_gpuseg("m_overlay.png")


def test_an_overlay_spares_another_inputs_mask():
    save("d/x.png", TWO)
    save("d/x_overlay.png", TWO.T)
    assert segment("d", "--overlay", code=1).values("status") == ["error", "ok"]
    assert np.array_equal(white("d_seg/x_overlay.png"), TWO.T > 100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--overlay", "-o", "-"], "beside the mask"),
        (["--plot", "p.txt"], ".svg"),
        (["--plot", "x.png"], "overwrite an input"),
        (["--plot", "x_seg.png"], "overwrite a mask"),
        (["--plot", "x_seg_overlay.png", "--overlay"], "overwrite an overlay"),
        (["--plot", "p.png", "y.png"], "one input"),
    ],
)
def test_refused_before_anything_is_written(arguments, cause):
    pytest.importorskip("matplotlib")
    save("x.png", TWO), save("y.png", TWO)
    assert cause in run("x.png", *arguments, code=2)
    assert tree() == ["x.png", "y.png"]


def test_only_the_plot_needs_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "install matplotlib" in run(save("x.png", TWO), "--plot", "p.png", code=2)
    assert tree() == ["x.png"]
    run("x.png", "--overlay", "--report", "run.html")


def test_matplotlib_is_advised_for_the_running_interpreter(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr(sys, "executable", "/my env/python3")
    said = run(save("x.png", TWO), "--plot", "p.png", code=2)
    assert '"/my env/python3" -m pip install matplotlib' in said


def test_a_plain_run_imports_no_pictures():
    save("x.png", TWO)
    done = process("segment", "x.png", "--device", "cpu", PYTHONPROFILEIMPORTTIME="1")
    assert b"gpuseg.batch.file.job" in done.stderr
    assert not re.search(rb"matplotlib|file.illustration|reports.(pictures|scores)", done.stderr)


@pytest.fixture
def plotted(monkeypatch):
    """Runs the command, and gives the plot's data and figure without rendering it."""
    plot = pytest.importorskip("gpuseg.reports.pictures.plot")

    def call(*arguments, device="cpu"):
        kept = []
        monkeypatch.setattr(plot, "write_plot", lambda path, data, gates: kept.append(data))
        segment(*arguments, "--plot", "p.png", device=device)
        return kept[0], plot.draw(kept[0])

    return call


def words(figure):
    return "\n".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_surface_peaks_at_the_exact_threshold(plotted, classes, device):
    save("x.png", pictures.blobs((64, 64)))
    data, figure = plotted("x.png", "--search", "exact", "--classes", classes, device=device)
    assert np.nanmax(data.surface) == pytest.approx(data.record["score"])
    for pair in data.record["thresholds"]:
        assert data.surface[pair["grey"], pair["mean"]] == pytest.approx(data.record["score"])
    assert "no generations" in words(figure)


def test_the_plot_shows_the_swarm_and_its_progress(plotted, device):
    save("x.tif", pictures.blobs((2, 64, 64)))
    data, figure = plotted("x.tif", "--particles", 9, "--steps", 5, device=device)
    *_, surface, convergence = figure.axes
    assert len(surface.collections[0].get_offsets()) == 9
    curve = convergence.lines[0].get_ydata()
    assert len(curve) == 6 and 0.5 < curve[-1] / data.record["score"] < 1 + 1e-9
    assert "first of 2 pages" in words(figure)


@pytest.mark.parametrize(
    ("pixels", "options", "saying"),
    [
        (np.full((1, 1), 7, "u1"), [], "constant image"),
        (np.full((4, 9), np.nan), [], "Every pixel was left out"),
        (TWO, ["--threshold", "-5,300"], "was given"),
        (pictures.blobs((2, 30, 30)), ["--share", "file"], "is shared"),
    ],
)
def test_the_plot_says_why_a_chart_is_missing(plotted, pixels, options, saying):
    assert saying in words(plotted(save("x.tif", pixels), *options)[1])


@pytest.mark.filterwarnings("error::UserWarning")
@needs_posix("file names")
def test_the_plot_takes_any_name():
    pytest.importorskip("matplotlib")
    name = save(os.fsdecode(b"$\\bad{$ \xff\xe6\xbc\xa2\n.png"), pictures.blobs((40, 40)))
    run(name, "--plot", "p.png")
    assert written_by_gpuseg("p.png")
    assert rgb("p.png").std() > 20


def test_the_page_puts_doubtful_results_first():
    save("d/a.png", TWO), save("d/b.png", BLANK), save("d/c.tif", np.stack([TWO, TWO * 0]))
    Path("d/z.png").write_text("text")
    run("d", "--report", "run.html", code=1)
    stack = "d/c.tif <small>page {}</small>".format
    assert names() == ["d/z.png", "d/b.png", stack(1), "d/a.png", stack(0)]
    sound = cards()[3]
    assert "threshold grey 50" in sound
    assert thumbnail(sound)[30, 16::32, 0] == pytest.approx([50, 200, 0, 255], abs=6)
    text = Path("run.html").read_text()
    assert "<span>decode</span>" in text
    assert not re.search('(src|(?<!<a )href)="(?!data:)', text)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("side", [300, 601, 2051])
def test_a_jpegs_thumbnail_needs_no_whole_decoding(side, colour, orientation, device, monkeypatch):
    grey = np.asarray(Image.fromarray(pictures.blobs((12, 16))).resize((side, side * 3 // 4)))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    save("x.jpg", np.dstack([grey, grey // 2, 255 - grey]) if colour else grey, exif=exif)
    with Image.open("x.jpg") as image:
        ImageOps.exif_transpose(image).save("y.png")
    read, pages = JpegDecoder.read, []
    monkeypatch.setattr(JpegDecoder, "read", lambda *given: pages.append(read(*given)) or pages[-1])
    invoke("segment", "x.jpg", "y.png", "--report", "run.html", "--device", device)
    assert [isinstance(page, np.ndarray) for page in pages] == [device == "cpu"]
    one, other = map(thumbnail, cards())
    assert np.abs(one - other).mean() < 3


def test_a_dim_thumbnail_is_brightened():
    run(save("x.png", TWO // 5), "--report", "run.html")
    assert thumbnail(cards()[0])[30, [16, 48], 0] == pytest.approx([40, 160], abs=6)


@needs_posix("file names")
def test_names_stay_text_on_the_page():
    save(os.fsdecode(b'd/<b>&"\xff\n.png'), TWO)
    run("d", "--report", "run.html")
    assert names() == ["d/&lt;b&gt;&amp;&quot;\\xff\\n.png"]


def test_a_full_page_drops_the_least_doubtful(monkeypatch):
    monkeypatch.setattr(page, "_MOST_CARDS", 3)
    monkeypatch.setattr(page, "_CARDS_PER_GROUP", 1)
    for name in "abcd":
        save(f"d/{name}.png", TWO)
    save("d/e.png", BLANK)
    run("d", "--report", "run.html")
    assert names() == ["d/e.png", "d/a.png", "d/b.png"]
    assert "The 2 least doubtful" in Path("run.html").read_text()


@needs_posix("signals")
def test_the_page_survives_ctrl_c():
    data = save("x.png", pictures.blobs((200, 200))).read_bytes()
    os.mkdir("d")
    for number in range(600):
        Path(f"d/{number:03}.png").write_bytes(data)
    command = [*GPUSEG, "segment", "d", "--device", "cpu", "--jobs", "1", "--report", "run.html"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as running:
        while running.poll() is None and not os.path.exists("d_seg/020.png"):
            time.sleep(0.005)
        running.send_signal(signal.SIGINT)
    assert running.returncode == 130
    assert 0 < len(cards()) < 600
    assert re.search(r"interrupted after \d+ of 600 files", Path("run.html").read_text())


@needs_dask
def test_pictures_come_back_from_a_cluster():
    distributed = pytest.importorskip("distributed")
    save("d/a.png", TWO), save("d/b.png", TWO.T)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run("d", "--overlay", "--report", "run.html", "--scheduler", cluster.scheduler_address)
    assert [thumbnail(card).shape for card in cards()] == [(64, 132, 3)] * 2
    assert line(rgb("d_seg/b_overlay.png"))[31].all()
