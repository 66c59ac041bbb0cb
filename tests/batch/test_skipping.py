"""What a run leaves out: pictures that it cannot read, and inputs whose masks are there."""

import os
from pathlib import Path

import pytest

from tests import pictures
from tests.command import invoke, process, save, segment, tree
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")

UNREAD = {
    "a.jxl": ("JPEG XL", b"\xff\x0a"),
    "b.heic": ("HEIC", b"\0\0\0\x18ftypheic"),
    "c.djvu": ("DjVu", b"AT&TFORM"),
    "e.vsi": ("Olympus", b"OLYMPUSRAWFORMAT"),
    "f.zarr.zip": ("zipped Zarr", b"PK\3\4"),
    "g0001": ("HDF5", b"\x89HDF"),
}


@pytest.mark.parametrize(("readable", "options"), [(0, []), (1, ["-r"]), (25, ["--jobs=2"])])
@needs_posix("links")
def test_pictures_that_are_not_read_are_named_counted_and_recorded(readable, options):
    for name, (_, head) in {**UNREAD, "notes.txt": ("", b"words")}.items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).write_bytes(head)
    os.symlink("nowhere.png", "d/h.png")
    names = [save(f"d/x{number:02}.png", pictures.TWO).name for number in range(readable)]
    records = segment("d", *options)
    assert records.values("status") == ["skipped"] * 7 + ["ok"] * readable
    causes = [*(f"{kind} files" for kind, _ in UNREAD.values()), "it is a broken link"]
    for record, cause in zip(records, causes, strict=False):
        assert f"{record['input']}: skipped, {cause}" in records.stderr
        assert record["message"].startswith(cause) and record["output"] is None
    assert f"{readable} done, 7 skipped, 0 failed" in records.stderr and tree("d_seg") == names


def test_an_unread_picture_takes_no_name_and_no_place_in_a_pipe():
    save("d/x.png", pictures.TWO), Path("d/x.djvu").write_bytes(b"AT&TFORM")
    segment("d", "--overlay")
    assert tree("d_seg") == ["x.png", "x_overlay.png"]
    piped = process("segment", "d", "-o", "-", "--format=tif", "--device=cpu")
    assert piped.stdout.startswith(b"II") and b"x.djvu: skipped" in piped.stderr
    assert "DjVu files" in invoke("segment", "d/x.djvu", code=1).stderr


def age(path):
    os.utime(path, (0, 0))


def make_for_another_image(mask):
    other = save("other.tif", pictures.blobs((2, 9, 9)) if mask.suffix == ".tif" else pictures.TWO)
    segment(other, "-o", mask)


FAULTS = {
    "empty": lambda mask: mask.write_bytes(b""),
    "zeros": lambda mask: mask.write_bytes(bytes(mask.stat().st_size)),
    "half": lambda mask: os.truncate(mask, mask.stat().st_size // 2),
    "nearly whole": lambda mask: os.truncate(mask, mask.stat().st_size - 9),
    "older": age,
    "another size": make_for_another_image,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("format", "pages"), [("png", 1), ("tif", 1), ("tif", 5), ("pbm", 1), ("pgm", 1), ("npy", 5)]
)
def test_a_faulty_mask_is_made_again(format, pages, fault):
    image = save("x.tif", pictures.blobs((pages, 40, 50)))
    command, mask = (image, "--format", format, "--skip-existing"), Path(f"x_seg.{format}")
    segment(*command)
    whole = mask.read_bytes()
    assert set(segment(*command).values("message")) == {"its output exists"}
    FAULTS[fault](mask)
    assert segment(*command).values("status") == ["ok"] * pages and mask.read_bytes() == whole


@pytest.mark.parametrize("format", ["pbm", "pgm"])
def test_pages_that_follow_each_other_are_counted(format):
    command = save("x.tif", pictures.blobs((2, 9, 9))), "-o", f"m.{format}", "--skip-existing"
    segment(*command)
    assert segment(*command).values("status") == ["skipped"] * 2
    os.truncate(command[2], os.path.getsize(command[2]) // 2)
    assert segment(*command).values("status") == ["ok"] * 2


@pytest.mark.parametrize(("side", "fault"), [(64, "older"), (9, "of another size")])
def test_a_whole_picture_of_anothers_is_kept_and_named(side, fault):
    for number in range(21):
        save(f"d/{number}.png", pictures.TWO)
    drawn = save("d_seg/7.png", pictures.noise((side, side)))
    before = drawn.read_bytes()
    age(drawn)
    said = segment("d", "--skip-existing", "--jobs=1").stderr
    assert f"d_seg/7.png is {fault}, but gpuseg did not write it" in said
    assert drawn.read_bytes() == before
