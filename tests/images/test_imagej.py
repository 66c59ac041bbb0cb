"""Masks and values, beside what ImageJ itself reads."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests import pictures
from tests.command import save, segment
from tests.images.pictures import assert_same, by_tifffile, header, noise, read_one

JAR = Path("/usr/share/java/ij.jar")
needs_imagej = pytest.mark.skipif(
    not (JAR.exists() and shutil.which("javac")), reason="needs Debian's libij-java and a JDK"
)
pytestmark = pytest.mark.usefixtures("folder")


def open_in_imagej(*paths):
    """For each file, its values as (T, Z, C, Y, X), and the words of its scale and origin."""
    program = Path(__file__).with_name("Show.java")
    subprocess.run(["java", "-Djava.awt.headless=true", "-cp", JAR, program, *paths], check=True)
    for path in paths:
        shape, *scale = Path(f"{path}.txt").read_text("utf-8").splitlines()
        values = np.fromfile(f"{path}.f32", ">f4").reshape([int(size) for size in shape.split()])
        yield values, " ".join(scale)


def calibrated(pixels, fields, **options):
    description = "ImageJ=1.54\nvunit=u\n" + fields.replace(" ", "\n")
    return by_tifffile(pixels, description=description, metadata=None, **options)


@needs_imagej
def test_default_masks_open_as_the_right_pictures():
    bright = noise((60, 61, 77), bool)
    stack = bright * np.uint8(200)
    axes = {
        "axes": "TZCYX",
        "unit": "nm",
        "zunit": "um",
        "spacing": 0.5,
        "xorigin": 3,
        "zorigin": -2,
    }
    inputs = {
        save("page.tif", stack[0]): (1, 1, 1),
        save("stack.tif", stack): (1, 60, 1),
        save(
            "hyper.tif",
            stack.reshape(4, 5, 3, 61, 77),
            imagej=True,
            resolution=(4, 2),
            metadata=axes,
        ): (4, 5, 3),
    }
    records = segment(*inputs, "--window", 1, "--format", "tif")
    shown = list(open_in_imagej(*dict.fromkeys(records.values("output"))))
    for (values, _), shape in zip(shown, inputs.values(), strict=True):
        assert_same(values > 0, bright[: np.prod(shape)].reshape(*shape, 61, 77))
    assert shown[2][1] == "0.25 nm 0.5 nm 0.5 \N{MICRO SIGN}m 3.0 0.0 -2.0"


@needs_imagej
def test_the_masks_of_the_page_presets_open():
    save("a.png", pictures.blobs((90, 101)))
    names = [f"{preset}.tif" for preset in ("document", "print")]
    for name in names:
        segment("a.png", "--preset", Path(name).stem, "-o", name)
    for name, (values, _) in zip(names, open_in_imagej(*names), strict=True):
        assert_same(values[0, 0, 0] > 0, tifffile.imread(name))


@pytest.mark.parametrize(
    ("options", "bits", "compression"),
    [
        ([], 1, "NONE"),
        (["--preset", "cells"], 1, "NONE"),
        (["--preset", "document"], 1, "NONE"),
        (["--compression", "deflate"], 1, "ADOBE_DEFLATE"),
        (["--bits", 8], 8, "ADOBE_DEFLATE"),
    ],
)
def test_the_default_compression(options, bits, compression):
    segment(save("a.png", noise((40, 40))), "-o", "m.tif", *options)
    with tifffile.TiffFile("m.tif") as tiff:
        assert (tiff.pages[0].bitspersample, tiff.pages[0].compression.name) == (bits, compression)


@needs_imagej
def test_every_calibration_function_gives_imagej_s_values():
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    files = {
        f"{function}.tif": calibrated(ramp, f"cf={function} c0=2 c1={c1} c2={c2} c3=300 c4=1e-6")
        for function in (*range(14), 20, 21)
        for c1, c2 in [(0.02 if function in (4, 11, 13) else 1.5, -1 if function == 9 else 3)]
    }
    files["clipped.tif"] = calibrated(ramp, "cf=0 c0=-50 c1=0.5 zeroclip=true")
    files["deep.tif"] = calibrated(noise((9, 9), "u2"), "cf=0 c0=-1024 c1=0.25")
    files["signed.tif"] = calibrated(noise((9, 9), "i2"), "cf=0 c0=-33792 c1=1")
    for name, data in files.items():
        Path(name).write_bytes(data)
    for name, (values, _) in zip(files, open_in_imagej(*files), strict=True):
        np.testing.assert_allclose(read_one(name), values[0, 0, 0], 1e-5, 1e-6, err_msg=name)


def test_signed_data_has_its_signed_values():
    volume = np.full((10, 10), 900, np.int16)
    volume[:1], volume[9:] = -3024, -700
    stored = (volume.astype(int) + 32768).astype(np.uint16)
    for pixels in (stored, volume):
        data = calibrated(pixels, "cf=0 c0=-32768.0 c1=1.0")
        assert_same(read_one(data), volume)
    Path("ct.tif").write_bytes(calibrated(stored, "cf=0 c0=-32768.0 c1=1.0"))
    (record,) = segment("ct.tif", "--ignore", -3024, "--window", 1, "-o", "m.tif")
    assert record["fractions"][0] == pytest.approx(1 / 9)
    assert np.unique(read_one("m.tif")).tolist() == [0, 255]


def test_calibrated_values_are_not_left_to_a_kernel():
    ramp = noise((9, 9))
    data = calibrated(ramp, "cf=0 c0=1 c1=2", compression="lzw")
    assert_same(header(data).read_encoded(0), 1 + 2 * ramp.astype("f4"))


def test_a_calibration_that_changes_nothing_or_does_not_apply_keeps_the_type():
    assert header(calibrated(noise((9, 9)), "cf=0 c0=0 c1=1")).pages[0].dtype == "u1"
    for pixels in (noise((9, 9), "f4"), noise((9, 9, 3))):
        assert_same(read_one(calibrated(pixels, "cf=0 c0=5 c1=2")), pixels)


@needs_imagej
def test_label_images_open_with_their_numbers_and_scale():
    dots = np.kron(np.ones((3, 260, 260), np.uint8), np.array([[255, 0], [0, 0]], np.uint8))
    outputs = "few.tif", "many.tif"
    for output, stack in zip(outputs, (dots[:, :40], dots), strict=True):
        flags = "--volume", "--render", "objects", "--pixel-size", "0.2,0.25,1.5um"
        segment(save("in.tif", stack), *flags, "-o", output)
    (few, scale), (many, _) = open_in_imagej(*outputs)
    assert scale.startswith("0.2 um 0.25 um 1.5 um".replace("u", "\N{MICRO SIGN}"))
    assert_same(few[0, :, 0], tifffile.imread("few.tif").astype(">f4"))
    # ImageJ holds 32-bit labels as floats, whose bits Show.java gives.
    assert_same(many[0, :, 0].astype("u4").view("f4"), tifffile.imread("many.tif").astype("f4"))
