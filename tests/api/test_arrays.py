"""Arrays and Pillow images are read as their owners mean them."""

import numpy as np
import pytest
from PIL import Image

import gpuseg
from tests import pictures
from tests.command import segment

GREY = pictures.blobs((30, 40))
COLOUR = np.dstack([GREY, GREY // 2, 255 - GREY])
ALPHA = np.where(np.indices(GREY.shape)[1] < 9, 0, 200).astype(np.uint8)


@pytest.mark.parametrize(
    ("axes", "shape", "channel"),
    [
        ("YXZ", (30, 40, 3), None),
        ("YXZ", (30, 40, 1), None),
        ("ZYX", (2, 30, 4), None),
        ("xy", (30, 40), None),
        ("SYX", (3, 30, 40), None),
        ("ZCYX", (2, 4, 30, 40), 1),
    ],
)
def test_axes_give_the_commands_mask(folder, device, axes, shape, channel):
    array = pictures.noise(shape)
    np.save("array.npy", array)
    picked = () if channel is None else ("--channel", channel)
    segment("array.npy", "-o", "mask.npy", "--axes", axes, "--share", "file", *picked)
    labels = gpuseg.segment(array, axes=axes, channel=channel, device=device).labels
    np.testing.assert_array_equal(labels.squeeze() * 255, np.load("mask.npy").squeeze())
    assert labels.ndim == len(axes) - len({"C", "S"} & set(axes))


@pytest.mark.parametrize(
    ("source", "keywords", "cause"),
    [
        (COLOUR, {"axes": "YX"}, "a letter for each"),
        (COLOUR, {"axes": "YXX"}, "each once"),
        (COLOUR, {"axes": "YXC"}, "pick one"),
        (COLOUR[None], {"axes": "CYXS"}, "not both"),
        (COLOUR, {"axes": "YXS", "channel_axis": -1}, "in place of"),
        (Image.fromarray(GREY), {"axes": "YX"}, "for an array"),
    ],
)
def test_axes_that_do_not_fit_are_refused(source, keywords, cause):
    with pytest.raises(gpuseg.UsageError, match=cause):
        gpuseg.segment(source, **keywords)


@pytest.mark.parametrize("stack", [(), (2,)])
def test_a_last_axis_of_one_is_kept_but_is_no_width(device, stack):
    image = pictures.blobs((*stack, 30, 40))
    expected = gpuseg.segment(image, roi=ALPHA, device="cpu").labels[..., None]
    for roi in ALPHA, ALPHA[..., None], np.broadcast_to(ALPHA[..., None], expected.shape):
        labels = gpuseg.segment(image[..., None], roi=roi, device=device).labels
        np.testing.assert_array_equal(labels, expected, strict=True)
    assert gpuseg.segment(GREY[:, :1], device=device).labels.shape == (30, 1)


def paletted(**info):
    """The indices are in no order of brightness."""
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(order[GREY])
    image.putpalette(np.argsort(order).astype(np.uint8).repeat(3).tobytes())
    image.info.update(info)
    return image


IMAGES = {
    "P.png": paletted(),
    "transparent P.png": paletted(transparency=paletted().getpixel((0, 0))),
    "colour P.png": Image.fromarray(COLOUR).quantize(64),
    "1.png": Image.fromarray(GREY > 99),
    "L.png": Image.fromarray(GREY),
    "LA.png": Image.fromarray(np.dstack([GREY, ALPHA])),
    "ink in alpha.png": Image.fromarray(np.dstack([0 * GREY, 255 * (GREY > 99)]).astype("u1")),
    "RGB.png": Image.fromarray(COLOUR),
    "RGBA.png": Image.fromarray(np.dstack([COLOUR, ALPHA])),
    "CMYK.tif": Image.fromarray(COLOUR).convert("CMYK"),
    "I;16.tif": Image.fromarray(GREY.astype("u2") * 99),
    "I.tif": Image.fromarray(GREY.astype("i4") * -9999),
    "F.tif": Image.fromarray(GREY / np.float32(7)),
}


@pytest.mark.parametrize("name", IMAGES)
def test_a_pillow_image_is_read_like_its_file(device, folder, name):
    IMAGES[name].save(name)
    segment(name, "--render=labels", "-o", "labels.npy")
    with Image.open(name) as image:
        labels = gpuseg.segment(image, device=device).labels
        np.testing.assert_array_equal(labels, np.load("labels.npy"), strict=True)
        stack = gpuseg.segment([image, image], device=device).labels
        np.testing.assert_array_equal(stack, [labels, labels], strict=True)


@pytest.mark.parametrize("mode", ["YCbCr", "HSV", "RGBX", "RGBa", "PA", "La", "LAB"])
def test_other_modes_come_out_as_they_look(mode):
    by_way_of = {"RGBa": "RGBA", "La": "LA", "PA": "L"}.get(mode, "RGB")
    image = Image.fromarray(GREY).convert(by_way_of).convert(mode)
    assert (gpuseg.segment(image).labels == gpuseg.segment(GREY).labels).mean() > 0.99


def test_a_named_band_of_a_pillow_image_is_taken_as_stored():
    image = Image.fromarray(COLOUR).convert("HSV")
    expected = gpuseg.segment(np.asarray(image)[..., 1])
    assert gpuseg.segment(image, channel_axis=-1, channel=1).thresholds == expected.thresholds
    green = gpuseg.segment(IMAGES["RGBA.png"], channel="green")
    np.testing.assert_array_equal(green.labels, gpuseg.segment(GREY // 2, roi=ALPHA).labels)


def test_a_pillow_region_is_outside_where_it_is_black():
    region = Image.fromarray((ALPHA == 0).astype(np.uint8))
    region.putpalette([255, 255, 255, 0, 0, 0])
    np.testing.assert_array_equal(gpuseg.segment(GREY, roi=region).labels == 255, ALPHA == 0)
