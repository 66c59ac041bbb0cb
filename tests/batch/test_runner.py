"""Many files at once: order, independence of --jobs, and bounded memory."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg import backend, pipeline
from gpuseg.batch import buffers, runner
from gpuseg.batch.cores import usable_cores
from gpuseg.batch.engine import Engine, Request
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import DeviceMemoryError
from gpuseg.options import Options
from gpuseg.planes import Drawing, Plane
from tests import pictures
from tests.command import process, save, segment, tree, white

pytestmark = pytest.mark.usefixtures("folder")


def mixed_folder():
    images = {}
    for number in range(36):
        shape = (
            (3, 20, 50)
            if number % 9 == 4
            else (5 + 47 * (number % 5), 16 * (1 + number % 7) + number % 2)
        )
        picture = pictures.blobs(shape, number)
        images[f"{number:02}"] = pictures.deepen(picture, "u2") if number % 4 == 0 else picture
        save(f"d/{number:02}.tif", images[f"{number:02}"])
    return images


def test_results_come_in_order_whatever_the_jobs(device):
    images = mixed_folder()
    first = segment("d", "--jobs", 1, "-o", "one")
    for name, image in images.items():
        (mask,) = Path("one").glob(f"{name}.*")
        pages = image.reshape(-1, *image.shape[-2:])
        expected = [gpuseg.segment(page, device="cpu").labels for page in pages]
        np.testing.assert_array_equal(white(mask).reshape(pages.shape), expected)
    again = segment("d", "--jobs", 7, "-o", "many", device=device)
    for field in "input", "page", "thresholds", "score":
        assert again.values(field) == first.values(field)
    assert all(
        Path("one", name).read_bytes() == Path("many", name).read_bytes() for name in tree("one")
    )


def test_a_budget_smaller_than_any_page_only_slows_the_run(device, monkeypatch):
    mixed_folder()
    monkeypatch.setattr(runner, "byte_budget", lambda jobs: 1)
    assert set(segment("d", "--jobs", 4, device=device).values("status")) == {"ok"}


def test_bytes_in_flight_stay_within_the_budget():
    queued, ran = [], []
    budget = buffers.ByteBudget(10, queued.append)
    for name, size in ("a", 6), ("b", 3), ("c", 4), ("d", 1), ("e", 50):
        budget.run_within(size, lambda name=name: ran.append(name))
    assert ran == ["a", "b"]
    budget.release(6)
    assert len(queued) == 2
    for size in 3, 4:
        budget.release(size)
    assert len(queued) == 2
    budget.release(1)
    for work in queued:
        work()
    assert ran == list("abcde")


def test_spare_buffers_are_reused_and_bounded():
    pool = buffers.BufferPool(limit=300_000)
    first, second, third = (pool.take(100_000) for _ in range(3))
    for buffer in first, second, third:
        pool.give_back(buffer)
    assert [pool.take(99_000).recycled for _ in range(3)] == [True, True, False]
    one, other = first.allocate((100, 500), "u1"), first.allocate((100, 250), "u2")
    assert not np.shares_memory(one, other) and not other.flags.owndata
    assert first.allocate((1000, 1000), "u1").shape == (1000, 1000)


def test_memory_does_not_grow_with_the_number_of_files():
    save("x.png", pictures.TWO)

    def peak(files):
        tasks = (Task("x.png", "/dev/null", False) for _ in range(files))
        tracemalloc.start()
        with runner.Runner(tasks, Settings(device="cpu", jobs=1)) as running:
            assert sum(finished.records[0]["status"] == "ok" for finished in running) == files
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(400) < peak(40) + 200_000


@pytest.mark.parametrize("share", ["page", "file"])
def test_a_stack_is_never_held_whole(share, monkeypatch):
    save("x.tif", pictures.deepen(pictures.blobs((60, 400, 400)), "f4"))
    monkeypatch.setattr(buffers, "_LARGEST_RECYCLED", 0)  # So that tracemalloc sees every page.
    tracemalloc.start()
    assert len(segment("x.tif", "--share", share, "--jobs", 1)) == 60
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < os.path.getsize("x.tif") / 2


@pytest.mark.gpu
def test_an_image_beyond_the_devices_memory_goes_in_strips():
    image = pictures.deepen(pictures.blobs((700, 900)), "u2")
    limits = {"GPUSEG_DEVICE_MEMORY": "300000", "GPUSEG_SHARED_MEMORY": "49152"}
    assert process("segment", save("x.tif", image), "--device=cuda", **limits).returncode == 0
    np.testing.assert_array_equal(white("x_seg.png"), gpuseg.segment(image, device="cpu").labels)


@pytest.mark.gpu
def test_memory_that_another_program_took_shrinks_the_strips(monkeypatch):
    import pycuda.driver as cuda

    image, allocate, refused = pictures.blobs((2600, 3000)), cuda.mem_alloc, []

    def scarce(size):
        if size > 3 << 20:
            refused.append(size)
            raise cuda.MemoryError("cuMemAlloc failed: out of memory")
        return allocate(size)

    monkeypatch.setattr(backend.choose("cuda", 3), "_idle", [])
    monkeypatch.setattr(cuda, "mem_alloc", scarce)
    segment(save("x.tif", image), device="cuda")
    assert refused
    np.testing.assert_array_equal(white("x_seg.png"), gpuseg.segment(image, device="cpu").labels)


def test_running_out_of_memory_fails_one_file(device, monkeypatch):
    def start(workspace, jobs, start=pipeline.start):
        if any(job.area > 5000 for job in jobs):
            raise DeviceMemoryError("the GPU is out of memory")
        start(workspace, jobs)

    save("d/a.png", pictures.blobs((99, 99))), save("d/b.png", pictures.TWO)
    monkeypatch.setattr(pipeline, "start", start)
    assert segment("d", code=1, device=device).values("status") == ["error", "ok"]


@pytest.mark.gpu
def test_small_images_share_launches(monkeypatch):
    batches, outcomes, options = [], [], Options()
    start, choose = pipeline.start, backend.choose
    monkeypatch.setattr(
        pipeline, "start", lambda w, jobs: batches.append(len(jobs)) or start(w, jobs)
    )
    gate = runner._tokens(0)
    monkeypatch.setattr(backend, "choose", lambda *given: gate.get() or choose(*given))
    engine = Engine("cuda", 3, lambda work: work())
    for _ in range(40):
        job = pipeline.Job(
            [Plane(pictures.TWO)], [np.empty((64, 64), "u1")], options, Drawing.labels(2)
        )
        engine.submit(Request(job, buffers.Buffer(4096), outcomes.append))
    gate.put(None)
    engine.close(None)
    assert batches == [32, 8] and [o.summary.fractions for o in outcomes] == [(0.5, 0.5)] * 40


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
    ],
)
def test_default_jobs_respect_affinity_and_quotas(folder, monkeypatch, group, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    for name, text in {"../../../proc/self/cgroup": group, **files}.items():
        path = Path(os.path.normpath(folder / "sys/fs/cgroup" / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert usable_cores(str(folder)) == cores
