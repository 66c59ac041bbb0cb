"""What only Windows users meet: cmd, drive letters, code pages, open files and the console."""

import csv
import ctypes
import json
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile

import gpuseg
from tests import pictures
from tests.command import GPUSEG, environment, invoke, process, save, segment, tree, white
from tests.pictures import TWO, TWO_LABELS
from tests.systems import windows_only

pytestmark = [windows_only, pytest.mark.usefixtures("folder")]


def in_cmd(line):
    """`gpuseg` in the line stands for the command."""
    line = line.replace("gpuseg", subprocess.list2cmdline(GPUSEG))
    return subprocess.run(line, shell=True, input=b"", capture_output=True, env=environment())


def in_own_console(preamble, *arguments, **streams):
    """So that a Ctrl-C reaches no other process."""
    program = f"{preamble}\nfrom gpuseg.cli import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        creationflags=subprocess.CREATE_NO_WINDOW,
        env=environment(),
        **streams,
    )


@pytest.mark.parametrize(
    ("word", "masks"),
    [
        (r"d\*.png", ["B.png", "a1.png", "a[1].png"]),
        ("d/a?.*", ["a1.png"]),
        (r"d\a[1].png", ["a[1].png"]),
        (r"d\a[1]*", ["a[1].png"]),
        (r"d\**\*.tif", ["c.png"]),
        (r"~\a1.png", ["a1.png"]),
        ("~e.png", ["~e.png"]),
    ],
)
def test_wildcards_and_the_home_folder_are_expanded(folder, word, masks):
    for name in "d/a1.png", "d/a[1].png", "d/B.PNG", "d/x/y/c.tif", "~e.png":
        save(name, TWO)
    done = process("segment", word, "-o", "out", USERPROFILE=str(folder / "d"), USERNAME="d")
    assert (done.returncode, tree("out")) == (0, masks), done.stderr


def test_a_wildcard_that_matches_nothing_is_a_missing_file():
    done = process("segment", "*.png", "-q")
    assert done.returncode == 1
    assert done.stderr == b"gpuseg: *.png: cannot be read: no such file or directory\r\n"


@pytest.mark.parametrize("spelling", ["d\\", ".\\d\\", "d/", "{}\\d", "\\\\?\\{}\\d"])
def test_any_spelling_of_a_folder(folder, spelling):
    save("d/sub/x.png", TWO)
    segment(spelling.format(folder), "-r")
    assert tree() == ["d/sub/x.png", "d_seg/sub/x.png"]


def test_a_quoted_folder_may_end_in_a_backslash():
    """PowerShell's Tab key writes that, and the C runtime takes the two for a quote."""
    save("my scans/x.png", TWO)
    assert in_cmd(r'gpuseg segment "my scans\" -o "my masks\" -q').returncode == 0
    assert tree("my masks") == ["x.png"]


def test_a_list_from_dir_is_in_the_consoles_code_page():
    save("café.png", TWO)
    Path("list.txt").write_bytes("café.png\r\n".encode("oem"))
    assert segment("--files-from", "list.txt").values("output") == ["café_seg.png"]


def test_names_that_differ_in_case_are_one_file():
    save("d/x.png", TWO), save("e/X.png", TWO)
    assert len(segment("d/x.png", "D\\X.PNG", "-o", "out")) == 1
    for arguments, refusal in [
        ("d/x.png -o D/X.PNG --force", "is an input"),
        ("d -o D", "is an input folder"),
        ("d/x.png e/X.png -o new", "the same output"),
        ("d/x.png -o m.png --plot M.PNG", "would overwrite a mask"),
        ("d/x.png --report r.csv --measure R.CSV", "cannot both go"),
    ]:
        assert refusal in invoke("segment", *arguments.split(), code=2).stderr


def test_score_pairs_names_that_differ_in_case():
    segment(save("d/Page.png", TWO).parent)
    save("truth/PAGE_GT.png", TWO_LABELS * np.uint8(255))
    done = process("score", "d_seg\\", "truth\\", "--report", "-")
    (record,) = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, record["status"]) == (0, "ok")


def test_hidden_files_and_folders_are_passed_over():
    save("d/x.png", TWO), save("d/hidden.png", TWO), save("d/$RECYCLE.BIN/old.png", TWO)
    for name in "d/hidden.png", "d/$RECYCLE.BIN":
        assert ctypes.windll.kernel32.SetFileAttributesW(name, stat.FILE_ATTRIBUTE_HIDDEN)
    assert segment("d", "-r").values("input") == ["d/x.png"]


def test_names_beyond_the_code_page_are_printed_and_reported():
    name = "細胞 µm Ж.png"
    save(name, TWO)
    done = process("segment", name, "--report", "r.csv", "--measure", "t.csv")
    assert done.returncode == 0 and f"{name} -> 細胞 µm Ж_seg.png" in done.stderr.decode()
    for table in "r.csv", "t.csv":
        text = Path(table).read_bytes().decode()
        assert text.count("\r\n") == text.count("\r") == text.count("\n") == 2
        assert [row["input"] for row in csv.DictReader(text.splitlines())] == [name]


@pytest.mark.parametrize("line", ["gpuseg segment - < x.tif > m", "gpuseg segment x.tif -o - > m"])
def test_redirections_keep_every_byte(line):
    stack = pictures.noise((3, 300, 300))  # With line feeds and Ctrl-Z among its bytes.
    save("x.tif", stack)
    assert in_cmd(line).returncode == 0
    expected = [gpuseg.segment(page, device="cpu").labels for page in stack]
    np.testing.assert_array_equal(tifffile.imread("m") > 0, expected)


def test_nul_takes_masks_and_reports():
    save("x.png", TWO), save("y.png", TWO)
    done = in_cmd("gpuseg segment x.png y.png -o NUL --format tif --report nul --measure NUL")
    assert (done.returncode, tree()) == (0, ["x.png", "y.png"]), done.stderr
    assert in_cmd("gpuseg segment x.png -o - > NUL").returncode == 0
    assert b"the input is empty" in in_cmd("gpuseg segment - < NUL").stderr


def test_a_console_gets_no_image():
    save("x.png", TWO)
    to_console = "import os, sys; sys.stdout = open(os.open('CONOUT$', os.O_RDWR), 'w')"
    with in_own_console(to_console, "segment", "x.png", "-o", "-", stderr=subprocess.PIPE) as run:
        assert b"standard output is a terminal" in run.stderr.read()
    assert run.returncode == 2


@pytest.mark.parametrize("option", ["-o m.png", "--report r.csv", "--measure t.csv"])
def test_an_output_that_another_program_holds_is_kept_and_named(option):
    save("x.png", TWO)
    held = Path(option.split()[1])
    held.write_bytes(b"old")
    with open(held, "rb"):
        said = invoke("segment", "x.png", *option.split(), "--force", code=1).stderr
    assert f"cannot write {held}: it is open in another program, or read-only" in said
    assert held.read_bytes() == b"old"
    invoke("segment", "x.png", *option.split(), "--force")  # Until now, its rows were kept aside.
    assert not any("gpuseg-part" in name for name in tree())


def test_a_brief_hold_on_a_mask_is_waited_for():
    """As a virus scanner's is."""
    segment(save("x.png", TWO))
    with open("x_seg.png", "rb") as held:
        threading.Timer(0.3, held.close).start()
        segment("x.png", "--invert")
    assert (white("x_seg.png") != TWO_LABELS).all()


def test_ctrl_c_ends_a_stalled_run_with_its_report():
    for number in range(8):
        save(f"d/{number}.png", TWO)
    stall = """if True:
        import ctypes, os, signal, sys, threading, time
        def stall(event, given):
            if threading.current_thread() is threading.main_thread():
                return  # It only looks for the tag.
            if event == "open" and str(given[0]).endswith("3.png") and given[1] is None:
                while len(open("r.jsonl").readlines() if os.path.exists("r.jsonl") else ()) < 3:
                    time.sleep(0.05)
                time.sleep(1)
                os.kill(0, signal.CTRL_C_EVENT)
                time.sleep(600)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
        sys.addaudithook(stall)
    """
    arguments = "segment", "d", "--jobs=2", "-q", "--report=r.jsonl"
    with in_own_console(stall, *arguments, stderr=subprocess.PIPE) as run:
        try:
            said = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert (run.returncode, said) == (130, b"gpuseg: interrupted\r\n")
    records = map(json.loads, Path("r.jsonl").read_text().splitlines())
    assert [Path(record["output"]).name for record in records] == tree("d_seg")
    assert "3.png" not in tree("d_seg") and len(tree("d_seg")) >= 3
