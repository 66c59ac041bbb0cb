"""Worker processes that take the pages of one file, or the frames of a pipe, change no output."""

import io
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from gpuseg.batch.runners.processes import children
from gpuseg.batch.runners.processes.link import Link
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.batch.runners.workers import start_workers_with
from tests.command import GPUSEG, contents, environment, invoke, save, segment, tree, wait_for
from tests.objects.scenes import blobs, lit
from tests.systems import needs_workers

pytestmark = [pytest.mark.usefixtures("folder"), needs_workers]
STACK = lit(blobs((6, 72, 80), blur=2.5)) * np.arange(10, 16, dtype=np.uint16)[:, None, None]


@pytest.fixture(autouse=True)
def given(monkeypatch):
    """The tasks that went to worker processes. Small files are dealt out too."""
    monkeypatch.setattr(LIMITS, "process_pages", 3)
    monkeypatch.setattr(LIMITS, "process_bytes", 0)
    tasks, give = [], Link.give
    monkeypatch.setattr(Link, "give", lambda link, own: (tasks.extend(own), give(link, own)))
    return tasks


def outcome(*arguments, jobs, device="cpu", code=0):
    records = segment(*arguments, "--jobs", jobs, device=device, code=code)
    made = contents("out") if os.path.exists("out") else {}
    shutil.rmtree("out", ignore_errors=True)
    return [record | {"timings_ms": None} for record in records], made


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--share file --overlay",
        "--share all --classes 3 --render color",
        "--measure out/t.csv --min-size 5",
        "--axes TZYX --share auto",
        "--channel 1 --axes ZCYX --measure out/t.csv",
        "--ignore 7 --compression none --bits 8",
        "--scale 2 --compression group4",
        "--preset document --format pdf",
    ],
)
def test_a_stack(device, given, options):
    pixels = STACK.reshape(3, 2, 72, 80) if "--axes" in options else STACK
    arguments = save("a.tif", pixels), "-o", "out/", *options.split()
    expected = outcome(*arguments, jobs=1, device=device)
    assert expected[1] and not given
    assert outcome(*arguments, jobs=2, device=device) == expected
    assert len(given) == len(expected[0]) > 2


@pytest.mark.parametrize("output", ["-o out/a.pdf", "-o out/ --format png --scale auto"])
def test_a_book_with_a_plate_and_a_digital_page(device, given, output):
    pytest.importorskip("pikepdf")
    from tests.containers.test_pdf_in_place import WORDS, Document

    book = Document()
    book.page(), book.page(images={"/A": book.plate()}), book.page(WORDS.format(0), {}), book.page()
    arguments = book.save(), "--preset", "document", *output.split()
    expected = outcome(*arguments, jobs=1, device=device)
    assert outcome(*arguments, jobs=2, device=device) == expected and len(given) == 4
    assert ("kept" in [record["status"] for record in expected[0]]) == output.endswith("pdf")


def test_a_report_shows_the_same_pages(given):
    def thumbnails(jobs):
        invoke("segment", "a.tif", "--report", "r.html", "--jobs", jobs, "--force")
        return re.findall(r"data:image/[^\"]+", Path("r.html").read_text())

    save("a.tif", STACK)
    assert len(expected := thumbnails(1)) >= len(STACK) and thumbnails(2) == expected and given


def test_several_stacks_take_turns(given):
    for number in range(3):
        save(f"d/{number}.tif", np.roll(STACK, number, 0))
    assert outcome("d", "-o", "out", jobs=2) == outcome("d", "-o", "out", jobs=1)
    assert len(given) == 3 * len(STACK)


def test_no_page_reads_all_of_the_parents_again(given, monkeypatch):
    start_workers_with(
        monkeypatch, "import gpuseg.batch.file.companion as c; del c.Companion.checksum"
    )
    parents = save("parents.tif", (STACK.mean() < STACK).astype(np.uint16))
    arguments = save("a.tif", STACK), "-o", "out/", "--within", parents, "--measure", "out/t.csv"
    assert outcome(*arguments, jobs=2) == outcome(*arguments, jobs=1) and given


def test_a_page_that_fails_leaves_no_mask(given):
    pixels = STACK.copy()
    pixels[4] = pixels[4] > pixels[4].mean()
    arguments = save("a.tif", pixels), "-o", "out/", "--classes", 3, "--overlay"
    records, made = outcome(*arguments, jobs=2, code=1)
    assert given and not made and "page 4: only 2 distinct levels" in records[0]["message"]
    assert records == outcome(*arguments, jobs=1, code=1)[0]


def test_a_file_that_changes_before_the_workers_open_it_fails(monkeypatch):
    start_workers_with(
        monkeypatch,
        "import os, gpuseg.batch.file.source as s; real = s.open_task\n"
        "s.open_task = lambda *given: (os.utime('a.tif', (1, 1)), real(*given))[1]",
    )
    records, made = outcome(save("a.tif", STACK), "-o", "out/", jobs=2, code=1)
    assert "changed while it was read" in records[0]["message"] and not made


def test_a_page_that_kills_its_worker_fails_its_file(monkeypatch):
    start_workers_with(
        monkeypatch,
        "import os, gpuseg.batch.file.dealing as d; real = d.step_for\n"
        "d.step_for = lambda at, *rest: os._exit(9) if at == [3] else real(at, *rest)",
    )
    records, made = outcome(save("a.tif", STACK), "-o", "out/", jobs=2, code=1)
    assert "its worker died twice" in records[0]["message"] and not made


def test_threads_serve_where_the_system_allows_no_processes(given, monkeypatch):
    expected = outcome(save("a.tif", STACK), "-o", "out/", jobs=1)
    monkeypatch.setattr(children, "memory_file", Mock(side_effect=OSError))
    assert outcome("a.tif", "-o", "out/", jobs=2) == expected and not given


def test_an_interrupted_stack_leaves_nothing():
    save("a.tif", pictures.blobs((250, 200, 200)))
    slow = "--classes", "8", "--steps", "3000", "--jobs", "2", "--device", "cpu"
    command = [*GPUSEG, "segment", "a.tif", "-o", "out/a.tif", *slow]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as run:
        wait_for(lambda: Path("out").exists() or run.poll() is not None)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130 and run.stderr.read().strip().endswith(b"interrupted")
    assert tree() == ["a.tif"]


@pytest.mark.parametrize("tail", [b"", b"P5 9 9 255 cut"])
def test_frames_that_come_quickly(device, given, monkeypatch, tail):
    def masks(jobs):
        with open("frames", "rb") as frames:
            monkeypatch.setattr(
                "gpuseg.batch.pipes._standard_input", lambda: io.BufferedReader(frames.raw)
            )
            arguments = "-", "-o", "-", "--jobs", jobs, "--device", device
            return invoke("segment", *arguments, code=len(tail) > 0).stdout_bytes

    with open("frames", "wb") as file:
        for number in range(40):
            page = pictures.blobs((30 + 40 * (number % 9), 300), number)
            Image.fromarray(page).save(file, "png" if number % 2 else "ppm")
        file.write(tail)
    expected = masks(1)
    assert expected.count(b"IEND") == 40 and not given
    assert masks(2) == expected and len(given) == 40 + bool(tail)
