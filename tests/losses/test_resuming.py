"""The same command with `--skip-existing` ends as one unbroken run does."""

import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests import pictures
from tests.command import contents, invoke, save
from tests.losses.plates import (
    REPORTS,
    TABLES,
    blank,
    counts,
    inputs_in,
    outcome,
    plate,
    rows,
    run,
)
from tests.systems import IS_WINDOWS

pytestmark = pytest.mark.usefixtures("folder")
SKIP = "--skip-existing"


def unbroken(*command, report=None, table=None):
    """What the command gives in a folder that has only the inputs."""
    shutil.copytree("plate", "elsewhere/plate")
    os.chdir("elsewhere")
    run(*command)
    found = outcome(report, table)
    os.chdir("..")
    shutil.rmtree("elsewhere")
    return found


@pytest.mark.parametrize("format", ["png", "tif", "pbm", "pgm", "npy", "pdf", "zarr"])
def test_a_mask_is_kept_only_under_its_own_options(format):
    pytest.importorskip({"pdf": "pypdfium2", "zarr": "zarr"}.get(format, "os"))
    command = save("a.png", pictures.blobs((30, 30))), "--format", format, SKIP
    assert [counts(run(*command)) for _ in range(2)] == [(1, 0), (0, 1)]
    assert [counts(run(*command, "--invert")) for _ in range(2)] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    "change",
    [
        *("--window 1", "--classes 3", "--threshold 90", "--preset cells", "--min-size 9"),
        *("--render labels", "--bits 8", "--compression deflate", "--share file", "--volume"),
        *("--axes TYX", "--series 0", "--pixel-size 2um", "--roi roi.png", "--overlay"),
    ],
)
def test_a_change_of_options_makes_the_mask_again(change):
    save("a.tif", pictures.blobs((2, 64, 64))), save("roi.png", pictures.TWO)
    run("a.tif")
    assert counts(run("a.tif", *change.split(), SKIP)) == (1, 0)
    assert counts(run("a.tif", *change.split(), SKIP)) == (0, 1)


def test_what_decides_no_pixel_is_in_no_mask():
    plate(), save("roi.png", pictures.blobs((40, 40)) > 100)
    run("plate", "-o", "out", "--roi", "roi.png")
    shutil.copytree("plate", "copy"), save("roi.npy", pictures.blobs((40, 40)) > 100)
    options = "--roi roi.npy --jobs 3 --verify --report r.html --measure t.csv --max-pixels 9999"
    run("copy", "-o", "other", *options.split(), "--format=png", "--force")
    assert contents("other") == contents("out")


def test_the_device_is_in_no_digest(device):
    options = "--share", "all", "--preset", "cells", "--measure", "t.csv"
    plate(), run("plate", "-o", "out", *options)
    whole = outcome(table="t.csv")
    invoke("segment", "plate", "-o", "out", *options, "--device", device)
    assert outcome(table="t.csv") == whole


def test_a_changed_region_makes_the_mask_again():
    save("a.png", pictures.blobs((64, 64))), save("roi.png", pictures.TWO)
    run("a.png", "--roi", "roi.png")
    os.utime(save("roi.png", pictures.TWO.T), (0, 0))
    assert counts(run("a.png", "--roi", "roi.png", SKIP)) == (1, 0)


def test_another_input_may_change_the_threshold_that_all_share():
    command = "plate", "-o", "out", "--share", "all", "--report", "r.csv", SKIP
    plate(3), run(*command)
    assert counts(run(*command)) == (0, 3)
    save("plate/bright.png", pictures.blobs((200, 200)) // 4 + 190)
    assert counts(run(*command)) == (4, 0)
    assert outcome("r.csv") == unbroken(*command, report="r.csv")


def test_a_changed_chunk_of_a_zarr_makes_the_mask_again():
    zarr = pytest.importorskip("zarr")
    array = zarr.create_array("a.zarr", shape=(64, 64), chunks=(32, 32), dtype="u1")
    array[:] = pictures.TWO
    for path in "a.zarr", *Path("a.zarr").rglob("*"):
        os.utime(path, (1, 1))
    run("a.zarr", "-o", "m.png"), os.utime("m.png", (2, 2))
    assert counts(run("a.zarr", "-o", "m.png", SKIP)) == (0, 1)
    array[:32, :32] = 200
    assert counts(run("a.zarr", "-o", "m.png", SKIP)) == (1, 0)


@pytest.mark.parametrize("options", ["", "--split --overlay", "--volume", "--shard 1/2"])
@pytest.mark.parametrize(("report", "table"), [*zip(REPORTS, [*TABLES, "t.csv"], strict=True)])
def test_rows_are_carried_over(report, table, options):
    plate(6, stack_every=1 if options == "--volume" else 10)
    command = "plate", "-o", "out", "--report", report, "--measure", table, *options.split()
    total, _ = counts(run(*command))
    whole, files = outcome(report, table), contents()
    assert counts(run(*command, SKIP)) == (0, total) and outcome(report, table) == whole
    assert report == "r.html" or contents() == files
    for mask in sorted(Path("out").glob("??.*"))[:2]:
        mask.unlink()
        assert counts(run(*command, SKIP)) == (1, total - 1) and outcome(report, table) == whole


def test_awkward_names_and_an_image_without_objects_are_resumed():
    names = ["=1+1.png", "a,b.png", "é.png"]
    names += [] if IS_WINDOWS else ['q"r\r\n,.png', "<h3>-->.png", os.fsdecode(b"\xff.png")]
    for number, name in enumerate(names):
        save(name, pictures.blobs((30, 30), number))
    blank("0.png")
    for report, table in zip(REPORTS, [*TABLES, "t.csv"], strict=True):
        command = "0.png", *names, "-o", "out", "--report", report, "--measure", table
        run(*command)
        whole = outcome(report, table)
        assert counts(run(*command, SKIP)) == (1, len(names)), report
        assert outcome(report, table) == whole


def test_without_an_earlier_report_finished_inputs_are_skipped():
    plate(3), run("plate", "--report", "first.csv", "--measure", "t.csv")
    table = Path("t.csv").read_bytes()
    for report in [], ["--report", "second.csv"], ["--report", "second.csv"]:
        assert counts(run("plate", "--measure", "t.csv", *report, SKIP)) == (0, 3)
    assert {row["status"] for row in rows("second.csv")} == {"skipped"}
    assert Path("t.csv").read_bytes() == table
    assert counts(run("plate", "--measure", "new.csv", SKIP)) == (3, 0)
    assert Path("new.csv").read_bytes() == table


@pytest.mark.parametrize("table", TABLES)
def test_rows_of_other_options_than_the_masks_are_made_again(table):
    plate(3)
    outputs = "-o", "out", "--report", "r.csv", "--measure", table
    run("plate", *outputs, "--classes", 3, "--pixel-size", "2um")
    run("plate", "-o", "out")
    assert counts(run("plate", *outputs, SKIP)) == (3, 0)
    assert outcome("r.csv", table) == unbroken("plate", *outputs, report="r.csv", table=table)


def test_columns_that_only_a_failed_input_kept_go_with_its_rows():
    paths, outputs = plate(3), ("-o", "out", "--report", "r.csv", "--measure", "t.csv")
    run("plate", *outputs, "--preset", "cells", "--classes", 3, "--pixel-size", "2um")
    run(*paths[::2], "typo.png", *outputs, code=1)
    assert counts(run("plate", *outputs, SKIP)) == (1, 2)
    assert outcome("r.csv", "t.csv") == unbroken("plate", *outputs, report="r.csv", table="t.csv")


def test_rows_of_an_input_that_was_replaced_are_made_again():
    paths, command = plate(3), ("plate", "-o", "out", "--measure", "t.csv")
    run(*command)
    save(paths[0], pictures.blobs((40, 40), 0) // 2)
    run("plate", "-o", "out"), os.utime("t.csv")
    assert counts(run(*command, SKIP)) == (1, 2)
    assert outcome(table="t.csv") == unbroken(*command, table="t.csv")


def test_records_that_name_other_masks_are_made_again():
    plate(1), run("plate", "-o", "out"), run("plate", "-o", "other", "--report", "r.csv")
    run("plate", "-o", "out", "--report", "r.csv", SKIP)
    assert Path(rows("r.csv")[0]["output"]) == Path("out/00.png")


def saved_again(text, change=lambda cells: cells, **dialect):
    header, *lines = csv.reader(io.StringIO(text, newline=""))
    csv.writer(saved := io.StringIO(), **dialect).writerows([header, *change(lines)])
    return saved.getvalue()


CHANGES = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "other line ends": lambda text: text.replace("\r\n", "\n").rstrip(),
    "quotes": lambda text: saved_again(text, quoting=csv.QUOTE_ALL),
    "blank rows": lambda text: text + "\r\n,,,\r\n",
    "rounded": lambda text: saved_again(
        text, lambda lines: [[line[0], *(c[:9] for c in line[1:-1]), line[-1]] for line in lines]
    ),
    "sorted": lambda text: saved_again(text, lambda lines: sorted(lines, key=lambda c: c[4])),
    "a row less": lambda text: saved_again(text, lambda lines: lines[:1] + lines[2:]),
    "rows twice": lambda text: saved_again(text, lambda lines: lines * 2),
    "cut in a row": lambda text: text[:-30],
    "cut after a row": lambda text: text[: text.rindex("\n", 0, -1) + 1],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["r.csv", "t.csv"])
def test_a_file_that_was_saved_again_is_never_misread(name, change):
    plate(2)
    command = "plate", "-o", "out", "--report", "r.csv", "--measure", "t.csv"
    run(*command)
    whole = outcome("r.csv", "t.csv")
    Path(name).write_bytes(CHANGES[change](Path(name).read_bytes().decode()).encode())
    run(*command, SKIP)
    assert outcome("r.csv", "t.csv") == whole


def test_a_mask_drawn_by_hand_is_named_as_missing_from_the_table():
    for number in range(21):
        save(f"plate/{number:02}.png", pictures.TWO)
    save("out/07.png", np.zeros((64, 64), np.uint8))
    said = run("plate", "-o", "out", "--measure", "t.csv", "--jobs=1", SKIP)
    assert "07.png, so it is not measured" in said and len(inputs_in("t.csv")) == 20


def test_the_mask_of_another_picture_of_that_name_is_not_kept():
    save("a/x.tif", pictures.blobs((400, 400), 1)), save("b/x.tif", pictures.blobs((400, 400), 2))
    run("a", "-o", "out")
    assert counts(run("b", "-o", "out", "--skip-existing")) == (1, 0)
    assert counts(run("b", "-o", "out", "--skip-existing")) == (0, 1)


def test_a_partial_run_does_not_make_outdated_rows_look_current():
    pixels = np.zeros((400, 400), np.uint8)
    pixels[50:60, 50:60] = 200
    save("plate/a.tif", pixels), save("plate/b.tif", pixels)
    outputs = "-o", "out", "--measure", "t.csv"
    run("plate", *outputs)
    for path in "t.csv", "plate/b.tif":
        os.utime(path, (0, os.path.getmtime(path) - 9))
    pixels[350:360, 50:60] = 200  # Neither at the file's start, nor in its middle.
    save("plate/a.tif", pixels)
    run("plate", "-o", "out")
    run("plate/b.tif", "mistyped.tif", *outputs, code=1)
    assert counts(run("plate", *outputs, "--skip-existing")) == (1, 1)
    assert len(rows("t.csv")) == 3


def test_rows_that_stay_beside_a_retouched_mask_are_told_of(caplog):
    plate(3)
    command = "plate", "-o", "out", "--measure", "t.csv", "--skip-existing"
    run(*command)
    save("out/00.png", np.zeros((40, 40), np.uint8))
    run(*command, "--object", "dark")
    assert "keeps its earlier rows of 1 input" in caplog.text
