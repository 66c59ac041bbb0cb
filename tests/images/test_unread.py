"""A picture is known by name, even if gpuseg cannot read it."""

import pytest

from gpuseg.errors import InputError
from gpuseg.images.formats import picture_format
from gpuseg.images.reader import open_image, whole_image
from tests.images.pictures import TWO, by_gpuseg, by_pillow, by_tifffile, looks_like_image

TIFF = by_tifffile(TWO)


@pytest.mark.parametrize(
    ("file", "content", "name"),
    [
        ("a", by_pillow(TWO, "PDF"), "PDF"),
        ("a.jpg", b"\0\0\0\x1cftypavif", "AVIF"),
        ("a", b"\0\0\0\x18ftypheic", "HEIC"),
        ("I130", bytes(128) + b"DICM\2\0", "DICOM"),
        ("a.tif", TIFF[:128] + b"DICM\2\0", "DICOM"),
        ("a.DCM", b"\x08\0\5\0 with no preamble", "DICOM"),
        ("a", b"ZISRAWFILE", "CZI"),
        ("a", b"\x70\0\0\0\1\2\0\0\x2a", "LIF"),
        ("a", b"\xda\xce\xbe\x0a", "ND2"),
        ("a.hdr", bytes(344) + b"ni1\0", "NIfTI"),
        ("a.b.nii.gz", b"\x1f\x8b", "NIfTI"),
        ("a.map", bytes(208) + b"MAP DA", "MRC"),
        ("a.NEF", TIFF, "camera raw"),
        ("a.zarr.zip", b"PK\3\4", "zipped Zarr"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_by_content_or_by_suffix(file, content, name, tmp_path):
    (path := tmp_path / file).write_bytes(content)
    assert picture_format(path).name == name
    is_read = name not in ("HEIC", "camera raw", "zipped Zarr")
    assert looks_like_image(path) == is_read
    if not is_read:
        with pytest.raises(InputError, match=f"^{name} files are not supported"):
            open_image(path)


def test_a_folder_may_be_a_picture(tmp_path):
    assert picture_format(tmp_path) is None
    (tmp_path / "zarr.json").write_text("{}")
    assert picture_format(tmp_path).name == "Zarr"
    with pytest.raises(InputError, match="Zarr"):
        open_image(tmp_path)


def test_content_counts_before_the_suffix(tmp_path):
    (tmp_path / "a.pdf").write_bytes(TIFF)
    assert looks_like_image(tmp_path / "a.pdf")


@pytest.mark.parametrize(
    ("file", "content"), [("a.docx", b"PK\3\4"), ("a.txt", b"text"), ("pdf", b"text")]
)
def test_other_files_are_no_pictures(file, content, tmp_path):
    (tmp_path / file).write_bytes(content)
    assert picture_format(tmp_path / file) is None


@pytest.mark.parametrize("format", ["png", "tif", "pgm", "npy"])
def test_a_stored_mask_is_whole_only_with_its_last_byte(format, tmp_path):
    count = 5 if format == "tif" else 1
    path, data = tmp_path / "mask", by_gpuseg([TWO] * count, format)
    path.write_bytes(data)
    image = whole_image(path)
    assert image.is_by_gpuseg
    assert [(page.height, page.width) for page in image.pages] == [TWO.shape] * count
    for length in (0, 40, len(data) // 2, len(data) - 9, len(data) - 2):
        path.write_bytes(data[:length])
        assert whole_image(path) is None
