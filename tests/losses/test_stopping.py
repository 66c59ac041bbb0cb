"""Runs that are stopped at random points, and then resumed."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests import pictures
from tests.command import GPUSEG, environment, save, tree, wait_for
from tests.losses.plates import REPORTS, TABLES, inputs_in, outcome, plate, run
from tests.systems import IS_WINDOWS

pytestmark = pytest.mark.usefixtures("folder")
FILES = 24  # Enough for worker processes.
OPTIONS = [
    *("", "--overlay", "--share all", "--preset nuclei --render objects", "--format npy"),
    *("--roi roi.png --share file", "--volume"),
]
STOPS = ["SIGTERM"] if IS_WINDOWS else ["SIGKILL", "SIGKILL", "SIGINT", "SIGTERM", "SIGHUP"]


def stamps():
    """Masks that are there before a run have the time 0."""
    masks = Path("out").glob("??.*")
    return [mask for mask in masks if not mask.name.startswith(".") and mask.stat().st_mtime]


def stop_at_random(command, draw):
    wanted = draw.randint(len(stamps()), FILES - 1)
    arguments = [*GPUSEG, "segment", *command, "--device=cpu", "-q"]
    with subprocess.Popen(arguments, env=environment(), stderr=subprocess.DEVNULL) as child:
        wait_for(lambda: child.poll() is not None or len(stamps()) > wanted)
        time.sleep(draw.random() / 200)
        child.send_signal(signal.Signals[draw.choice(STOPS)])


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUSEG_STOPPED_RUNS", "14"))))
def test_a_resumed_run_ends_as_an_unbroken_one(seed):
    draw = random.Random(seed)
    report, table = REPORTS[seed % 4], TABLES[seed % 3]
    outputs = ["plate", "-o", "out", "--report", report, "--measure", table]
    command = [*outputs, f"--jobs={draw.choice([1, 2])}", *OPTIONS[seed % 7].split()]
    stack_every = 1 if "--volume" in command else 10
    names = [path.name for path in plate(FILES, 96, stack_every)]
    save("roi.png", pictures.blobs((96, 96)) < 170)
    run(*command, "--jobs=1")
    whole = outcome(report, table)
    shutil.rmtree("out"), os.unlink(report), os.unlink(table)

    if has_earlier := draw.random() < 0.5:
        run(*command, "--jobs=1", "--classes=3", "--pixel-size=2um")
        for mask in stamps():
            os.utime(mask, (0, 0))
    for resumes in False, True:
        if len(stamps()) < FILES:
            stop_at_random([*command, *["--skip-existing"] * resumes], draw)
        if has_earlier:
            assert inputs_in(table) == sorted(inputs_in(report)) == names

    run(*command, "--jobs=1", "--skip-existing")
    assert outcome(report, table) == whole
    assert [name for name in tree() if name.startswith(".")] == []
    assert "0 done" in run(*command, "--jobs=1", "--skip-existing")
