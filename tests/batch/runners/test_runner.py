"""Many files at once: order, independence of --jobs, and bounded memory."""

import functools
import os
import tracemalloc
import weakref
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import backend
from gpuseg.batch.runners import buffers, threads
from gpuseg.batch.runners.pool import ThreadDevice
from gpuseg.batch.runners.processes import children, parent
from gpuseg.batch.settings import Settings, Task
from gpuseg.compute.workspace import Workspace
from gpuseg.errors import DeviceMemoryError
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Outputs, Plane, Strip
from gpuseg.pipeline import stages
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import usable_cores
from tests import pictures
from tests.batch.runners.workers import start_workers_with
from tests.command import process, save, segment, tree, white
from tests.systems import needs_workers

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(
    params=[threads, pytest.param(parent, marks=needs_workers)], ids=["threads", "processes"]
)
def workers(request, monkeypatch):
    monkeypatch.setattr(LIMITS, "process_files", 10**9 if request.param is threads else 2)
    return request.param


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


def test_results_come_in_order_whatever_the_jobs(device, workers):
    images = mixed_folder()
    first = segment("d", "--jobs", 1, "-o", "one")
    for name, image in images.items():
        (mask,) = Path("one").glob(f"{name}.*")
        pages = image.reshape(-1, *image.shape[-2:])
        expected = [gpuseg.segment(page, device="cpu").labels for page in pages]
        np.testing.assert_array_equal(white(mask).reshape(pages.shape), expected)
    again = segment("d", "--jobs", 3, "-o", "many", device=device)
    for field in "input", "page", "thresholds", "score":
        assert again.values(field) == first.values(field)
    assert all(
        Path("one", name).read_bytes() == Path("many", name).read_bytes() for name in tree("one")
    )


def test_a_budget_smaller_than_any_page_only_slows_the_run(device, workers, monkeypatch):
    mixed_folder()
    monkeypatch.setattr(workers, "byte_budget", lambda jobs: 1)
    assert set(segment("d", "--jobs", 2, device=device).values("status")) == {"ok"}


@needs_workers
def test_processes_take_every_kind_of_page_and_option(device, monkeypatch):
    picture, exif = pictures.blobs((40, 40)), Image.Exif()
    exif[0x0112] = 6
    alpha = np.stack([picture * 0, picture], axis=-1)
    save("d/alpha.png", alpha), save("d/turned.png", picture, exif=exif), save("d/a.gif", picture)
    save("d/colour.png", pictures.noise((40, 40, 3))), save("d/plain.png", picture)
    save("d/stack.tif", pictures.blobs((5, 40, 40))), save("roi.png", picture > 50)
    Path("d/bad.png").touch()
    monkeypatch.setattr(LIMITS, "process_files", 2)
    for options in (
        [],
        ["--roi=roi.png", "--share=all", "--preset=cells"],
        ["--overlay", "--classes=3"],
        ["--roi=roi.png", "--share=file", "--preset=cells"],
    ):
        alone = segment("d", "-o", "one", "--jobs=1", *options, code=1)
        found = segment("d", "-o", "many", "--jobs=2", *options, code=1, device=device)
        for field in "input", "status", "message", "thresholds", "fractions":
            assert found.values(field) == alone.values(field)
        assert all(Path("one", n).read_bytes() == Path("many", n).read_bytes() for n in tree("one"))


@needs_workers
def test_a_file_that_kills_its_worker_fails_alone(device, monkeypatch):
    crash = (
        "import os, gpuseg.images.reader as i; real = i.open_image; "
        "i.open_image = lambda path, **k: os.kill(os.getpid(), 9) if 'poison' in path "
        "else real(path, **k)"
    )
    start_workers_with(monkeypatch, crash)
    names = [f"{number:02}{'poison' * (number == 7)}.png" for number in range(40)]
    for name in names:
        save(f"d/{name}", pictures.TWO)
    records = segment("d", "--jobs=2", code=1, device=device)
    assert records.values("status") == ["ok"] * 7 + ["error"] + ["ok"] * 32
    assert "signal 9" in records[7]["message"] and tree("d_seg") == names[:7] + names[8:]


def test_threads_stand_in_where_no_process_can_start(monkeypatch):
    mixed_folder()
    monkeypatch.setattr(children, "_SHARED_BYTES", 1 << 62)
    assert set(segment("d", "--jobs=2").values("status")) == {"ok"}


def test_bytes_in_flight_stay_within_the_budget():
    budget = buffers.ByteBudget(10)
    grants = [budget.ask(size) for size in (6, 3, 4, 1, 50)]

    def granted():
        return sum(grant is None or grant.done() for grant in grants)

    assert granted() == 2
    for size, expected in (6, 4), (3, 4), (4, 4), (1, 5):
        budget.release(size)
        assert granted() == expected


def test_spare_buffers_are_reused_and_bounded():
    pool = buffers.BufferPool(limit=300_000)
    first, second, third = (pool.take(100_000) for _ in range(3))
    for buffer in first, second, third:
        pool.give_back(buffer)
    assert [pool.take(99_000).recycled for _ in range(3)] == [True, True, False]
    one, other = first.allocate((100, 500), "u1"), first.allocate((100, 250), "u2")
    assert not np.shares_memory(one, other) and not other.flags.owndata
    assert first.allocate((1000, 1000), "u1") is None
    with buffers.PooledRoom(pool, 1000, 1000) as room:
        arrays = [room.allocate((size,), "u1") for size in (1000, 50_000, 1000)]
        assert len(room.buffers) == 2 and not any(array.flags.owndata for array in arrays)


@pytest.mark.gpu
def test_a_lost_buffer_keeps_its_address_while_it_is_page_locked():
    card, buffer = backend.choose("cuda", 3), buffers.BufferPool(0).take(4000)
    address, memory = buffer.address, weakref.ref(buffer.allocate((10,), "u1").base)
    buffer.recycle()
    buffer.pin(card)
    del buffer
    assert memory() is not None
    card.unpin(address)
    assert memory() is None


def test_memory_does_not_grow_with_the_number_of_files():
    save("x.png", pictures.TWO)

    def peak(files):
        tasks = (Task("x.png", os.devnull, False) for _ in range(files))
        tracemalloc.start()
        with threads.ThreadRunner(tasks, Settings(device="cpu", jobs=1), {}) as running:
            assert sum(finished.records[0]["status"] == "ok" for finished in running) == files
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(400) < peak(40) + 200_000


@pytest.mark.parametrize("share", ["page", "file"])
def test_a_stack_is_never_held_whole(share, monkeypatch):
    save("x.tif", pictures.deepen(pictures.blobs((60, 400, 400)), "f4"))
    monkeypatch.setattr(LIMITS, "recycled_bytes", 0)  # So that tracemalloc sees every page.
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
def test_memory_that_another_program_took_shrinks_the_strips(monkeypatch, recwarn):
    import pycuda.driver as cuda

    image, allocate, refused = pictures.blobs((2600, 3000)), cuda.mem_alloc, []

    @functools.wraps(allocate)
    def scarce(size):
        if size > 3 << 20:
            refused.append(size)
            raise cuda.MemoryError("cuMemAlloc failed: out of memory")
        return allocate(size)

    monkeypatch.setattr(backend.choose("cuda", 3), "_idle", [])
    monkeypatch.setattr(cuda, "mem_alloc", scarce)
    segment(save("x.tif", image), device="cuda")
    assert refused
    assert not [each for each in recwarn if "could not be cleaned up" in str(each.message)]
    np.testing.assert_array_equal(white("x_seg.png"), gpuseg.segment(image, device="cpu").labels)


def test_running_out_of_memory_fails_one_file(device, monkeypatch):
    def take(workspace, strips, take=Workspace._take):
        if any(strip.plane.pixels.shape[1] == 99 for strip in strips):
            raise DeviceMemoryError("the GPU is out of memory")
        return take(workspace, strips)

    save("d/a.png", pictures.blobs((99, 99))), save("d/b.png", pictures.TWO)
    monkeypatch.setattr(Workspace, "_take", take)
    records = segment("d", code=1, device=device)
    assert records.values("status") == ["error", "ok"] and "out of memory" in records[0]["message"]


@pytest.mark.gpu
def test_small_images_share_launches(monkeypatch):
    batches, options, together = [], Options(), stages.together
    monkeypatch.setattr(
        stages, "together", lambda w, jobs: batches.append(len(jobs)) or together(w, jobs)
    )
    serve, gate = ThreadDevice._serve_gpu, SimpleQueue()
    monkeypatch.setattr(ThreadDevice, "_serve_gpu", lambda *given: gate.get() or serve(*given))
    with ThreadDevice(Settings(device="cuda"), 1) as pool:
        pool.describe()
        futures = []
        for _ in range(40):
            strip = Strip(Plane(pictures.TWO), 0, 64, 0, Outputs(np.empty((64, 64), "u1")))
            job = stages.Job([strip], options, OWN_LEVELS, Drawing.labels(2))
            futures.append(pool.start(functools.partial(pool.run, job)))
        pool.later(lambda: gate.put(None))
        halves = [future.result(60).solution(options).class_pixels() for future in futures]
    assert batches == [32, 8] and halves == [[2048, 2048]] * 40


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
