"""By default, the slices of a Z axis or of a DICOM series share a threshold, and no others do."""

import os

import numpy as np
import pytest
import tifffile

from tests.command import segment, white
from tests.containers.writing import dicom

pytestmark = pytest.mark.usefixtures("folder")
Y, X = np.indices((64, 64))
DISC = np.hypot(Y - 30, X - 30) < 14


def slices(gain=1, seed=0):
    """Return four slices, of which the first is empty and the others grow brighter."""
    noise = np.random.default_rng(seed).normal(0, 9, (4, 64, 64))
    return (gain * (100 + noise + np.multiply.outer([0, 200, 250, 300], DISC))).astype("u2")


def groups(records):
    """Return for each record the number of the first with its threshold."""
    found = [str(own) for own in records.values("thresholds")]
    return [found.index(own) for own in found]


def test_each_time_point_and_channel_has_its_own(device):
    stack = np.array([[slices(1 + time + 3 * channel) for channel in (0, 1)] for time in (0, 1)])
    tifffile.imwrite("x.tif", stack.swapaxes(1, 2), imagej=True, metadata={"axes": "TZCYX"})
    assert groups(segment("x.tif", "-o", "m.npy", device=device)) == [0, 1] * 4 + [8, 9] * 4
    masks = white("m.npy").reshape(2, 4, 2, 64, 64)
    assert not masks[:, 0].any() and (masks[:, 1:] != DISC).mean() < 0.01


@pytest.mark.parametrize(
    ("axes", "flags", "is_shared"),
    [
        ("ZYX", [], True),
        ("ZYX", ["--preset=cells"], True),
        ("ZYX", ["--share=page"], False),
        ("ZYX", ["--preset=document"], False),
        ("TYX", [], False),
        ("QYX", [], False),
        ("QYX", ["--axes=ZYX"], True),
        ("QYX", ["--pixel-size=1,1um"], False),
    ],
)
def test_which_pages_share(axes, flags, is_shared):
    tifffile.imwrite("x.tif", slices()[1:], photometric="minisblack", metadata={"axes": axes})
    records = segment("x.tif", *flags)
    assert (len({str(own["range"]) for own in records}) == 1) == is_shared


@pytest.mark.parametrize("flags", [[], ["--jobs=2"]], ids=str)
def test_the_files_of_a_dicom_series(device, flags):
    os.mkdir("d")
    for series, time in (1, 0), (1, 1), (2, 0), (3, 0):
        for depth, pixels in enumerate(slices(series + 4 * time)):
            name, number = f"d/{series}_{time}_{depth}", 1 + 4 * time + depth
            dicom(name + ".dcm" * (series > 1), pixels, depth, series, InstanceNumber=number)
    records = segment("d", "-o", "all", *flags, device=device)
    assert groups(records) == np.repeat([0, 4, 8, 12], 4).tolist()
    assert [record["fractions"][1] > 0 for record in records] == [False, True, True, True] * 4
    shards = [segment("d", "-o", "parts", f"--shard={part}/2") for part in (1, 2)]
    by_input = {own["input"]: own["thresholds"] for shard in shards for own in shard}
    assert by_input == {own["input"]: own["thresholds"] for own in records}
