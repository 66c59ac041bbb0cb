"""No output is open to more people than its input, or names more than it must."""

import os
import stat
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

from tests.command import GPUSEG, contents, environment, invoke, save
from tests.losses.plates import plate, run
from tests.pictures import TWO
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")
EVERYTHING = "-o out --overlay --report out/r.html --measure out/t.csv"


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def modes(folder="out"):
    return {mode(path) for path in Path(folder).rglob("*") if path.is_file()}


@needs_posix("modes")
@pytest.mark.parametrize(
    "command",
    [
        f"segment a.png {EVERYTHING}",
        "segment a.png -o out/m.tif --report out/r.json --measure out/t.jsonl --plot out/p.svg",
        "segment a.png -o out/m.zarr --report out/r.csv",
        "segment a.png b.png -o out/book.pdf",
        "segment a.png b.png --volume -o out/m.npy",
        "segment b.png --roi a.png -o out",
        "score a.png b.png --report out/s.csv",
    ],
)
def test_outputs_are_as_private_as_their_inputs_also_over_earlier_ones(umask, command):
    for library in "matplotlib", "zarr", "pikepdf":
        pytest.importorskip(library)
    save("a.png", TWO), save("b.png", TWO)
    for allowed in 0o644, 0o640, 0o600:
        os.chmod("a.png", allowed)
        invoke(*command.split(), *["--device=cpu"] * command.startswith("segment"))
        assert modes() == {allowed}


@needs_posix("modes")
@pytest.mark.parametrize("jobs", [1, 2])
def test_one_private_input_narrows_its_own_mask_and_the_shared_files(umask, jobs):
    plate(16)[2].chmod(0o600)
    run("plate", *EVERYTHING.split(), "--jobs", jobs)
    private = [path.name for path in sorted(Path("out").iterdir()) if mode(path) == 0o600]
    assert private == ["02.png", "02_overlay.png", "r.html", "t.csv"]


@needs_posix("modes")
def test_a_private_folder_counts_unless_the_output_is_in_it(umask):
    save("home/a.png", TWO), os.chmod("home", 0o700), os.symlink("home/a.png", "link.png")
    run("home/a.png", *EVERYTHING.split()), run("link.png", *EVERYTHING.split())
    assert modes() == {0o600}
    run("home/a.png", "-o", "home/masks")
    assert modes("home/masks") == {0o644}
    os.symlink("../public.png", "home/m.png")
    run("home/a.png", "-o", "home/m.png")
    assert mode("public.png") == 0o600


@needs_posix("modes")
def test_the_names_within_a_private_folder_stay_private(umask):
    save("home/patient/a.png", TWO), os.chmod("home", 0o700)
    run("home", "-r")
    assert mode("home_seg") == 0o700


@needs_posix("modes")
def test_a_zarr_is_as_private_as_its_chunks(umask):
    pytest.importorskip("zarr")
    save("a.png", TWO)
    run("a.png", "-o", "a.zarr")
    os.chmod("a.zarr/0", 0o700)
    run("a.zarr", "-o", "out/m.png")
    assert modes() == {0o600}


@needs_posix("modes")
def test_the_umask_and_a_narrower_earlier_output_still_hold(umask):
    save("a.png", TWO).chmod(0o666)
    run("a.png", "-o", "m.png"), os.chmod("m.png", 0o600), run("a.png", "-o", "m.png")
    os.umask(0o027)
    run("a.png", "-o", "n.png")
    assert (mode("m.png"), mode("n.png")) == (0o600, 0o640)


@needs_posix("modes")
def test_standard_input_counts_only_if_it_is_a_file(umask):
    save("a.png", TWO).chmod(0o600)
    command = [*GPUSEG, "segment", "-", "--device=cpu", "-o"]
    subprocess.run([*command, "piped.png"], input=Path("a.png").read_bytes(), env=environment())
    with open("a.png", "rb") as file:
        subprocess.run([*command, "redirected.png"], stdin=file, env=environment())
    assert (mode("piped.png"), mode("redirected.png")) == (0o644, 0o600)


@needs_posix("groups")
def test_another_group_does_not_get_what_the_inputs_group_has(umask):
    others = {1, 2} if os.getuid() == 0 else set(os.getgroups())
    save("a.png", TWO).chmod(0o640)
    if not (others := others - {os.stat("a.png").st_gid}):
        pytest.skip("it needs a second group")
    os.chown("a.png", -1, min(others))
    run("a.png", *EVERYTHING.split())
    assert modes() == {0o600}


def ome(names):
    with tifffile.TiffWriter("a.ome.tif", ome=True) as file:
        for name in names:
            file.write(TWO, metadata={"axes": "YX", "Name": name})
    return "a.ome.tif"


@pytest.mark.parametrize("output", ["m.tif", "m.zarr"])
@pytest.mark.parametrize(
    ("names", "options", "is_kept"),
    [
        (["Doe^Jane"], [], False),
        (["Doe^Jane", "Doe^Jane"], [], False),
        (["Doe^Jane", "B2"], ["--series", 0], False),
        (["Doe^Jane", "B2"], [], True),
    ],
)
def test_a_name_is_kept_only_to_tell_series_apart(names, options, is_kept, output):
    pytest.importorskip("zarr")
    run(ome(names), *options, "-o", f"out/{output}")
    assert any(b"Doe" in data for data in contents("out").values()) == is_kept


def test_a_control_character_in_a_name_leaves_valid_xml():
    zarr = pytest.importorskip("zarr")
    axes = [{"name": name} for name in "cyx"]
    fields = {
        "multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}],
        "omero": {"channels": [{"label": "DA\x01PI\0"}, {"label": "<GFP>\uffff"}]},
    }
    group = zarr.create_group("a.zarr", zarr_format=2, attributes=fields)
    group.create_array("0", data=np.stack([TWO, TWO]))
    run("a.zarr", "-o", "m.tif")
    with tifffile.TiffFile("m.tif") as file:
        root = ElementTree.fromstring(file.pages[0].description)
    names = [channel.get("Name") for channel in root.iterfind(".//{*}Channel")]
    assert names == ["DA\ufffdPI\ufffd", "<GFP>\ufffd"]
