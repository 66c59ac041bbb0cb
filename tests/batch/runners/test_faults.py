"""Workers that die, a run that is killed, and a system that is short of something."""

import os
import subprocess
import threading
import time
from pathlib import Path

import pytest

from gpuseg.batch.runners import buffers
from gpuseg.batch.runners.choice import local_runner
from gpuseg.batch.runners.processes import children, parent
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.fork_server import ForkServer
from gpuseg.batch.runners.processes.link import Link
from gpuseg.batch.settings import Settings, Task
from gpuseg.compute.workspace import Workspace
from gpuseg.errors import DeviceError, DeviceMemoryError
from gpuseg.pipeline import stages
from tests import pictures
from tests.batch.runners.workers import start_workers_with
from tests.command import GPUSEG, environment, process, save, segment, tree
from tests.systems import needs_workers

pytestmark = [pytest.mark.usefixtures("folder"), needs_workers]


def many_files(count=16):
    return [save(f"d/{number:02}.png", pictures.TWO).name for number in range(count)]


def test_admitted_work_may_release_at_once():
    """As the grant to a worker that died while it waited does."""
    ran, budget = [], buffers.ByteBudget(10)
    assert budget.ask(8) is None
    budget.ask(8).add_done_callback(lambda _: budget.release(8))
    budget.ask(8).add_done_callback(lambda _: ran.append("last"))
    releasing = threading.Thread(target=budget.release, args=[8], daemon=True)
    releasing.start()
    releasing.join(5)
    assert ran == ["last"]


@pytest.mark.parametrize("message", ["reserve", "release"])
def test_a_worker_may_die_around_a_reservation(device, monkeypatch, message):
    """The first to send `message` is killed: while it waits for its bytes, or holds them."""
    handle, close, killed = getattr(Link, message), Link.close, []

    def kill(link, *size):
        if killed:
            return handle(link, *size)
        killed.append(link)
        if size:
            link._budget.used += 1  # As if another worker held the bytes until this one is gone.
            handle(link, *size)
        link.child.wait(0)
        return None

    def close_and_give_way(link, seconds):
        status = close(link, seconds)
        if link in killed:
            killed.append(status)
            link._budget.release(int(message == "reserve"))
        return status

    names = many_files()
    monkeypatch.setattr(parent, "byte_budget", lambda jobs: 1)
    monkeypatch.setattr(Link, message, kill)
    monkeypatch.setattr(Link, "close", close_and_give_way)
    assert segment("d", "--jobs=3", device=device).values("status") == ["ok"] * 16
    assert killed[1:] == [-9] and tree("d_seg") == names


def test_workers_that_cannot_start_end_the_run_and_blame_no_file(monkeypatch):
    many_files()
    start_workers_with(monkeypatch, "sys.exit(7)")
    records = segment("d", "--jobs=2", code=1)
    assert records == [] and "cannot start (exit code 7)" in records.stderr


def test_workers_that_die_once_at_their_start_cost_no_file(monkeypatch):
    many_files()
    start_workers_with(
        monkeypatch, "import os\nif len(os.listdir()) < 3: os.mkdir(str(os.getpid())), sys.exit(7)"
    )
    assert segment("d", "--jobs=2").values("status") == ["ok"] * 16


def test_a_run_outlives_the_process_that_forks_its_workers(monkeypatch):
    start_workers_with(
        monkeypatch,
        "import os, gpuseg.images.reader as i; real = i.open_image\n"
        "def once(path, **k):\n"
        "    if '07' in path and not os.path.exists('done'):\n"
        "        os.mkdir('done'), os.kill(os.getppid(), 9)\n"
        "    return real(path, **k)\n"
        "i.open_image = once",
    )
    names = many_files(40)
    assert segment("d", "--jobs=3").values("status") == ["ok"] * 40
    assert os.path.exists("done") and tree("d_seg") == names


def test_dead_workers_leave_no_memory_behind(device, monkeypatch):
    def mapped():
        return Path("/proc/self/maps").read_text().count("memfd:gpuseg")

    start_workers_with(
        monkeypatch,
        "import os, gpuseg.images.reader as i; real = i.open_image\n"
        "i.open_image = lambda path, **k: os._exit(1) if '07' in path else real(path, **k)",
    )
    tasks, before = [Task(f"d/{name}", name, False) for name in many_files()], mapped()
    with local_runner(tasks, Settings(device=device, jobs=2), {}) as runner:
        assert [each.records[0]["status"] for each in runner].count("error") == 1
        assert mapped() <= before + 2


def test_workers_start_in_a_python_that_lacks_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    tasks = [Task(f"d/{name}", name, False) for name in many_files()]
    with local_runner(tasks, Settings(device="cpu", jobs=2), {}) as runner:
        assert "memfd:gpuseg" in Path("/proc/self/maps").read_text()
        assert {each.records[0]["status"] for each in runner} == {"ok"}


def test_a_worker_within_a_stack_ends_with_its_run(monkeypatch):
    start_workers_with(
        monkeypatch,
        "import time, gpuseg.pipeline.stages as p; real = p.together\n"
        "p.together = lambda *given: (open('begun', 'w'), time.sleep(0.1), real(*given))[2]",
    )
    save("x.tif", pictures.blobs((50, 20, 20)))
    child = children.Child(ForkServer([]))
    channel = Channel(child.socket)
    channel.post.start(Settings(), {}, 1 << 20, False)
    channel.post.use_device("cpu")
    channel.post.take([(0, Task("x.tif", "mask.tif", False))])
    channel.flush()
    deadline = time.monotonic() + 60
    while not os.path.exists("begun") and time.monotonic() < deadline:
        time.sleep(0.01)
    child.hang_up()
    assert child.wait(60) == 0 and tree() == ["begun", "x.tif"]
    assert child.fork_server.close() == 0


@pytest.mark.parametrize("files", [15, 24], ids=["threads", "processes"])
def test_many_workers_stay_within_the_descriptor_limit(files):
    names = [save(f"d/{n}.tif", pictures.blobs((3, 20, 20))).name for n in range(files)]
    command = [*GPUSEG, "segment", "d", "--device=cpu", "--jobs=12", "--report=r.csv", "--overlay"]
    limited = ["sh", "-c", 'ulimit -n 24 && exec "$@"', "sh", *command]
    result = subprocess.run(limited, capture_output=True, env=environment(), timeout=120)
    assert result.returncode == 0, result.stderr
    assert set(names) < set(tree("d_seg"))


@pytest.mark.parametrize("option", ["--share=all", "--share=page"])
def test_a_region_from_a_named_pipe_serves_every_reader(option):
    names, region = many_files(), save("roi.png", pictures.TWO >= 0).read_bytes()
    os.mkfifo("roi")
    threading.Thread(target=Path("roi").write_bytes, args=[region], daemon=True).start()
    assert process("segment", "d", "--roi=roi", "--jobs=2", "--device=cpu", option).returncode == 0
    assert tree("d_seg") == names


@pytest.mark.parametrize("more", ["--share=file", "--share=all", "--volume"])
def test_shared_thresholds_turn_to_smaller_strips_too(device, monkeypatch, more):
    def take(workspace, strips, take=Workspace._take):
        if sum(strip.plane.area for strip in strips) > 700_000:
            refused.append(len(strips))
            raise DeviceMemoryError("the GPU is out of memory")
        return take(workspace, strips)

    refused = []
    save("x.tif", pictures.blobs((2, 1000, 1200)))
    expected = segment("x.tif", more, "-o", "whole.tif").values("thresholds")
    monkeypatch.setattr(Workspace, "_take", take)
    assert segment("x.tif", more, "-o", "cut.tif", device=device).values("thresholds") == expected
    assert refused and Path("cut.tif").read_bytes() == Path("whole.tif").read_bytes()


@pytest.mark.gpu
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_device_that_fails_midway_leaves_only_whole_masks(monkeypatch, jobs):
    def together(workspace, jobs, together=stages.together):
        answers = yield from together(workspace, jobs)
        done.extend(jobs)
        if len(done) > 40:
            raise DeviceError("the GPU failed")
        return answers

    done = []
    for number in range(16):
        save(f"d/{number:02}.tif", pictures.blobs((5, 20, 20)))
    segment("d", "-o", "whole")
    monkeypatch.setattr(stages, "together", together)
    records = segment("d", "-o", "cut", "--jobs", jobs, device="cuda", code=3)
    assert sorted({Path(output).name for output in records.values("output")}) == tree("cut")
    assert len(tree("cut")) <= 8
    assert all(Path("cut", n).read_bytes() == Path("whole", n).read_bytes() for n in tree("cut"))


def test_a_worker_stuck_on_an_input_dies_with_a_killed_run():
    many_files()
    os.mkfifo("stalls.png")
    command = [*GPUSEG, "segment", "stalls.png", "d", "-o", "out", "--jobs=2", "--device=cpu", "-q"]
    run = subprocess.Popen(command, stderr=subprocess.PIPE, env=environment())
    with open("stalls.png", "wb"):  # Opens once a worker does, which then waits for bytes.
        run.kill()
        run.communicate(timeout=20)  # Its workers hold standard error open while they live.
