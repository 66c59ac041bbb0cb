"""Inputs that trip thresholding tools, from file to mask, on both back ends."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import gpuseg
from tests import command, pictures
from tests.command import save, tree, white
from tests.data import DATA, needs_data
from tests.pictures import TWO, TWO_LABELS

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def segment(device):
    return lambda *arguments, code=0: command.segment(*arguments, code=code, device=device)


def noisy(picture, sd, seed=0):
    return picture + np.random.default_rng(seed).normal(0, sd, picture.shape)


def test_constant_and_tiny_images(segment):
    images = [np.full((9, 9), 7), np.full((9, 9), 200), TWO[:1, :1], TWO[:1], TWO[:1].T]
    for number, image in enumerate(images):
        save(f"d/{number}.png", image.astype(np.uint8))
    records = segment("d")
    assert records.values("status") == ["constant"] * 3 + ["ok"] * 2
    assert records[0]["thresholds"] == [] and "only one level" in records.stderr
    assert not white("d_seg/0.png").any() and white("d_seg/1.png").all()
    assert (white("d_seg/3.png") == TWO_LABELS[:1]).all()
    assert (white("d_seg/4.png") == TWO_LABELS[:1].T).all()
    segment("d", "--object", "bright")
    assert not white("d_seg/1.png").any()
    segment("d", "--object", "dark")
    assert white("d_seg/0.png").all()


@pytest.mark.parametrize("values", [(1, 2), (0, 255), (False, True)])
def test_two_levels_pass_unchanged(segment, values):
    dither = pictures.noise((40, 41)) > 150
    save("x.png", np.array(values, bool if values[0] is False else np.uint8)[dither * 1])
    assert segment("x.png")[0]["message"] == ""
    assert (white("x_seg.png") == dither).all()


@pytest.mark.parametrize("slant", [0, 1, 8])
def test_thin_lines_stay_thin(segment, slant):
    y, x = np.indices((64, 64))
    lines = (y + slant * x) % 8 == 3 if slant < 8 else x % 8 == 3
    for object_, ground in (200, 50), (50, 200):
        save("x.png", noisy(np.where(lines, object_, ground), 2).astype(np.uint8))
        segment("x.png")
        assert (white("x_seg.png") == (lines == (object_ > ground))).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_left_out(segment, bad):
    image = TWO.astype(np.float32)
    image[3, 40] = image[9, 9] = bad
    (record,) = segment(save("x.tif", image))
    assert "2 of 4096 pixels left out" in record["message"] and record["fractions"] == [0.5, 0.5]
    assert (white("x_seg.png") == TWO_LABELS * np.isfinite(image)).all()


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("x.tif", TWO.astype("i2") - 1000),
        ("x.tif", (TWO.astype(int) - 128).astype("i1")),
        ("x.tif", TWO.astype("u4") + 4_000_000_000),
        ("x.tif", TWO / 1e9),
        ("x.npy", TWO.astype(">f4")),
        ("x.npy", TWO.astype(">u2") * np.uint16(10)),
        ("x.png", TWO.astype("u2") * 10),
        ("x.png", TWO.astype("u2") * 16 + 32768),
        ("x.tif", np.stack([TWO.astype("u2") + 1000] * 3, axis=-1)),
    ],
)
def test_deep_data_keeps_its_units(segment, name, image):
    (record,) = segment(save(name, image))
    assert (white("x_seg.png") == TWO_LABELS).all()
    assert record["range"] == [image.min(), image.max()] and record["dtype"] == image.dtype.name
    assert image.min() <= record["thresholds"][0]["grey"] < image.max()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_reported_threshold_gives_the_same_mask(segment, dtype):
    save("x.tif", pictures.deepen(pictures.blobs((50, 60)), dtype))
    (record,) = segment("x.tif")
    given = "--threshold={grey},{mean}".format(**record["thresholds"][0])
    for more in [], ["--range={},{}".format(*record["range"])]:
        (again,) = segment("x.tif", "-o", "again.png", given, *more)
        assert again["thresholds"] == record["thresholds"]
        assert (white("again.png") == white("x_seg.png")).all()


def test_a_hot_pixel_changes_nothing_else(segment):
    image = noisy(np.where(TWO_LABELS, 600, 300), 20).astype(np.uint16)
    segment(save("clean.tif", image))
    image[20, 50] = 65535
    segment(save("hot.tif", image))
    assert (white("hot_seg.png") == white("clean_seg.png")).all()
    assert (white("hot_seg.png") == TWO_LABELS).mean() > 0.98


def test_a_pixel_on_the_threshold_is_low(segment):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    segment(save("x.png", ramp), "--window", "1", "--threshold", "100,255")
    assert (white("x_seg.png") == (ramp > 100)).all()
    segment(save("y.tif", ramp * 2.0), "--window=1", "--threshold=100,512", "--range=0,512")
    assert (white("y_seg.png") == (ramp > 50)).all()


@pytest.mark.parametrize("option", ["--ignore=255", "--roi=roi.png"])
def test_content_inside_a_wide_frame(segment, option):
    content = noisy(np.where(TWO_LABELS, 140, 100), 2).astype(np.uint8)
    framed = np.pad(content, 40, constant_values=255)
    save("roi.png", framed < 255)
    (record,) = segment(save("x.png", framed), option)
    assert (white("x_seg.png") == np.pad(TWO_LABELS, 40)).all()
    assert record["fractions"] == [0.5, 0.5]
    segment("x.png", option, "--object", "dark")
    assert (white("x_seg.png") == np.pad(TWO_LABELS, 40, constant_values=1)).all()


def test_a_region_may_be_a_jpeg_or_drawn_in_alpha(segment):
    inside = (np.hypot(*(np.indices((64, 64)) - 30)) < 20).astype(np.uint8) * 255
    save("roi.jpg", inside), save("roi.png", np.stack([inside * 0, inside], axis=-1))
    for name in "roi.jpg", "roi.png":
        (record,) = segment(save("x.png", TWO), "--roi", name)
        assert f"{(inside == 0).sum()} of 4096" in record["message"]


def test_a_region_must_fit(segment):
    save("roi.png", TWO[:10])
    (record,) = segment(save("x.png", TWO), "--roi", "roi.png", code=1)
    assert record["message"] == "--roi is 64 x 10 pixels, but the image is 64 x 64"


def test_porosity_of_a_padded_slice(segment):
    y, x = np.indices((400, 400))
    disc = (y - 200) ** 2 + (x - 200) ** 2 < 190**2
    pores = (y % 40 < 15) & (x % 40 < 16)
    image = np.where(disc, noisy(np.where(pores, -900, 1200), 60), -3024).astype(np.int16)
    (record,) = segment(save("x.tif", image), "--ignore", "-3024")
    assert record["fractions"] == pytest.approx([0.15, 0.85], abs=0.01)


@pytest.mark.parametrize("window", [1, 3, 7])
def test_a_blank_page_is_flagged(segment, window):
    save("x.png", noisy(np.full((300, 300), 225.5), 4).astype(np.uint8))
    records = segment("x.png", "--window", window)
    assert records[0]["status"] == "constant" and "warning: only noise" in records.stderr
    records = segment("x.png", "--window", window, "--no-repair")
    assert "no two classes" in records[0]["message"] and "warning" in records.stderr


@pytest.mark.parametrize(("colour", "strokes_white"), [(0, False), (255, True)])
def test_strokes_held_only_in_alpha(segment, colour, strokes_white):
    image = np.full((64, 64, 4), colour, np.uint8)
    image[..., 3] = 0
    image[10:14, :, 3], image[14, :, 3] = 255, 20
    (record,) = segment(save("x.png", image))
    assert record["status"] == "ok"
    assert (white("x_seg.png") == ((image[..., 3] == 255) == strokes_white)).all()


@pytest.mark.parametrize("samples", [2, 4])
def test_transparent_corners_are_left_out(segment, samples):
    image = np.stack([TWO] * samples, axis=-1)
    image[..., -1] = 255
    image[:8, :8] = image[:8, -8:] = 0
    (record,) = segment(save("x.png", image))
    assert record["fractions"] == [0.5, 0.5] and "128 of 4096" in record["message"]
    assert (white("x_seg.png") == TWO_LABELS * (image[..., -1] > 0)).all()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff", "webp"])
def test_masks_are_upright(segment, suffix):
    picture = np.full((32, 48), 30, np.uint8)
    picture[:16, :16] = 220
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        save(
            f"d/{orientation}.{suffix}",
            picture,
            exif=exif,
            **({"lossless": True} if suffix == "webp" else {}),
        )
    for orientation, record in enumerate(segment("d", "--window", "1"), 2):
        stored = Image.fromarray(picture)
        stored.getexif()[0x0112] = orientation
        shown = np.asarray(ImageOps.exif_transpose(stored))
        np.testing.assert_array_equal(white(record["output"]), shown > 125)


def test_channels_of_colour(segment):
    save("x.png", np.stack([TWO, TWO.T, 255 - TWO], axis=-1))
    for channel, labels in ("red", TWO_LABELS), ("1", TWO_LABELS.T), ("blue", 1 - TWO_LABELS):
        segment("x.png", "--channel", channel)
        assert (white("x_seg.png") == labels).all()
    assert "no channel 3" in segment("x.png", "--channel", "3", code=1).stderr
    assert "not in colour" in segment(save("g.png", TWO), "--channel", "red", code=1).stderr


@pytest.mark.parametrize("format", ["png", "tif"])
def test_resolution_carries_over_and_is_not_invented(segment, format):
    segment(save("a.png", TWO, dpi=(400, 400)), save("b.png", TWO), "--format", format)
    with Image.open(f"a_seg.{format}") as a, Image.open(f"b_seg.{format}") as b:
        assert a.info["dpi"] == pytest.approx((400, 400), abs=0.02)
        assert b.info.get("dpi", (1, 1)) == (1, 1)


def test_output_forms(segment):
    save("x.png", TWO)
    for name, options, mode in [
        ("m.png", [], "1"),
        ("m.png", ["--bits", "8"], "L"),
        ("m.tif", ["--compression", "group4"], "1"),
        ("m.pbm", [], "1"),
        ("m.pgm", [], "L"),
    ]:
        for invert in [], ["--invert"]:
            segment("x.png", "-o", name, *options, *invert)
            with Image.open(name) as mask:
                assert mask.mode == mode
            assert (white(name) == TWO_LABELS ^ bool(invert)).all()


def test_more_classes_and_their_renderings(segment):
    labels = np.repeat([[0, 1, 2]], 20, axis=1).repeat(30, axis=0)
    image = np.array([20, 90, 230], np.uint8)[labels]
    image[0, 0] = 7
    save("x.png", image)
    drawn = {"grey": [0, 128, 255], "labels": [0, 1, 2], "mean": [20, 90, 230], "color": [0, 1, 2]}
    for render, values in drawn.items():
        (record,) = segment("x.png", "--classes=3", "--ignore=7", "--verify", "--render", render)
        expected = np.array(values)[labels]
        expected[0, 0] = 255 if render == "labels" else 0
        with Image.open("x_seg.png") as mask:
            np.testing.assert_array_equal(np.asarray(mask), expected)
            assert len(mask.convert("RGB").getcolors()) >= 3
            assert mask.mode == ("P" if render == "color" else "L")
        assert len(record["thresholds"]) == 2 and record["gap"] == 0
    segment("x.png", "--threshold=50,255", "--threshold=100,255", "--render=labels", "-o", "m.npy")
    np.testing.assert_array_equal(np.load("m.npy"), labels)
    assert "only 4 distinct levels" in segment("x.png", "--classes=5", code=1).stderr


def test_bad_files_get_a_line_each_and_the_batch_goes_on(segment):
    good = save("d/good.png", pictures.blobs((64, 64))).read_bytes()
    header = b"IHDR" + struct.pack(">IIBBBBB", 10**6, 10**6, 8, 0, 0, 0, 0)
    Path("d/huge.png").write_bytes(
        good[:12] + header + zlib.crc32(header).to_bytes(4) + good[33:100]
    )
    Path("d/cut.png").write_bytes(good[: len(good) // 2])
    Path("d/empty.png").touch()
    Path("d/text.png").write_text("hello")
    save("d/jpeg.png", TWO, format="jpeg")
    records = segment("d", "missing.png", "-q", code=1)
    causes = {
        "cut": "truncated",
        "empty": "empty",
        "huge": "--max-pixels",
        "text": "not an image",
        "missing": "no such file",
    }
    lines = records.stderr.splitlines()
    assert len(lines) == records.values("status").count("error") == len(causes)
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert f"{name}.png: " in line and cause in line.split(".png: ")[1]
    assert tree("d_seg") == ["good.png", "jpeg.png"]
    assert "Traceback" in segment("d/cut.png", "-v", code=1).stderr
    assert "--max-pixels" in segment("d/good.png", "--max-pixels", 4095, code=1).stderr


def test_a_scan_beyond_pillows_guard(segment):
    height, width = 19866, 14043
    row = np.packbits(np.arange(width) % 200 < 50)
    Path("a0.pbm").write_bytes(b"P4\n%d %d\n" % (width, height) + row.tobytes() * height)
    (record,) = segment("a0.pbm", "-o", "m.pbm")
    assert (record["width"], record["height"]) == (width, height)
    assert Path("m.pbm").read_bytes().endswith(row.tobytes() * height)


class TestStacks:
    @pytest.fixture
    def stack(self):
        slices = [
            noisy(np.where(TWO_LABELS, level, 300), 10, level)
            for level in (900, 300, 1100, 1000, 950)
        ]
        return np.stack(slices).astype(np.uint16)

    def test_each_page_alone(self, segment, stack):
        records = segment(save("x.tif", stack))
        assert records.values("page") == list(range(5))
        for mask, page in zip(white("x_seg.tif"), stack, strict=True):
            assert (mask == gpuseg.segment(page, device="cpu").labels).all()

    def test_sharing_leaves_an_empty_slice_empty(self, segment, stack):
        records = segment(save("x.tif", stack), "--share", "file")
        together = gpuseg.segment(stack, device="cpu")
        assert records.values("thresholds") == [[together.thresholds[0]._asdict()]] * 5
        assert (white("x_seg.tif") == together.labels).all() and not together.labels[1].any()
        assert records[1]["fractions"] == [1, 0]

    def test_sharing_across_files_and_shards(self, segment, stack):
        save("d/a.tif", stack[:2]), save("d/b.png", stack[2]), save("d/c.npy", stack[3:])
        Path("d/broken.png").touch()
        expected = gpuseg.segment(stack, device="cpu")
        segment("d", "--share", "all", code=1)
        masks = [*white("d_seg/a.tif"), white("d_seg/b.png"), *white("d_seg/c.tif")]
        assert (np.stack(masks) == expected.labels).all()
        Path("d/broken.png").unlink()
        for part in "1/2", "2/2":
            for record in segment("d", "--share", "all", "--shard", part):
                assert record["thresholds"] == [expected.thresholds[0]._asdict()]

    def test_sharing_across_types(self, segment):
        picture = pictures.blobs((40, 40))
        save("d/a.png", picture), save("d/b.tif", picture + 20.0)
        segment("d", "--share", "all")
        expected = gpuseg.segment(np.stack([picture, picture + 20.0]), device="cpu").labels
        assert (np.stack([white("d_seg/a.png"), white("d_seg/b.png")]) == expected).all()

    def test_a_region_for_each_page(self, segment, stack):
        roi = pictures.noise(stack.shape) > 30
        save("roi.tif", roi.astype(np.uint8))
        segment(save("x.tif", stack), "--share", "file", "--roi", "roi.tif")
        assert (
            white("x_seg.tif") == (gpuseg.segment(stack, device="cpu", roi=roi).labels == 1)
        ).all()

    @pytest.mark.parametrize("kind", ["imagej", "ome"])
    def test_channels_and_voxels(self, segment, stack, kind):
        dyes = np.stack([stack, stack.transpose(0, 2, 1) // 4, 5000 - stack], axis=1)
        sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 1.5}
        metadata = {"axes": "ZCYX", **(sizes if kind == "ome" else {"spacing": 1.5, "unit": "um"})}
        save("x.tif", dyes, resolution=(5, 5), metadata=metadata, **{kind: True})
        assert segment("x.tif", "--share", "file").values("channel") == [0, 1, 2] * 5
        with tifffile.TiffFile("x_seg.tif") as written:
            masks = written.asarray()
            assert (written.series[0].axes, masks.dtype) == ("ZCYX", np.uint8)
            if kind == "ome":
                assert all(
                    f'{name}="{size}"' in written.ome_metadata for name, size in sizes.items()
                )
            else:
                assert (written.imagej_metadata["spacing"], written.imagej_metadata["unit"]) == (
                    1.5,
                    "um",
                )
                assert written.pages[0].resolution == (5, 5)
        for dye in range(3):
            assert (masks[:, dye] == 255 * gpuseg.segment(dyes[:, dye], device="cpu").labels).all()
        records = segment("x.tif", "--share", "file", "--channel", "1")
        assert records.values("page") == [1, 4, 7, 10, 13]
        assert (tifffile.imread("x_seg.tif") == masks[:, 1]).all()

    def test_a_bad_page_leaves_no_output(self, segment, stack):
        save("x.tif", stack, compression="zlib")
        with tifffile.TiffFile("x.tif") as tiff:
            offset = tiff.pages[3].dataoffsets[0]
        with open("x.tif", "r+b") as file:
            file.seek(offset)
            file.write(b"\xff" * 64)
        records = segment("x.tif", "-q", code=1)
        assert records.values("status") == ["error"] * 5 and tree() == ["x.tif"]
        assert (
            records.stderr.startswith("gpuseg: x.tif: page 3: ") and records.stderr.count("\n") == 1
        )

    def test_one_png_cannot_hold_a_stack(self, segment, stack):
        assert "5 pages" in segment(save("x.tif", stack), "-o", "m.png", code=1).stderr


@needs_data("formats")
def test_every_conformance_file(segment):
    records = segment(DATA / "formats", "-r", "-o", "out", "--search", "exact", code=1)
    files = {path.as_posix() for path in (DATA / "formats").glob("*/*")}
    assert set(records.values("input")) == files
    refused = sorted(Path(r["input"]).name[:5] for r in records if r["status"] == "error")
    assert refused == ["loglu", "ojpeg"]
    outputs = {Path(record["input"]).name: record["output"] for record in records}
    for same in [
        (
            "hopper.tif",
            "hopper_lzw.tif",
            "hopper_lzma.tif",
            "hopper_bigtiff.tif",
            "hopper_8bit.ppm",
        ),
        ("basn2c16.png", "basi2c16.png", "oi9n2c16.png"),
        ("rgb-3c-16b.tiff", "rgb-3c-16b.ppm"),
        ("miniswhite-1c-1b.tiff", "miniswhite-1c-1b.pbm"),
        ("pal8.bmp", "pal8rle.bmp", "pal8topdown.bmp", "pal8os2.bmp"),
    ]:
        for name in same[1:]:
            np.testing.assert_array_equal(white(outputs[name]), white(outputs[same[0]]), name)
