"""OME-Zarr masks, held to the validator of ome-zarr-models."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

import gpuseg
from gpuseg.errors import OutputError
from gpuseg.system.atomic import atomic_folder
from tests.command import invoke, save, segment, tree
from tests.containers import writing
from tests.containers.writing import blobs, read

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.usefixtures("folder")
STACK = blobs(3, 2, 40, 56)


def validated(path):
    """The axes' names and units, the scale, and each level's pixels."""
    models = pytest.importorskip("ome_zarr_models.v04", exc_type=ImportError)  # As under Wine 8.
    group = zarr.open_group(path, mode="r")
    (multiscale,) = models.Image.from_zarr(group).attributes.multiscales
    axes = [(axis.name, axis.unit) for axis in multiscale.axes]
    scale = multiscale.datasets[0].coordinateTransformations[0].scale
    return axes, scale, [group[dataset.path][:] for dataset in multiscale.datasets]


def test_axes_scale_and_names_are_kept_series_by_series(device):
    writing.lif("a.lif", {"left": STACK, "right": STACK[:2, :, :30].copy()})
    segment("a.lif", "-o", "m.tif")
    assert segment("a.lif", "--format", "zarr", device=device)[0]["output"] == "a_seg.ome.zarr"
    for number, name in enumerate(["left", "right"]):
        axes, scale, (pixels,) = validated(f"a_seg.ome.zarr/{number}")
        assert axes == [("c", None), *((axis, "micrometer") for axis in "zyx")]
        assert scale == [1, 2, 0.5, 0.25]
        assert np.array_equal(pixels, tifffile.imread("m.tif", series=number).swapaxes(0, 1))
        series = read("a_seg.ome.zarr")[1].metadata.series[number]
        assert (series.name, series.channel_names) == (name, ("Blue", "Green"))


def test_a_large_mask_is_a_pyramid():
    picture = np.tile(STACK[0, 0], (111, 3))[:4399, :161]
    segment(save("a.png", picture, dpi=(254, 254)), "-o", "m.ome.zarr/")
    axes, scale, levels = validated("m.ome.zarr")
    assert (axes[0], scale, len(levels)) == (("y", "micrometer"), [100, 100], 3)
    mask = gpuseg.segment(picture, device="cpu").labels * 255
    for level, pixels in enumerate(levels):
        assert np.array_equal(pixels, mask[:: 2**level, :: 2**level])


def test_labels_of_a_volume():
    save("a.npy", STACK[:, 0])
    segment("a.npy", "--volume", "--render", "objects", "--pixel-size", "1,2,3nm", "-o", "m.zarr")
    axes, scale, (pixels,) = validated("m.zarr")
    assert (axes[0], scale, pixels.dtype) == (("z", "nanometer"), [3, 2, 1], "uint16")
    expected = gpuseg.segment(STACK[:, 0], device="cpu", volume=True, measure=True).objects
    assert np.array_equal(pixels, expected)


def test_masks_are_resumed_replaced_and_not_taken_for_inputs():
    save("in/a.png", STACK[0, 0]), save("in/b.tif", STACK[0])
    segment("in/a.png", "--format", "zarr")
    assert segment("in", "--format", "zarr").values("status") == ["ok"] * 3
    assert set(segment("in", "--format", "zarr", "--skip-existing").values("status")) == {"skipped"}
    before = read("in_seg/a.ome.zarr")[0][0]
    segment("in", "--format", "zarr", "--invert")
    assert np.array_equal(read("in_seg/a.ome.zarr")[0][0], 255 - before)
    assert sorted(os.listdir("in_seg")) == ["a.ome.zarr", "b.ome.zarr"]


def test_no_other_folder_is_harmed():
    save("a.png", STACK[0, 0]), writing.ome_zarr("theirs.zarr", STACK[0, 0], "yx")
    save("a_seg.ome.zarr/notes.png", STACK[0, 0])
    before = tree()
    assert "--force" in segment("a.png", "-o", "theirs.zarr", code=1).stderr
    assert "no Zarr" in segment("a.png", "--format", "zarr", "--force", code=1).stderr
    for source in "theirs.zarr", "theirs.zarr/s0":
        assert (
            "an input" in invoke("segment", source, "-o", "theirs.zarr", "--force", code=2).stderr
        )
    assert "pipe" in invoke("segment", "a.png", "-o", "-", "--format", "zarr", code=2).stderr
    assert tree() == before
    segment("a.png", "-o", "theirs.zarr", "--force")
    assert not os.path.exists("theirs.zarr/s0")


def test_a_folder_takes_its_name_only_when_whole():
    os.makedirs(".m.gpuseg-part/new/leftover")
    with atomic_folder("m") as first, atomic_folder("m") as second:
        Path(first, "1").touch(), Path(second, "2").touch()
        assert not os.path.exists("m")
    with pytest.raises(KeyError), atomic_folder("m") as third:
        Path(third, "3").touch()
        raise KeyError
    assert (os.listdir(), os.listdir("m")) == (["m"], ["1"])


def test_a_folder_that_cannot_take_its_name_leaves_the_old_one():
    os.makedirs("m/kept")
    with pytest.raises(OutputError), atomic_folder("m") as new:
        os.rmdir(new)
    assert (os.listdir(), os.listdir("m")) == (["m"], ["kept"])
