"""What NIfTI, OME-Zarr, MRC and slides declare, and masks that lie on their sources."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.command import invoke, save, segment, tree
from tests.containers import writing
from tests.containers.writing import PATIENT, blobs, read

pytestmark = pytest.mark.usefixtures("folder")
nibabel, zarr = pytest.importorskip("nibabel"), pytest.importorskip("zarr")
OBLIQUE = np.array([[0, -0.8, 1.2, 90], [0.5, 0, 0, -120], [0, 0.6, 1.6, -70], [0, 0, 0, 1]])


def rows(*arguments):
    segment(*arguments, "--measure", "t.json")
    return json.loads(Path("t.json").read_text())


@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
@pytest.mark.parametrize("shape", [(), (1,), (5,), (2, 5), (3, 1), (2, 3, 2)])
@pytest.mark.parametrize("name", ["m.nii", "m.NII.gz"])
def test_a_nifti_mask_has_its_input_s_shape_and_place(kind, shape, name):
    voxels = blobs(*shape, 30, 40).T
    image = getattr(nibabel, kind)(voxels, OBLIQUE)
    image.set_qform(np.diag([0.5, 1, 2, 1]), "scanner")
    image.header["descrip"] = PATIENT
    image.to_filename("a.nii.gz")
    segment("a.nii.gz", "-o", name, "--window", 1)
    mask = nibabel.load(Path(name).rename(name.lower()))
    assert np.array_equal(mask.get_fdata(), 255 * (voxels > 99))
    for form in "get_sform", "get_qform":
        (ours, code), (theirs, wanted) = (getattr(own, form)(coded=True) for own in (mask, image))
        assert code == wanted and np.allclose(ours, theirs)
    assert PATIENT.encode() not in mask.header.binaryblock


def test_nifti_orders_a_stack_s_axes_and_keeps_its_steps():
    pixels = blobs(2, 3, 2, 30, 40)
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 2, "finterval": 30}
    save("a.tif", pixels, imagej=True, resolution=(4, 2), metadata=metadata)
    for render, dtype in ("grey", "u1"), ("objects", "u2"):
        (record, *_) = segment("a.tif", "--format", "nifti", "--window", 1, "--render", render)
        mask = nibabel.load(record["output"])
        assert np.array_equal(mask.get_fdata() > 0, pixels.transpose(4, 3, 1, 0, 2) > 99)
        assert (record["output"], mask.get_data_dtype()) == ("a_seg.nii.gz", dtype)
    assert mask.header.get_zooms()[:4] == (0.25, 0.5, 2, 30)
    assert (mask.header.get_xyzt_units(), mask.header.get_intent()[0]) == (
        ("micron", "sec"),
        "label",
    )


def test_a_page_too_wide_for_nifti_1():
    segment(save("a.npy", pixels := blobs(8, 40_000)), "-o", "m.nii", "--window", 1)
    assert np.array_equal(nibabel.load("m.nii").get_fdata().T > 0, pixels > 99)
    assert segment("a.npy", "-o", "m.nii")[0]["status"] == "ok"


@pytest.mark.parametrize("name", ["m.nii", "m.nii.gz"])
def test_a_nifti_mask_is_gpuseg_s_own_until_another_program_saves_it(name):
    arguments = writing.nifti("a.nii", blobs(3, 30, 40)), "-o", name
    segment(*arguments), segment(*arguments)
    assert segment(*arguments, "--skip-existing")[0]["status"] == "skipped"
    mask = nibabel.load(name, mmap=False)
    nibabel.Nifti1Image(255 - mask.get_fdata(), mask.affine, mask.header).to_filename(name)
    edited = Path(name).read_bytes()
    assert "--force" in segment(*arguments, code=1).stderr
    assert Path(name).read_bytes() == edited


def test_nifti_masks_are_scored_by_folder():
    Path("in").mkdir(), Path("truth").mkdir()
    writing.nifti("in/a.nii", pixels := blobs(3, 30, 40))
    writing.nifti("truth/a.nii.gz", (pixels > 99).astype(np.uint8))
    segment("in", "--format", "nifti", "--window", 1)
    assert invoke("score", "in_seg", "truth").stdout.splitlines()[-1].split()[0] == "100.00"


def test_several_series_are_not_written_as_nifti():
    writing.lif("a.lif", {"one": blobs(2, 1, 30, 40), "two": blobs(2, 1, 30, 40)})
    assert "--series" in segment("a.lif", "-o", "m.nii", code=1).stderr
    assert tree() == ["a.lif"]


def test_a_nifti_with_no_unit_has_proportions_but_no_size():
    nibabel.Nifti1Image(blobs(4, 30, 40).T, np.diag([1, 1, 3, 1])).to_filename("a.nii")
    assert "unit" not in rows("a.nii", "--volume")[0]
    assert segment("a.nii", "--volume", "--split")[0]["message"] == ""
    assert "unit" not in rows("a_seg.tif", "--volume")[0]


SPACE = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
SCALE = {"type": "scale", "scale": [2, 0.5, 0.25]}
SHIFT = {"type": "translation", "translation": [-7, 120, 340.1]}


def placed_zarr(version, changes, **more):
    multiscale = {"axes": SPACE, "datasets": [{"path": "0", "coordinateTransformations": changes}]}
    if version >= "0.6":
        systems = [{"name": "other", "axes": SPACE[1:]}, {"name": "physical", "axes": SPACE}]
        sequence = {"type": "sequence", "transformations": changes, "output": {"name": "physical"}}
        datasets = [{"path": "0", "coordinateTransformations": [sequence]}]
        multiscale = {"coordinateSystems": systems, "datasets": datasets}
    group = writing.zarr_group("a.zarr", {"multiscales": [multiscale | more]}, version)
    group.create_array("0", data=blobs(3, 30, 40))
    return "a.zarr"


def changes_of(path):
    return zarr.open(path).attrs["multiscales"][0]["datasets"][0]["coordinateTransformations"]


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_a_zarr_mask_lies_on_its_source(version):
    segment(placed_zarr(version, [SCALE, SHIFT]), "-o", "m.ome.zarr")
    assert changes_of("m.ome.zarr") == [SCALE, SHIFT]
    assert "image-label" not in zarr.open("m.ome.zarr").attrs
    segment("a.zarr", "-o", "m.nii")
    assert nibabel.load("m.nii").affine[:3, 3] == pytest.approx(SHIFT["translation"][::-1])


def test_a_zarr_s_own_transformations_follow_those_of_its_level():
    double = {"type": "scale", "scale": [2, 2, 2]}
    segment(
        placed_zarr("0.4", [SCALE, SHIFT], coordinateTransformations=[double, SHIFT]),
        "-o",
        "m.zarr",
    )
    scale, shift = changes_of("m.zarr")
    assert (scale["scale"], shift["translation"]) == ([4, 1, 0.5], [-21, 360, 1020.3])


def test_a_zarr_of_labels_says_so():
    segment(placed_zarr("0.4", [SCALE]), "--render", "objects", "-o", "m.zarr")
    assert zarr.open("m.zarr").attrs["image-label"] == {"version": "0.4"}


@pytest.mark.parametrize(
    ("version", "changes", "cause"),
    [("0.7", [SCALE], "0.7 is too new"), ("0.6", [{"type": "affine"}], "affine transformation")],
)
def test_a_zarr_whose_scale_cannot_be_read_is_refused(version, changes, cause):
    assert cause in segment(placed_zarr(version, changes), code=1).stderr


def mrc_with(pixels, **fields):
    """Sets fields of the header, by their offsets."""
    data = bytearray(Path(writing.mrc("a.mrc", pixels.view(np.int8))).read_bytes())
    places = {"nx": 0, "mode": 12, "dmin": 76, "dmax": 80, "version": 108}
    for name, value in fields.items():
        struct.pack_into("<f" if name[0] == "d" else "<i", data, places[name], value)
    Path("a.mrc").write_bytes(data)
    return "a.mrc"


@pytest.mark.parametrize("width", [40, 39])
def test_an_mrc_of_four_bits(width):
    values = blobs(2, 30, 40, dtype=np.uint8) // 16
    path = mrc_with(values[..., ::2] | values[..., 1::2] << 4, mode=101, nx=width)
    assert np.array_equal(read(path)[0], values[..., :width])


@pytest.mark.parametrize(
    ("version", "low", "high", "dtype"),
    [
        (0, 0, 0, "u1"), (0, 0, -1, "u1"), (0, 10, 179, "u1"), (20140, 10, 179, "u1"),
        (0, -96, 29, "i1"), (20140, 0, 0, "i1"), (20141, 0, -1, "i1"),
    ],
)  # fmt: skip
def test_an_mrc_s_bytes_are_unsigned_unless_it_says_otherwise(version, low, high, dtype):
    pixels = blobs(2, 30, 40, dtype=np.uint8)
    path = mrc_with(pixels, version=version, dmin=low, dmax=high)
    assert np.array_equal(read(path)[0], pixels.view(dtype))


@pytest.mark.parametrize(("level", "size"), [(0, 0.25 * 0.5), (1, 0.5)])
def test_a_philips_slide_has_its_pixel_size(level, size):
    def spacing(y, x):
        return f'<Attribute Name="DICOM_PIXEL_SPACING">&quot;{y}&quot; &quot;{x}&quot;</Attribute>'

    start = '<DataObject ObjectType="PixelDataRepresentation">'
    levels = "".join(f"{start}{spacing(5e-4 * n, 25e-5 * n)}</DataObject>" for n in (1, 2))
    text = f'<DataObject ObjectType="DPScannedImage">{spacing(23e-5, 23e-5)}{levels}</DataObject>'
    pixels, options = blobs(64, 96, dtype=np.uint8), {"tile": (16, 16), "metadata": None}
    with tifffile.TiffWriter("a.tif") as slide:
        slide.write(pixels, description=text, software="Philips DP v1.0", **options)
        slide.write(pixels[::2, ::2], subfiletype=1, **options)
    (row,) = rows("a.tif", "--level", level)
    assert (row["unit"], row["area_calibrated"]) == ("cm", pytest.approx(row["area"] * size * 1e-8))
