"""Files of instruments go through the command as any other does."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import gpuseg
from gpuseg.images import formats
from gpuseg.system.interpreter import python
from tests.command import environment, invoke, process, save, segment, tree
from tests.containers import writing
from tests.containers.writing import PATIENT, blobs
from tests.data import DATA, SAMPLES, needs_data
from tests.systems import slashed

pytestmark = pytest.mark.usefixtures("folder")
STACK = blobs(3, 2, 120, 160)
WRITERS = {
    "a.czi": lambda path: writing.czi(path, [(STACK[z, 0], 0, {"Z": z}, (0, 0)) for z in range(3)]),
    "a.lif": lambda path: writing.lif(path, {"one": STACK[:, :1].copy()}),
    "a.nii": lambda path: writing.nifti(path, STACK[:, 0]),
    "a.nii.gz": lambda path: writing.nifti(path, STACK[:, 0]),
    "a.mrc": lambda path: writing.mrc(path, STACK[:, 0]),
    "a.map.gz": lambda path: writing.mrc(path, STACK[:, 0]),
    "a": lambda path: writing.dicom(path, STACK[:, 0]),
    "a.ome.zarr": lambda path: writing.ome_zarr(path, STACK[:, 0], "zyx", chunks=(1, 64, 64)),
}
every_format = pytest.mark.parametrize("name", WRITERS)


def masks(pages):
    return np.array([gpuseg.segment(page, device="cpu").labels * 255 for page in pages])


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@every_format
def test_a_folder_is_done_and_then_resumed(name, device):
    os.mkdir("in")
    WRITERS[name](f"in/{name}")
    assert segment("in", device=device).values("status") == ["ok"] * 3
    assert np.array_equal(tifffile.imread("in_seg/a.tif"), masks(STACK[:, 0]))
    assert set(segment("in", "--skip-existing").values("status")) == {"skipped"}
    os.utime("in_seg/a.tif", (1, 1))
    assert set(segment("in", "--skip-existing").values("status")) == {"ok"}
    assert PATIENT.encode() not in Path("in_seg/a.tif").read_bytes()


@every_format
def test_limits_and_choices_are_refused_in_a_line(name):
    WRITERS[name](name)
    for option, value, cause in [
        ("--max-pixels", 19000, "more than the limit"),
        ("--series", 1, "no series 1: it has 1"),
        ("--level", 1, "no level 1: it has 1"),
    ]:
        (record,) = segment(name, option, value, "-o", "out", code=1)
        assert cause in record["message"]
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    "name", [*WRITERS, pytest.param("cluster.nd2", marks=needs_data("containers"))]
)
@pytest.mark.parametrize("kept", [0, 0.002, 0.3, 0.9])
def test_a_file_that_is_cut_short_fails_alone(name, kept):
    os.mkdir("in")
    if name in WRITERS:
        WRITERS[name](path := f"in/{name}" + ".dcm" * (name == "a"))
    else:
        shutil.copyfile(DATA / "containers/nd2" / name, path := f"in/{name}")
    path += "/s0/1.0.0" * os.path.isdir(path)
    os.truncate(path, int(os.path.getsize(path) * kept))
    save("in/z.png", STACK[0, 0])
    records = segment("in", code=1)
    assert records.values("status")[-2:] == ["error", "ok"]
    assert "unexpected" not in records[0]["message"]
    assert "zarr" not in name or "chunk s0/1.0.0 is truncated" in records.stderr
    assert records.stderr.count("gpuseg: ") == 1
    assert tree("in_seg") == ["z.png"]


def test_many_files_go_through_worker_processes_and_shards():
    for number in range(4):
        os.makedirs(f"in/{number}")
        for name, write in WRITERS.items():
            write(f"in/{number}/{name}")
    for shard in "0/2", "1/2":
        done = process("segment", "in", "-r", "--jobs=2", "--device=cpu", "--shard", shard, "-q")
        assert (done.returncode, done.stderr) == (0, b"")
    assert len(tree("in_seg")) == 32
    for name in tree("in_seg"):
        assert np.array_equal(tifffile.imread(f"in_seg/{name}"), masks(STACK[:, 0]))


@pytest.mark.parametrize("name", ["a.czi", "a.lif", "a.nii", "a.mrc", "a"])
def test_standard_input(name):
    data = Path(WRITERS[name](name)).read_bytes()
    assert process("segment", "-", "-o", "m.tif", "--device=cpu", input=data).returncode == 0
    assert np.array_equal(tifffile.imread("m.tif"), masks(STACK[:, 0]))


def test_scenes_channels_and_scale_reach_the_mask_and_the_table():
    writing.lif("a.lif", {"left": STACK, "right": STACK[:2, :, :90].copy()})
    records = segment("a.lif", "--channel", 1, "--measure", "t.csv")
    assert records.values("series") == [0, 0, 0, 1, 1]
    assert set(records.values("channel_name")) == {"Green"}
    with tifffile.TiffFile("a_seg.tif") as mask:
        assert [(each.name, each.shape) for each in mask.series] == [
            ("left", (3, 120, 160)),
            ("right", (2, 90, 160)),
        ]
        assert 'PhysicalSizeZ="2.0"' in mask.ome_metadata and 'Name="Green"' in mask.ome_metadata
    row = table("t.csv")[-1]
    assert (row["series_name"], row["slice"], row["channel_name_0"]) == ("right", "1", "Blue")
    assert float(row["area_calibrated"]) == pytest.approx(int(row["area"]) * 0.25 * 0.5)
    assert float(row["intensity_mean_1"]) > 160
    volumes = segment("a.lif", "--volume", "--series", 1, "-o", "v.tif")
    assert [(each["series"], each["slices"], each["height"]) for each in volumes] == [
        (1, 2, 90)
    ] * 2


def test_one_series_of_a_tiff():
    with tifffile.TiffWriter("a.ome.tif") as file:
        for pixels in STACK[0], STACK[1, :, :50]:
            file.write(pixels, metadata={"axes": "ZYX"})
    assert segment("a.ome.tif", "--series", 1, "-o", "m.tif").values("series") == [1, 1]
    assert np.array_equal(tifffile.imread("m.tif"), masks(STACK[1, :, :50]))


def test_an_export_keeps_its_masks_name_beside_its_original():
    save("in/a.png", STACK[0, 0]), writing.dicom("in/a.dcm", STACK[0, 0])
    assert segment("in").values("output") == ["in_seg/a.dcm.png", "in_seg/a.png"]


def test_a_zarr_may_be_named_with_a_slash():
    WRITERS["a.ome.zarr"]("a.ome.zarr")
    assert segment("a.ome.zarr/")[0]["output"] == "a_seg.tif"


def test_a_header_cannot_claim_endless_pages():
    pytest.importorskip("zarr").create_array(
        "a", shape=(10**12, 9, 9), chunks=(1, 9, 9), dtype="u1"
    )
    assert "pages, and the limit is" in segment("a", code=1)[0]["message"]


def slices(depths, **fields):
    pixels = blobs(len(depths), 60, 80)
    for number, (page, depth) in enumerate(zip(pixels, depths, strict=True)):
        name = f"ct/I{number}-{fields.get('series', 1)}"
        writing.dicom(name, page, depth, InstanceNumber=number, RescaleIntercept=-1024, **fields)
    return pixels.astype(np.int16) - 1024


def test_dicom_slices_are_ordered_by_position_and_name_no_patient():
    pixels = slices([5, -2.5, 2.5, 0])[[1, 3, 2, 0]]
    records = segment("ct", "--volume", "--measure", "t.csv", "--overlay")
    assert (records[0]["slices"], records[0]["message"], records[0]["dtype"]) == (4, "", "int16")
    with tifffile.TiffFile("ct_seg.tif") as mask:
        expected = gpuseg.segment(pixels, device="cpu", volume=True).labels * 255
        assert np.array_equal(mask.asarray(), expected)
        assert (mask.imagej_metadata["spacing"], mask.imagej_metadata["unit"]) == (2.5, "mm")
    row = table("t.csv")[0]
    assert -880 < float(row["intensity_mean"]) < -840
    assert float(row["area_calibrated"]) == pytest.approx(int(row["area"]) * 0.25 * 0.5 * 2.5)
    written = b"".join(Path(name).read_bytes() for name in tree() if not name.startswith("ct/"))
    assert PATIENT not in written.decode("latin-1") + str(records) + records.stderr


@pytest.mark.parametrize(
    ("depths", "volumes", "warning"),
    [([0, 2, 6, 8], 1, "own thickness"), ([0, 2, 2], 1, "counts once"), ([0, 2, 0, 2], 2, "")],
)
def test_dicom_positions_that_are_not_evenly_spaced(depths, volumes, warning):
    slices(depths)
    records = segment("ct", "--volume")
    assert len(records) == volumes
    assert warning in records[0]["message"] if warning else not records[0]["message"]


def test_dicom_series_in_one_folder_stay_apart_and_reports_are_passed_over():
    slices([0, 1, 2], series=10), slices([0, 1], series=9, RescaleSlope=0.5)
    pydicom = pytest.importorskip("pydicom")
    shutil.copy(Path(pydicom.__file__).parent / "data/test_files/reportsi.dcm", "ct/0report")
    assert segment("ct", "--volume").values("slices") == [2, 3]
    assert segment("ct", "--volume", "--series", 1).values("slices") == [3]
    assert segment("ct").values("status") == ["skipped"] + ["ok"] * 5
    assert "no picture" in segment("ct/0report", code=1)[0]["message"]


def test_dicom_slices_may_each_have_their_own_rescaling():
    for number, slope in enumerate([1, 0.5]):
        writing.dicom(f"pet/{number}", STACK[0, 0], number, RescaleSlope=slope, RescaleIntercept=0)
    (record,) = segment("pet", "--volume")
    assert record["range"] == [STACK[0, 0].min() / 2, STACK[0, 0].max()]


def test_declared_padding_is_left_out():
    pixels = STACK[0, 0].astype(np.int16)
    pixels[:, :20] = -2000
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.dcmread(writing.dicom("a", pixels, bits=16, RescaleIntercept=-1024))
    data.add_new("PixelPaddingValue", "SS", -2000)
    data.save_as("a")
    assert segment("a")[0]["left_out"] == 20 * 120


def test_without_its_library_a_file_gets_the_install_command(monkeypatch):
    os.mkdir("in")
    WRITERS["a.lif"]("in/a.lif")
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    monkeypatch.setattr(formats, "_lack_of", formats._lack_of.__wrapped__)
    message = f"LIF files need liffile: {slashed(python())} -m pip install liffile"
    assert segment("in/a.lif", code=1).values("message") == [message]
    (record,) = segment("in")
    assert (record["status"], record["message"]) == ("skipped", message)


def test_one_install_command_covers_reading_and_writing_pdf(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    monkeypatch.setattr(formats, "_lack_of", formats._lack_of.__wrapped__)
    said = invoke("segment", "book.pdf", "-o", "small.pdf", code=2).stderr
    assert said.endswith(f"{python()} -m pip install pikepdf pypdfium2\n")


def test_a_png_imports_no_adapter_and_no_library_of_one():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
        "from gpuseg.cli.commands import cli; cli()"
    )
    arguments = ["segment", SAMPLES / "text.png", "-o", "m.png", "--device", "cpu"]
    command = [sys.executable, "-c", script, *arguments]
    loaded = subprocess.check_output(command, env=environment(), text=True).split()
    libraries = {format.library for format in formats.FORMATS} | {"pikepdf", "tifffile", "dask"}
    assert not libraries & set(loaded)
    own = {name.removeprefix("gpuseg.images.") for name in loaded}
    assert not own & {"scenes", "positions", "geometry", "one_series", "stack"}
    assert not own & {"gpuseg.batch.joining", "gpuseg.batch.file.strips", "gpuseg.system.parallel"}
    assert {name.split(".")[1] for name in own if name.startswith("formats.")} <= {"png", "tiff"}


def test_a_damaged_chunk_among_many_gets_one_line():
    pixels = np.tile(STACK[0, 0], (8, 8))
    pytest.importorskip("zarr").create_array("a.zarr", data=pixels, chunks=(32, 32))
    os.truncate("a.zarr/c/0/0", 20)
    done = process("segment", "a.zarr", "--device=cpu", "--quiet")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
