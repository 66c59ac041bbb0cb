"""A run that is cut short still has a record for each mask, and says one line."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gpuseg.system import machine
from tests import pictures
from tests.command import GPUSEG, environment, save, segment, tree, wait_for
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")


def stalled_inputs(count):
    """Nothing ever comes through the second, so all after it wait for their turn."""
    names = [str(save(f"d/{number:02}.png", pictures.TWO)) for number in range(count)]
    os.mkfifo("stalls.png")
    return [names[0], "stalls.png", *names[1:]]


def start(*arguments, before=(), program=GPUSEG):
    command = [*before, *program, "segment", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment())


def recorded(report):
    """The names of the masks in a report."""
    text = Path(report).read_text()
    if report.endswith(".html"):
        return sorted(set(re.findall(r"d/(\d+\.png)", text)))
    if report.endswith(".json"):
        records = json.loads(text)
    else:
        lines = text.splitlines()
        records = csv.DictReader(lines) if report.endswith(".csv") else map(json.loads, lines)
    return [Path(record["output"]).name for record in records]


@pytest.mark.parametrize(
    ("files", "name", "report"),
    [
        (12, "SIGINT", "r.csv"),
        (12, "SIGTERM", "r.html"),
        (12, "SIGHUP", "r.json"),
        (40, "SIGINT", "r.html"),
        (40, "SIGTERM", "r.json"),
        (40, "SIGHUP", "r.jsonl"),
    ],
)
@needs_posix("signals")
def test_files_behind_a_slow_one_have_their_records(device, files, name, report):
    stop = signal.Signals[name]
    options = "-o", "out", "--jobs=2", "--device", device, "--report", report
    with start(*stalled_inputs(files), *options) as run:
        wait_for(lambda: len(tree("out")) >= files // 2)
        workers = Path(f"/proc/{run.pid}/task/{run.pid}/children")
        for pid in workers.read_text().split() if workers.exists() else ():
            os.kill(int(pid), stop)  # As Slurm does.
        run.send_signal(stop)
        run.send_signal(stop)
        said = run.stderr.read().splitlines()
    assert run.returncode == (130 if stop == signal.SIGINT else -stop)
    assert [line for line in said if " -> " not in line] == ["gpuseg: interrupted"]
    assert recorded(report) == tree("out")


IN_ANOTHER_THREAD = """if True:
    import signal, threading
    from gpuseg.cli import main

    timer = threading.Timer(1, signal.raise_signal, [signal.SIGINT])
    signal.signal(signal.SIGUSR1, lambda *_: timer.start())
    main()
"""


@pytest.mark.parametrize("files", [12, 40], ids=["threads", "processes"])
@needs_posix("signals")
def test_ctrl_c_that_does_not_wake_the_main_thread_still_ends_the_run(files):
    options = "-o", "out", "--jobs=2", "--device=cpu", "-q"
    program = sys.executable, "-c", IN_ANOTHER_THREAD
    with start(*stalled_inputs(files), *options, program=program) as run:
        try:
            wait_for(lambda: len(tree("out")) >= files // 2)
            run.send_signal(signal.SIGUSR1)
            said = run.communicate(timeout=30)[1]
        finally:
            run.kill()
    assert (run.returncode, said) == (130, "gpuseg: interrupted\n")


@needs_posix("signals")
def test_a_hang_up_is_ignored_under_nohup():
    with start(*stalled_inputs(3), "-o", "out", "--jobs=2", "-q", before=["nohup"]) as run:
        wait_for(lambda: len(tree("out")) == 3)
        run.send_signal(signal.SIGHUP)
        Path("stalls.png").write_bytes(Path("d/00.png").read_bytes())
    assert run.returncode == 0 and len(tree("out")) == 4


@pytest.mark.parametrize("module", ["click", "gpuseg.batch.run", "numpy.linalg", "datetime"])
def test_ctrl_c_during_an_import_is_one_line(module):
    program = (
        "import signal, sys; from gpuseg.cli import main; "
        f"sys.addaudithook(lambda event, given: event == 'import' and given[0] == {module!r} "
        "and signal.raise_signal(signal.SIGINT)); main()"
    )
    command = [sys.executable, "-c", program, "segment", save("x.png", pictures.TWO)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stderr) == (130, "gpuseg: interrupted\n")


IN_A_LONG_SPLIT = """if True:
    import os, signal, time
    from gpuseg.cli import main
    from gpuseg.cpu.objects.labeller import CpuLabeller

    def endless(labeller, weights, once=CpuLabeller.find_distances):
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            once(labeller, weights)

    class SlowExit:
        def __del__(self, sleep=time.sleep):
            sleep(1)

    CpuLabeller.find_distances, signal.slow_exit = endless, SlowExit()
    main()
"""


@needs_posix("signals to itself")
def test_ctrl_c_while_a_volume_is_split_is_no_crash():
    """As with a large volume, the worker is given up, and its loop returns while Python exits."""
    volume = save("v.tif", pictures.blobs((40, 200, 200)))
    arguments = (
        "segment",
        volume,
        "--volume",
        "--preset=nuclei",
        "--pixel-size=1,1,1",
        "--device=cpu",
        "--quiet",
    )
    command = [sys.executable, "-c", IN_A_LONG_SPLIT, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=120)
    assert (done.returncode, done.stderr) == (130, "gpuseg: interrupted\n")
    assert tree() == ["v.tif"]


@needs_posix("ulimit")
def test_more_jobs_than_a_limit_on_memory_allows():
    names = [save(f"d/{number:02}.png", pictures.TWO).name for number in range(30)]
    limited = ["sh", "-c", 'ulimit -v 1500000 && exec "$@"', "sh"]
    with start("d", "--jobs=1024", "--device=cpu", before=limited) as run:
        said = run.stderr.read()
    assert run.returncode == 0 and "Traceback" not in said and tree("d_seg") == names
    assert said.startswith("gpuseg: there is memory for only --jobs 7\n")


def test_a_container_holds_only_so_many_workers(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 500 << 20)
    assert machine.worker_room() == 10


def test_a_thread_that_cannot_start_is_one_line(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    said = segment(save("x.png", pictures.TWO), code=1).stderr
    assert said == "gpuseg: the system allows no more threads; lower --jobs\n"
