"""Files that a release wrote still open, and are still gpuseg's own."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import contents, invoke, segment
from tests.release.observe import STORED, WRITTEN, run, write_inputs

HERE = Path(__file__).parent
RELEASES = [path.parent.name for path in sorted(HERE.glob("*/contract.json"))]
MASKS = [
    (release, name)
    for release in RELEASES
    for name, (_, suffix) in STORED.items()
    if (HERE / release / f"{name}_seg.{suffix}").exists()
]
OTHERS = [(each, name) for each in RELEASES for name in WRITTEN if (HERE / each / name).exists()]
LIBRARIES = {"pdf": "pypdfium2", "zarr": "zarr", "plot": "matplotlib"}


def restore(release, name=""):
    """Returns the inputs. The stored files are newer than they are."""
    for word, library in LIBRARIES.items():
        if word in name:
            pytest.importorskip(library)
    inputs = write_inputs()
    others = shutil.ignore_patterns("contract.json", ".gitattributes")
    shutil.copytree(
        HERE / release, ".", ignore=others, copy_function=shutil.copy, dirs_exist_ok=True
    )
    return inputs


@pytest.mark.parametrize(("release", "name"), MASKS)
def test_a_mask_is_read_and_is_done_again_for_want_of_a_digest(folder, release, name):
    options, suffix = STORED[name]
    mask = Path(f"{name}_seg.{suffix}")
    command = [restore(release, suffix)[name], *options.split(), "--skip-existing"]
    done = segment(*command)
    assert {(each["status"], each["output"]) for each in done} == {("ok", str(mask))}
    assert set(segment(*command).values("status")) == {"skipped"}

    if name != "palette":  # Three classes have no score.
        pair = HERE / release / mask, mask
        if suffix == "ome.zarr":  # `score` takes a folder for many masks.
            pair = [segment(each, "-o", f"{n}.png")[0]["output"] for n, each in enumerate(pair)]
        invoke("score", *pair, "--report", "s.json")
        scores = json.loads(Path("s.json").read_text())
        assert [each["f_measure"] for each in scores] == [100] * len(done)


@pytest.mark.parametrize(("release", "name"), OTHERS)
def test_any_other_file_is_replaced_without_force(folder, release, name):
    restore(release, name)
    before = Path(name).stat().st_ino
    run(WRITTEN[name].format(name))
    assert Path(name).stat().st_ino != before


@pytest.mark.parametrize("name", [name for name in WRITTEN if name.startswith(("report", "table"))])
def test_rows_outlast_a_mistyped_input_and_are_then_made_again(folder, name):
    restore("2b1a380")
    stored, command = Path(name).read_text().count("ome.tif"), WRITTEN[name].format(name)
    run(command.replace("ome.tif", "typo.tif"), code=1)
    assert Path(name).read_text().count("ome.tif") >= stored > 0
    assert "1 done, 1 skipped" in run(f"{command} --skip-existing").stderr
    assert "0 done, 2 skipped" in run(f"{command} --skip-existing").stderr


@pytest.mark.parametrize("release", RELEASES)
def test_no_output_is_taken_for_an_input(folder, release):
    inputs, before = restore(release), contents()
    found = segment(".", "-o", "out").values("input")
    assert {Path(path) for path in found} == set(inputs.values())
    assert before.items() <= contents().items()
