"""A slice whose header was only skimmed, or is kept without its file, reads as if opened afresh."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpuseg.errors import InputError
from gpuseg.images.reader import open_image
from gpuseg.images.stack import open_slices
from tests import pictures
from tests.command import save
from tests.containers import writing

pytestmark = pytest.mark.usefixtures("folder")
SLICES = pictures.noise((3, 240, 250)).astype(np.uint16) * 16


def series(**last):
    """The last slice also gets these fields."""
    return [
        writing.dicom(
            f"{n}.dcm", own, -1.5 * n, StationName="x" * 3 * n, **(last if n == 2 else {})
        )
        for n, own in enumerate(SLICES)
    ]


def test_alike_slices_are_parsed_once_and_keep_their_own_places(monkeypatch):
    pydicom, paths, parsed = pytest.importorskip("pydicom"), series(), []
    real = pydicom.dcmread
    monkeypatch.setattr("gpuseg.images.decoder._known", {})
    monkeypatch.setattr(pydicom, "dcmread", lambda *a, **k: parsed.append(1) or real(*a, **k))
    with open_slices(paths, open_image) as image:
        assert np.array_equal([image.read(at) for at in range(3)], SLICES[::-1])
        assert image.metadata.series[0].voxel_size == (0.25, 0.5, 1.5)
    assert len(parsed) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"RescaleSlope": 1, "RescaleIntercept": -1024},
        {"RescaleSlope": -9, "RescaleIntercept": 70_000},
        {"RescaleSlope": 0.3, "RescaleIntercept": 2},
        {"BitsStored": 9, "HighBit": 8},
        {"BitsStored": 9, "HighBit": 8, "PixelRepresentation": 1},
        {"Rows": 100},
    ],
)
def test_a_slice_that_differs_is_read_by_its_own_header(fields):
    pydicom = pytest.importorskip("pydicom")
    for path in series(**fields):
        data = pydicom.dcmread(path)
        stored = pydicom.pixels.pixel_array(data, index=0)
        expected = pydicom.pixels.apply_modality_lut(stored, data)
        np.testing.assert_allclose(writing.read(path)[0][0], expected, rtol=1e-6)


def test_a_truncated_slice_is_refused_though_its_header_is_like_the_others():
    paths = series()
    Path(paths[2]).write_bytes(Path(paths[2]).read_bytes()[:-10])
    with pytest.raises(InputError, match=r"2\.dcm: the file is truncated"):
        open_slices(paths, open_image)


@pytest.mark.parametrize("rows", [10, 240])
def test_a_slice_that_is_rewritten_between_passes_is_refused(rows):
    paths = [str(save(f"{n}.tif", own[:rows])) for n, own in enumerate(SLICES)]
    with open_slices(paths, open_image) as image:
        assert np.array_equal(image.read(1), SLICES[1, :rows])
        os.utime(save(paths[1], SLICES[0, :rows]), (0, 0))
        with pytest.raises(InputError, match=r"1\.tif: the file changed"):
            image.read(1)


def test_alike_tiffs_share_a_header_but_not_their_pixels_scale_or_faults():
    for number, dpi in enumerate([300, 300, 600]):
        tifffile.imwrite(f"{number}.tif", SLICES[number], resolution=(dpi, dpi))
    for number, dpi in enumerate([300, 300, 600]):
        (page,), image = writing.read(f"{number}.tif")
        Path("0.tif").unlink(missing_ok=True)
        assert np.array_equal(page, SLICES[number]) and image.metadata.resolution.x == dpi
    Path("cut.tif").write_bytes(Path("1.tif").read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        open_image("cut.tif")


@pytest.mark.parametrize("is_implicit", [False, True])
@pytest.mark.parametrize("has_lengths", [False, True])
def test_skimming_passes_over_what_sequences_hold(is_implicit, has_lengths):
    pydicom, path = pytest.importorskip("pydicom"), series()[1]
    from gpuseg.images.formats.dicom.skim import skim

    data, icon = pydicom.dcmread(path), pydicom.dcmread(series()[2])
    icon.set_pixel_data(SLICES[0, :4, :4], "MONOCHROME2", 12)
    data.IconImageSequence = [icon]
    data["IconImageSequence"].is_undefined_length = not has_lengths
    icon.is_undefined_length_sequence_item = not has_lengths
    if is_implicit:
        data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    data.save_as(path)
    skimmed = skim(stored := Path(path).read_bytes())
    assert (skimmed.corner, skimmed.uid) == ((0, 0, -1.5), data.SOPInstanceUID)
    assert stored[skimmed.pixels_start :] == SLICES[1].tobytes()


def test_slices_whose_planes_are_taken_apart_are_not_all_held():
    paths = [f"{number}.tif" for number in range(20)]
    for path in paths:
        tifffile.imwrite(path, SLICES, photometric="rgb", planarconfig="separate")
    with open_slices(paths, open_image) as image:
        tracemalloc.start()
        for index in range(len(image.pages)):
            assert np.array_equal(image.read(index), SLICES[index % 3])
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 3 * SLICES.nbytes
