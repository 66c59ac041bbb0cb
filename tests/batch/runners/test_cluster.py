"""`--scheduler`, on a real Dask scheduler and workers on loopback."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.batch.runners.choice import local_runner
from gpuseg.batch.runners.cluster import ClusterRunner
from gpuseg.batch.runners.processes.fork_server import ForkServer
from gpuseg.batch.settings import Settings, Task
from tests import pictures
from tests.batch.test_cut_short import recorded, stalled_inputs, start
from tests.command import GPUSEG, environment, invoke, save, tree, wait_for, white
from tests.data import ROOT
from tests.losses import plates
from tests.systems import needs_dask

pytestmark = [pytest.mark.usefixtures("folder"), needs_dask]


@pytest.fixture
def cluster(tmp_path_factory):
    """The address, a client and the processes: the scheduler, then two workers as documented."""
    distributed = pytest.importorskip("distributed")
    home, started = tmp_path_factory.mktemp("dask"), []
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", "s.json"]
        started.append(
            subprocess.Popen(command, cwd=home, env=environment(), stderr=subprocess.DEVNULL)
        )

    try:
        dask("scheduler", "--port", "0")
        manual = (ROOT / "docs/batches.md").read_text()
        options = re.search(r"^dask worker \S+ (.*?) &", manual, re.MULTILINE)[1].split()
        for _ in range(2):
            dask("worker", *options, "--no-nanny")
        wait_for(lambda: (home / "s.json").exists() and (home / "s.json").read_text().endswith("}"))
        address = json.loads((home / "s.json").read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, started
    finally:
        for child in started:
            child.kill()
            child.wait()


def test_a_killed_worker_loses_no_file_and_repeats_none(cluster):
    address, client, (_, *workers) = cluster
    images = {f"{n:03}.png": pictures.blobs((200, 200), n) for n in range(192)}
    for name, image in images.items():
        save(f"d/{name}", image, compress_level=0)
    Path("d/bad.png").touch()
    command = [*GPUSEG, "segment", "d", "-o", "out", "--scheduler", address, "--report", "r.jsonl"]
    command += "--measure", "t.jsonl"
    with subprocess.Popen([*command, "--device", "cpu"], env=environment()) as child:
        wait_for(
            lambda: (
                child.poll() is not None or (os.path.isdir("out") and len(os.listdir("out")) > 30)
            )
        )
        assert all(client.processing().values()), "both workers should be busy by now"
        workers[0].kill()
        assert len(os.listdir("out")) < len(images)
    assert child.returncode == 1 and len(client.nthreads()) == 1
    records = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert [record["input"] for record in records] == [f"d/{name}" for name in tree("d")]
    assert [record["status"] for record in records] == ["ok"] * len(images) + ["error"]
    assert tree("out") == list(images)
    rows = [json.loads(line)["input"] for line in Path("t.jsonl").read_text().splitlines()]
    assert rows == [each["input"] for each in records[:-1] for _ in range(each["objects"])] != []
    for name, image in images.items():
        np.testing.assert_array_equal(
            white(f"out/{name}"), gpuseg.segment(image, device="cpu").labels
        )


def test_a_reported_chunk_is_given_up_so_that_no_loss_redoes_it(cluster, monkeypatch):
    address, client, _ = cluster
    futures, collect, close = [], ClusterRunner._collect, ClusterRunner.__exit__

    def collect_and_hold(runner, chunk, future):
        futures.append(future)  # As the traceback of a timed-out wait may.
        return collect(runner, chunk, future)

    def close_once_nothing_is_held(runner, *exception):
        wait_for(lambda: not any(client.has_what().values()))
        close(runner, *exception)

    monkeypatch.setattr(ClusterRunner, "_collect", collect_and_hold)
    monkeypatch.setattr(ClusterRunner, "__exit__", close_once_nothing_is_held)
    save("d/x.png", pictures.TWO), save("d/y.png", pictures.TWO)
    invoke("segment", "d", "-o", "out", "--scheduler", address, "--device", "cpu")
    assert len(futures) == 2 and tree("out") == ["x.png", "y.png"]


def test_records_outlive_ctrl_c_and_then_the_scheduler(cluster):
    address, client, (scheduler, *_) = cluster
    workers = client.scheduler_info()["workers"].values()
    assert [worker["memory_limit"] for worker in workers] == [0, 0]
    inputs = stalled_inputs(60)
    for out, report, code, line in [
        ("first", "r.html", 130, "interrupted"),
        ("second", "r.json", 3, f"the Dask scheduler at {address} was lost"),
    ]:
        options = "--scheduler", address, "--jobs=2", "--device=cpu", "--report", report
        with start(*inputs, "-o", out, *options) as run:
            wait_for(lambda out=out: len(tree(out)) >= 25)
            run.send_signal(signal.SIGINT) if code == 130 else scheduler.kill()
            assert run.stderr.read() == f"gpuseg: {line}\n"
        assert run.returncode == code and recorded(report) == tree(out)


def test_a_scheduler_that_is_not_there(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("gpuseg.batch.runners.cluster._CONNECT_SECONDS", 0.3)
    save("x.png", pictures.TWO)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert address in invoke("segment", "x.png", "--scheduler", address, code=3).stderr
    assert tree() == ["x.png"]


def test_a_slow_download_is_waited_for_and_the_run_can_be_resumed(cluster, monkeypatch):
    address, client, _ = cluster
    gather = type(client)._gather

    async def slowly(*arguments, **keywords):
        await asyncio.sleep(0.3)
        return await gather(*arguments, **keywords)

    monkeypatch.setattr(type(client), "_gather", slowly)
    plates.plate(3)[0].chmod(0o600)
    command = "plate", "-o", "out", "--report", "r.html", "--measure", "t.csv"
    plates.run(*command, "--scheduler", address)
    whole = plates.outcome("r.html", "t.csv")
    os.unlink("out/01.tif")
    assert plates.counts(plates.run(*command, "--scheduler", address, "--skip-existing")) == (1, 2)
    assert plates.outcome("r.html", "t.csv") == whole and os.stat("out/00.png").st_mode & 0o077 == 0
    assert plates.counts(plates.run(*command, "--skip-existing")) == (0, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has worker processes")
def test_chunks_share_one_fork_server_while_it_lives(monkeypatch):
    def chunk(name):
        tasks = [Task("a.png", f"{name}{n}.png", False) for n in range(16)]
        with local_runner(tasks, Settings(device="cpu", jobs=2, base=os.getcwd()), {}) as runner:
            assert [done.records[0]["status"] for done in runner] == ["ok"] * 16
        return ForkServer._kept

    save("a.png", pictures.TWO)
    monkeypatch.setattr("gpuseg.batch.runners.processes.fork_server._may_fork", lambda: False)
    monkeypatch.setattr(ForkServer, "_kept", None)
    first = chunk("b")
    assert chunk("c") is first
    first.close()
    assert chunk("d") is not first
    ForkServer._kept.close()
