"""DICOM slices are measured where they lie, and what a header declares reaches the results."""

import json
import math
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from gpuseg.system.limits import LIMITS
from tests.command import segment
from tests.containers import writing
from tests.containers.writing import read

pydicom = pytest.importorskip("pydicom")
pytestmark = pytest.mark.usefixtures("folder")
EVEN, UNEVEN = np.arange(-12.0, 13), np.r_[-12:-2:0.5, -2:13:1.5]
FLAT = (1, 0, 0), (0, 1, 0)
TILTED = (1, 0, 0), (0, math.cos(0.4), math.sin(0.4))
SWIVELLED = (math.cos(0.3), 0, -math.sin(0.3)), (0, 1, 0)


def fields(**given):
    (data := pydicom.Dataset()).update(given)
    return data


def section(corner, sides=FLAT, radius=10, size=1.0, seed=0, centre=(0, 0, 0)):
    """A slice of 40 x 40 pixels through a ball."""
    down, across = np.indices((40, 40))[..., None] * size
    points = corner + across * sides[0] + down * sides[1] - centre
    noise = np.random.default_rng(seed).integers(90, 110, (40, 40))
    return (noise + 900 * (np.linalg.norm(points, axis=-1) < radius * size)).astype(np.uint16)


def ball(name="s", depths=EVEN, sides=FLAT, radius=10, size=1.0, first=0, seed=0, **more):
    for number, depth in enumerate(depths, first):
        corner = size * ((0, 0, depth) - 19.4 * np.sum(sides, axis=0))
        given = {
            "ImagePositionPatient": [f"{value:.8g}" for value in corner],
            "ImageOrientationPatient": [f"{value:.8g}" for value in np.ravel(sides)],
            "PixelSpacing": [size, size],
            "InstanceNumber": number,
        }
        pixels = section(corner, sides, radius, size, seed + number)
        writing.dicom(f"ct/{name}{number * 7 % 101}.dcm", pixels, **given | more)


def measured(*options, source="ct", device="cpu"):
    records = segment(source, "--measure=t.json", "--window=1", *options, device=device)
    return records, json.loads(Path("t.json").read_text())


def assert_balls(rows, *radii):
    assert len(rows) == len(radii)
    for row, radius in zip(rows, radii, strict=True):
        assert row["area_calibrated"] == pytest.approx(4 / 3 * math.pi * radius**3, rel=0.04)
        for axis in "major", "minor":
            assert row[f"axis_{axis}_length_calibrated"] == pytest.approx(2 * radius, rel=0.03)


@pytest.mark.parametrize("size", [1, 0.00065])
@pytest.mark.parametrize("sides", [FLAT, TILTED, SWIVELLED])
@pytest.mark.parametrize("depths", [EVEN, UNEVEN, np.delete(EVEN, [9, 10])])
def test_a_ball_is_a_ball_however_it_is_sliced(depths, sides, size):
    ball(depths=depths, sides=sides, size=size)
    assert_balls(measured("--volume")[1], 10 * size)


@pytest.mark.parametrize("options", [[], ["--split"], ["--min-size=9", "--render=objects"]])
def test_placed_objects_are_measured_alike_in_slabs_and_on_each_device(
    options, device, monkeypatch
):
    for number, depth in enumerate(UNEVEN):
        balls = [section((-20, -20, depth), radius=8, centre=(x, 0, 0)) for x in (-7, 7)]
        (pixels := np.maximum(*balls))[0, 0] = 1000 * (number == 3)
        writing.dicom(f"ct/{number}", pixels, depth, PixelSpacing=[1, 1])
    _, rows = measured("--volume", *options)
    volume = sum(row["area_calibrated"] for row in rows)
    assert volume == pytest.approx(4240, rel=0.03)
    assert sum(row["area"] > 9 for row in rows) == 1 + ("--split" in options)
    assert measured("--volume", *options, device=device)[1] == rows
    for limit in "kept_bytes", "slab_bytes", "labelled_pixels":
        monkeypatch.setattr(LIMITS, limit, 9000)
    assert measured("--volume", *options, device=device)[1] == rows


def test_directions_that_round_differently_are_one_volume():
    for start, slant in enumerate([0.0049, 0.0051]):
        ball(f"s{start}_", EVEN[start::2], ((1, 0, 0), (0, math.sqrt(1 - slant**2), slant)))
    assert_balls(measured("--volume")[1], 10)


@pytest.mark.parametrize(
    "other",
    [{"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, {"EchoNumbers": 2}, {"EchoTime": 40}],
    ids=lambda own: next(iter(own)),
)
def test_image_types_and_echoes_are_series_of_their_own(other):
    ball()
    ball("t", EVEN[2:-2], radius=8, first=1, **other)
    records, rows = measured("--volume")
    assert records.values("series") == [0, 1]
    assert_balls(rows, 10, 8)


def test_a_slice_of_another_type_stays_in_its_volume():
    ball(depths=EVEN[:1], ImageType=["DERIVED", "PRIMARY"])
    ball(depths=EVEN[1:], first=1)
    assert measured("--volume")[0].values("slices") == [len(EVEN)]


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("copy", ["file", "files", "pixels", "series", "positions"])
def test_a_copy_counts_once_and_other_repeats_are_time_points(copy, times):
    for time in range(times):
        ball(f"t{time}_", radius=10 - time, first=30 * time)
    if copy in ("file", "files"):
        for path in sorted(Path("ct").iterdir())[: 1 if copy == "file" else None]:
            shutil.copy(path, f"{path}.copy")
    elif copy == "positions":
        ball("copy", EVEN[5:9], radius=3, first=70)
    else:
        ball("copy", series=1 + (copy == "series"))
    records, rows = measured("--volume")
    assert_balls(rows, *[10, 9][:times])
    assert "counts once" in records[0]["message"]


def test_time_points_that_lack_a_slice_are_refused():
    for time in range(3):
        ball(f"t{time}_", first=30 * time)
    sorted(Path("ct").glob("t1_*"))[3].unlink()
    assert "lack slices" in segment("ct", "--volume", code=1).stderr


def csa(**values):
    """Siemens's own header."""
    data = b"SV10\4\3\2\1" + struct.pack("<II", len(values), 77)
    for name, numbers in values.items():
        data += struct.pack("<64si4siii", name.encode(), len(numbers), b"FD", 4, len(numbers), 77)
        for text in (f"{number}\0".encode() for number in numbers):
            data += (
                struct.pack("<4i", *[len(text)] * 2, 77, len(text)) + text + bytes(-len(text) % 4)
            )
    return data


def mosaic(private):
    tiles = np.zeros((25, 40, 40), np.uint16)
    tiles[:23] = [section((-20, -20, depth), centre=(0, 0, 0.4)) for depth in EVEN[1:-1]]
    pixels = tiles.reshape(5, 5, 40, 40).swapaxes(1, 2).reshape(200, 200)
    kind = {"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"], "SpacingBetweenSlices": 1}
    data = pydicom.dcmread(writing.dicom("m.dcm", pixels, PixelSpacing=[1, 1], **kind))
    for group, creator, *element in private:
        data.private_block(group, creator, create=True).add_new(*element)
    data.save_as("m.dcm")
    return tiles[:23]


@pytest.mark.parametrize("way", [0, 1, -1])
def test_a_mosaic_is_its_slices(way):
    header = csa(NumberOfImagesInMosaic=[23], SliceNormalVector=[0, 0, way])
    count = 0x19, "SIEMENS MR HEADER", 0x0A, "US", 23
    tiles = mosaic([(0x29, "SIEMENS CSA HEADER", 0x10, "OB", header) if way else count])
    assert np.array_equal(read("m.dcm")[0], tiles[:: way or 1])
    assert_balls(measured("--volume", source="m.dcm")[1], 10)


def test_a_mosaic_without_its_count_is_refused():
    mosaic([])
    assert "how many slices" in segment("m.dcm", code=1).stderr


def test_the_stacks_of_an_enhanced_file_have_their_own_spacing():
    frames, groups = [], []
    for size in 1, 0.5:
        for depth in EVEN * size:
            frames.append(section((-20 * size, -20 * size, depth), size=size))
            position = fields(ImagePositionPatient=[0, 0, depth])
            spacing = fields(PixelSpacing=[size, size])
            groups.append(fields(PlanePositionSequence=[position], PixelMeasuresSequence=[spacing]))
    writing.dicom("e.dcm", np.array(frames), PerFrameFunctionalGroupsSequence=groups)
    assert_balls(measured("--volume", source="e.dcm")[1], 10, 5)


def test_padding_is_left_out_under_each_frame_s_own_rescaling():
    frames, groups = np.array([section((-20, -20, depth)) for depth in range(3)]), []
    frames[:, :, :5] = 4000
    for depth in range(3):
        rescaling = fields(RescaleSlope=1, RescaleIntercept=-depth)
        position = fields(ImagePositionPatient=[0, 0, depth])
        groups.append(
            fields(PlanePositionSequence=[position], PixelValueTransformationSequence=[rescaling])
        )
    writing.dicom("e.dcm", frames, PerFrameFunctionalGroupsSequence=groups)
    data = pydicom.dcmread("e.dcm")
    data.add_new("PixelPaddingValue", "US", 4000)
    data.save_as("e.dcm")
    records, rows = measured("--volume", source="e.dcm")
    assert (records[0]["left_out"], len(rows)) == (3 * 40 * 5, 1)


def region(kind, delta):
    units = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    return fields(RegionSpatialFormat=kind, PhysicalDeltaX=delta, PhysicalDeltaY=-delta, **units)


AT_DETECTOR = {"ImagerPixelSpacing": [0.3, 0.3]}
MAGNIFIED = {**AT_DETECTOR, "EstimatedRadiographicMagnificationFactor": 1.5}


@pytest.mark.parametrize(
    ("declared", "side"),
    [
        ({"SequenceOfUltrasoundRegions": [region(3, 0.5), region(1, 0.02)]}, 0.2),
        ({"SequenceOfUltrasoundRegions": [region(1, 0.01), region(1, 0.02)]}, None),
        (AT_DETECTOR, 0.3),
        (MAGNIFIED, 0.2),
        ({**MAGNIFIED, "PixelSpacing": [0.3, 0.3]}, 0.2),
        ({**MAGNIFIED, "PixelSpacing": [0.25, 0.25]}, 0.25),
        ({**AT_DETECTOR, "DistanceSourceToDetector": 900, "DistanceSourceToPatient": 600}, 0.2),
    ],
)
def test_a_pixel_has_its_size_in_the_patient(declared, side):
    writing.dicom("a.dcm", section((-20, -20, 0)), **{"PixelSpacing": None} | declared)
    (row,) = measured(source="a.dcm")[1]
    assert row.get("area_calibrated") == (side and pytest.approx(row["area"] * side**2))


@pytest.mark.parametrize("sides", [FLAT, TILTED, SWIVELLED])
def test_a_nifti_mask_lies_where_the_slices_do(sides):
    nibabel = pytest.importorskip("nibabel")
    ball(sides=sides)
    for path in Path("ct").iterdir():
        data = pydicom.dcmread(path)
        data.ImagePositionPatient = np.add(data.ImagePositionPatient, (5, 7, 9)).round(6).tolist()
        data.save_as(path)
    segment("ct", "--volume", "-o", "m.nii", "--window", 1)
    mask = nibabel.load("m.nii")
    points = nibabel.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata()))
    assert points.mean(axis=0) == pytest.approx((-5, -7, 9), abs=0.1)
    assert np.linalg.norm(points - (-5, -7, 9), axis=1).max() < 10.001
    assert (mask.header["qform_code"] > 0) == (sides == FLAT)


def test_uneven_slices_are_not_written_as_nifti():
    pytest.importorskip("nibabel")
    ball(depths=UNEVEN)
    assert "unevenly" in segment("ct", "--volume", "-o", "m.nii", code=1).stderr
    assert not Path("m.nii").exists()
