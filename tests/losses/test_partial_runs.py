"""No output is replaced by a partial or emptier one."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import pictures
from tests.batch.test_cut_short import start
from tests.command import contents, invoke, save, tree, wait_for
from tests.losses.plates import REPORTS, TABLES, blank, counts, inputs_in, plate, rows, run
from tests.pictures import TWO
from tests.systems import needs_dask, needs_posix

pytestmark = pytest.mark.usefixtures("folder")
PAIRS = [*zip(REPORTS, [*TABLES, TABLES[0]], strict=True)]


@contextmanager
def stalled(*arguments):
    """A run whose last input never comes. The block must stop it."""
    os.mkfifo("stalls.png")
    with start(*arguments, "stalls.png") as child:
        try:
            yield child
            child.wait(60)
        finally:
            child.kill()


@pytest.mark.parametrize(("report", "table"), PAIRS)
@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        ("plaet", 1),
        ("plate --channel 7", 1),
        ("--files-from empty.txt", 0),
        ("plate --roi nowhere.png", 2),
        pytest.param("plate --scheduler nonsense://", 2, marks=needs_dask),
    ],
)
def test_a_run_that_did_nothing_changes_nothing(report, table, mistake, code):
    plate(), Path("empty.txt").touch()
    outputs = "-o", "out", "--report", report, "--measure", table
    run("plate", *outputs)
    before = contents(), sorted(os.listdir())
    run(*mistake.split(), *outputs, code=code)
    assert (contents(), sorted(os.listdir())) == before


@pytest.mark.parametrize(("report", "table"), PAIRS)
def test_a_mistyped_input_keeps_its_rows_and_the_others_get_new_ones(report, table, caplog):
    paths, outputs = plate(), ("-o", "out", "--report", report, "--measure", table)
    run(*paths, *outputs)
    earlier = rows(table)
    run(paths[0], "plate/01.tfi", *paths[2:], *outputs, "--object", "dark", code=1)
    assert "keeps its earlier rows of 1 input" in caplog.text
    names = [path.name for path in paths]
    assert sorted(inputs_in(report)) == sorted([*names, "01.tfi"])
    assert sorted(inputs_in(table)) == names
    assert [row for row in rows(table) if row in earlier] == [
        row for row in earlier if row["input"] == str(paths[1])
    ]
    run(*paths[:2], *outputs)
    assert inputs_in(table) == sorted(inputs_in(report)) == names[:2]


def test_an_input_that_fails_now_keeps_its_rows_beside_its_error():
    paths, outputs = plate(3), ("--report", "r.csv", "--measure", "t.csv")
    run("plate", *outputs)
    table = rows("t.csv")
    paths[0].write_bytes(b"\x89PNG")
    for _ in range(2):
        run("plate", *outputs, code=1)
        assert rows("t.csv") == table
        assert [row["status"] for row in rows("r.csv")] == ["ok", "error", "ok", "ok", "ok"]


def test_rows_are_not_doubled_under_another_spelling_nor_kept_for_an_emptied_input():
    paths = plate(3)
    run("plate", "--measure", "t.csv")
    blank(paths[0])
    count = sum(row["input"] != str(paths[0]) for row in rows("t.csv"))
    run(Path("plate").absolute(), "typo.png", "--measure", "t.csv", code=1)
    assert len(rows("t.csv")) == count and inputs_in("t.csv") == ["01.tif", "02.png"]


def test_scores_outlast_a_mistake():
    for name in "found/a.png", "found/b.png", "truth/a.png", "truth/b.png":
        save(name, TWO)
    invoke("score", "found", "truth", "--report", "s.csv")
    earlier = rows("s.csv")
    invoke("score", "found/a.png", "truth/typo.png", "--report", "s.csv", code=1)
    assert rows("s.csv") == earlier
    Path("truth/b.png").write_bytes(b"\x89PNG")
    invoke("score", "found", "truth", "--report", "s.csv", code=1)
    assert rows("s.csv")[:2] == earlier and rows("s.csv")[2]["status"] == "error"


@pytest.mark.parametrize(
    ("name", "data"),
    [("05.png", b"\x89PNG\r\n\x1a\n"), ("05.heic", b"\0\0\0\x18ftypheic"), ("05.heic", b"")],
)
def test_a_book_that_lacks_a_page_is_not_written(name, data):
    pytest.importorskip("pikepdf")
    plate(3)
    outputs = "-o", "book.pdf", "--report", "r.csv", "--measure", "t.csv"
    run("plate", *outputs)
    Path("plate", name).write_bytes(data)
    before = contents()
    assert name in run("plate", *outputs, "--invert", code=1)
    assert contents() == before
    run("plate", "-o", "new.pdf", "--report", "new.csv", code=1)
    assert not Path("new.pdf").exists()
    assert {(row["status"], row["output"]) for row in rows("new.csv")} == {("error", "")}


@needs_posix("signals")
def test_the_records_of_an_interrupted_book_tell_the_truth():
    pytest.importorskip("pikepdf")
    first = plate(1)[0]
    command = first, "-o", "book.pdf", "--report", "r.csv", "--device=cpu", "--jobs=2"
    with stalled(*command) as child:
        assert "book.pdf" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
    assert child.returncode == 130 and not Path("book.pdf").exists()
    (row,) = rows("r.csv")
    assert (row["status"], row["message"]) == ("error", "book.pdf was not written")
    os.unlink("stalls.png"), save("stalls.png", TWO)
    run(*command, "stalls.png", "--skip-existing")
    assert [row["output"] for row in rows("r.csv")] == ["book.pdf"] * 2


@needs_posix("signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
@pytest.mark.parametrize(("report", "table"), [("r.csv", "t.json"), ("r.html", "t.csv")])
def test_a_stopped_run_keeps_the_earlier_rows_and_its_own(report, table, name):
    paths, outputs = plate(), ("-o", "out", "--report", report, "--measure", table)
    run(*paths, *outputs)
    earlier = rows(table)
    options = "--object=dark", "--device=cpu", "--jobs=2"
    with stalled(paths[0], *outputs, *options) as child:
        assert str(paths[0]) in child.stderr.readline()
        assert "another run is writing" in run(*paths, *outputs, code=2)
        child.send_signal(signal.Signals[name])
    assert sorted(inputs_in(report)) == inputs_in(table) == [path.name for path in paths]
    assert [row for row in rows(table) if "00" not in row["input"]] == [
        row for row in earlier if "00" not in row["input"]
    ]
    assert "0 done, 1 skipped" in run(paths[0], *outputs, *options, "--skip-existing")
    assert rows(table) and not [row for row in rows(table) if row in earlier]
    assert not [each for each in tree() if each.startswith(".")]


@needs_posix("signals")
def test_a_killed_runs_rows_outlast_a_run_that_does_nothing():
    paths, outputs = plate(), ("-o", "out", "--measure", "t.csv", "--device=cpu", "--jobs=2")
    run(*paths[1:], *outputs), Path("empty.txt").touch()
    with stalled(paths[0], *outputs) as child:
        assert str(paths[0]) in child.stderr.readline()
        child.kill()
    run("--files-from", "empty.txt", *outputs)
    assert sorted(inputs_in("t.csv")) == [path.name for path in paths]


@needs_posix("signals")
def test_a_new_report_can_be_followed():
    with stalled(plate(1)[0], "--report", "r.jsonl", "--device=cpu", "--jobs=2") as child:
        wait_for(lambda: os.path.exists("r.jsonl") and os.path.getsize("r.jsonl"))
        child.kill()
    assert inputs_in("r.jsonl") == ["00.png"]


@pytest.mark.parametrize("output", [(), ("-o", "v.tif")])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_volume_that_lacks_a_slice_is_not_written(output, is_named):
    paths = [save(f"slices/s{number}.png", pictures.blobs((20, 20), number)) for number in range(4)]
    command = *(paths if is_named else ["slices"]), "--volume", "--measure", "t.csv", *output
    run(*command)
    paths[0].unlink()
    Path("slices/s0.heic").write_bytes(b"\0\0\0\x18ftypheic")
    before = contents()
    assert "its slice s0." in run(*command, code=1)
    assert contents() == before


def test_a_photo_that_cannot_be_read_is_no_slice():
    for number in range(3):
        save(f"slices/s{number}.png", pictures.blobs((20, 20), number))
    Path("slices/photo.heic").write_bytes(b"\0\0\0\x18ftypheic")
    assert counts(run("slices", "--volume")) == (1, 1)
