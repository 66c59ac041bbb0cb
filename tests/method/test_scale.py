"""`--scale` enlarges a page before the threshold, and keeps its size on paper."""

import numpy as np
import pypdfium2
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.errors import UsageError
from gpuseg.method.planes import Plane
from gpuseg.system.limits import LIMITS
from tests import command, pictures
from tests.method.test_pages import banner, kinds_of_page, large_type, poster, scan
from tests.method.test_preparation import f_measure, grainy, page
from tests.stages import assert_same, run, run_batch

AUTO = {"preset": "document", "scale": "auto"}


def thin_type():
    return scan(0.8 * page()[1][:200, :200], 1)


def resized(image, scale):
    size = scale * image.shape[1], scale * image.shape[0]
    return np.asarray(Image.fromarray(image.astype("f4")).resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("scale", [2, 3, 8])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 1), (41, 70), (9, 700)])
def test_enlarging_is_bilinear(device, scale, shape):
    image = pictures.noise(shape)
    found = gpuseg.segment(image, device=device, scale=scale, threshold=127, window=1).labels
    smooth = resized(image, scale)
    is_clear = abs(smooth - 127.5) > 1.5
    np.testing.assert_array_equal(found[is_clear], smooth[is_clear] > 127.5)


def test_pixels_that_are_left_out_are_not_blended_in(device):
    roi = pictures.noise((40, 50)) > 60
    image = np.where(roi, 130, 0).astype(np.uint8)
    found = gpuseg.segment(image, device=device, scale=2, roi=roi, threshold=128, window=1)
    np.testing.assert_array_equal(found.labels, np.where(roi, 1, 255).repeat(2, 0).repeat(2, 1))
    assert found.left_out == (~roi).sum()


def test_auto_doubles_only_thin_strokes_that_have_greys(device):
    thin, bitonal = thin_type(), np.where(page()[1], 0, 255).astype(np.uint8)
    blank, noisy = scan(np.zeros((99, 99))), grainy(thin_type() // 2 + 60, 25)
    batch = [large_type(), thin, bitonal, blank, noisy, thin.T]
    found = run_batch(device, batch, **AUTO)
    for own, image, scale in zip(found, batch, [1, 2, 1, 1, 1, 2], strict=True):
        assert own.summary.preparation["scale"] == scale
        assert_same(own, run("cpu", image, preset="document", scale=scale))
    truth = resized(page()[1][:200, :200], 2) > 0.5
    assert f_measure(found[1].labels == 0, truth) > 85


def test_auto_leaves_a_page_of_many_pixels():
    image = np.tile(thin_type(), (16, 10))
    assert gpuseg.segment(image, device="cpu", **AUTO).labels.shape == image.shape


@pytest.mark.parametrize(("kind", "scale"), [(0, 2), (0, 3), (1, "auto"), (3, 2)])
@pytest.mark.parametrize("holes", [False, True])
def test_strips_and_devices_change_nothing(device, kind, scale, holes, monkeypatch):
    image = np.vstack([kinds_of_page()[kind][:, :120]] * 2)
    plane = Plane(image, roi=pictures.noise(image.shape) > 5 if holes else None)
    whole = run("cpu", plane, preset="document", scale=scale)
    assert whole.labels.size > image.size
    monkeypatch.setattr(LIMITS, "looped_pixels", 20_000)
    for budget in None, 1_500_000:
        assert_same(run(device, plane, budget=budget, preset="document", scale=scale), whole)


@pytest.mark.parametrize("scale", [2, 4])
def test_panels_and_banners_stay_black(scale):
    for image, solid in (scan(poster()[0]), np.s_[600:670, 110:180]), (banner()[0], np.s_[:12]):
        labels = gpuseg.segment(image, device="cpu", preset="print", scale=scale).labels
        assert not labels[::scale, ::scale][solid].any()


def test_lengths_that_are_given_are_in_the_pixels_of_the_input():
    image = np.full((60, 60), 200, np.uint8)
    image[10:14, 10:14] = image[30:38, 30:38] = 20
    found = gpuseg.segment(image, device="cpu", object="dark", scale=3, min_size=40, flatten=12)
    assert (found.labels[36, 36], found.labels[100, 100]) == (1, 0)
    assert found.preparation["flatten_radius"] == pytest.approx(36, abs=3)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "auto"},
        {"scale": 0},
        {"scale": 9},
        {"scale": 1.5},
        {"scale": 2, "measure": True},
        {"scale": 2, "preset": "nuclei"},
        AUTO | {"volume": True},
    ],
)
def test_what_cannot_be_enlarged_is_refused(options):
    with pytest.raises(UsageError, match="scale"):
        gpuseg.segment(np.stack([thin_type()] * 2), device="cpu", **options)


def test_a_mask_has_a_finer_resolution_but_its_pictures_do_not(device, folder):
    Image.fromarray(thin_type()).save("x.jpg", dpi=(150, 150))
    flags = "x.jpg", "--preset=print", "--scale=auto", "--overlay", "--skip-existing"
    command.invoke("segment", *flags, f"--device={device}", "--report=run.html")
    with Image.open("x_seg.png") as mask, Image.open("x_seg_overlay.png") as overlay:
        assert (mask.size, overlay.size) == ((400, 400), (200, 200))
        assert mask.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    written = (folder / "x_seg.png").stat().st_mtime_ns
    command.invoke("segment", *flags, "--device=cpu")
    assert (folder / "x_seg.png").stat().st_mtime_ns == written


@pytest.mark.parametrize(("share", "sides"), [("page", [400, 200, 400]), ("file", [400] * 3)])
def test_each_page_of_a_tiff_has_its_own_scale(folder, share, sides):
    pages = np.stack([thin_type(), large_type()[:200, :200], thin_type()])
    pages[1] = pages[1] if share == "page" else pages[0]
    tifffile.imwrite("x.tif", pages, photometric="minisblack", resolution=(100, 100))
    command.segment("x.tif", "--preset=document", "--scale=auto", f"--share={share}")
    with tifffile.TiffFile("x_seg.tif") as mask:
        assert [own.shape[0] for own in mask.pages] == sides
        assert [2 * own.resolution[0] for own in mask.pages] == sides


@pytest.mark.parametrize("saving", [{"dpi": (100, 100)}, {}])
def test_a_pdf_is_enlarged_by_default_and_keeps_its_size_on_paper(folder, saving):
    Image.fromarray(thin_type()).save("x.png", **saving)
    for flags, side in ((), 400), (("--scale=1",), 200), (("--measure=x.csv",), 200):
        command.segment("x.png", "--preset=document", "-o", "x.pdf", *flags)
        with pypdfium2.PdfDocument("x.pdf") as book:
            assert book[0].get_width() == pytest.approx(144 if saving else 48, abs=0.01)
            assert next(book[0].get_objects()).get_px_size() == (side, side)


def test_a_stack_gets_smaller_pixels_and_needs_one_scale(folder):
    pages = np.stack([thin_type()] * 2)
    tifffile.imwrite("x.ome.tif", pages, metadata={"axes": "ZYX", "PhysicalSizeX": 0.5})
    command.segment("x.ome.tif", "--scale=2", "-o", "m.tif")
    with tifffile.TiffFile("m.tif") as mask:
        assert mask.series[0].shape == (2, 400, 400) and 'SizeX="0.25"' in mask.ome_metadata
    records = command.segment("x.ome.tif", "--preset=document", "--scale=auto", code=1)
    assert "give --scale a number" in records[0]["message"]


def test_a_map_is_refused(folder):
    tifffile.imwrite("x.tif", thin_type(), extratags=[(33550, "d", 3, (1.0, 1.0, 0.0))])
    assert "stated places" in command.segment("x.tif", "--scale=2", code=1)[0]["message"]


def test_a_vast_page_is_enlarged_strip_by_strip(folder, monkeypatch):
    image = np.tile(thin_type(), (6, 2))
    tifffile.imwrite("x.tif", image, tile=(64, 64), compression="zlib")
    monkeypatch.setattr(LIMITS, "vast_bytes", 1000)
    monkeypatch.setattr(LIMITS, "strip_bytes", 40_000)
    command.segment("x.tif", "--scale=3", "-o", "m.tif")
    expected = gpuseg.segment(image, device="cpu", scale=3).labels
    np.testing.assert_array_equal(tifffile.imread("m.tif") > 0, expected)


def test_a_run_of_many_files_doubles_some_and_not_others(device, folder):
    images = [thin_type()[:96, :96], large_type()[:96, :96]]
    (folder / "in").mkdir()
    for number in range(18):
        Image.fromarray(images[number % 2]).save(f"in/{number}.png")
    command.segment("in", "-o", "out", "--preset=print", "--scale=auto", "--jobs=2", device=device)
    expected = [gpuseg.segment(image, device="cpu", **AUTO).labels for image in images]
    assert [len(labels) for labels in expected] == [192, 96]
    for number in range(18):
        np.testing.assert_array_equal(command.white(f"out/{number}.png"), expected[number % 2])


def test_the_pages_of_a_pdf_are_enlarged_into_files_of_their_own(folder):
    first, second = Image.fromarray(thin_type()), Image.fromarray(large_type())
    first.save("x.pdf", save_all=True, append_images=[second], quality=95)
    command.segment("x.pdf", "--preset=document", "--scale=auto", "--format=png", "-o", "out")
    assert [command.white(path).shape for path in sorted(folder.glob("out/*"))] == [(400, 400)] * 2
