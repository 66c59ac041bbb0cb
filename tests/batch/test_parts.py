"""Scenes that go in parts, when something runs short or fails on the way."""

import errno
import threading
import tracemalloc
from pathlib import Path

import pytest

from gpuseg.batch.file.results import Results
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import fit_all
from gpuseg.compute.workspace import Workspace
from gpuseg.errors import DeviceMemoryError
from gpuseg.images.source import Source
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.command import invoke, save, segment, tree

pytestmark = pytest.mark.usefixtures("folder")


def test_a_shortage_of_descriptors_changes_no_shared_threshold(monkeypatch):
    def sometimes(path, real=Source.open):
        if path.endswith("1.png") and (opened.append(path) or len(opened) == 2):
            raise OSError(errno.EMFILE, "Too many open files")
        return real(path)

    opened = []
    for number in range(4):
        save(f"d/{number}.png", pictures.blobs((30, 40), number))
    monkeypatch.setattr(Source, "open", sometimes)
    result = invoke("segment", "d", "--share=all", "--jobs=1", "--device=cpu", code=1)
    assert "cannot do without an input" in result.stderr and not Path("d_seg").exists()


def test_parts_that_run_out_of_memory_together_halve_the_budget_once(monkeypatch):
    def take(workspace, strips, take=Workspace._take):
        if sum(strip.plane.area for strip in strips) > 1_500_000:
            if not together.is_set() and waiting.wait(60) == 0:
                together.set()
            raise DeviceMemoryError("the GPU is out of memory")
        return take(workspace, strips)

    waiting, together = threading.Barrier(4), threading.Event()
    save("a.tif", pictures.blobs((8, 1000, 1000)))
    monkeypatch.setattr(LIMITS, "kept_bytes", 0)
    monkeypatch.setattr(LIMITS, "slab_bytes", 2_000_000)
    expected = segment("a.tif", "--volume").values("thresholds")
    monkeypatch.setattr(Workspace, "_take", take)
    assert segment("a.tif", "--volume", "--jobs=4").values("thresholds") == expected


def test_a_file_that_fails_after_its_last_page_leaves_no_mask(monkeypatch):
    def fail(*given):
        raise MemoryError

    monkeypatch.setattr(Results, "add", fail)
    assert segment(save("a.png", pictures.TWO), code=1).values("status") == ["error"]
    assert tree() == ["a.png"]


def test_sharing_among_vast_files_keeps_the_tiles_of_few(monkeypatch):
    def peak(files):
        tasks = [Task("a.tif", "out", True)] * files
        tracemalloc.start()
        fit_all(tasks, Settings(device="cpu", jobs=8, share="all"))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    save("a.tif", pictures.blobs((2048, 2048)), tile=(256, 256))
    for name, size in {"vast_bytes": 0, "strip_bytes": 1 << 20, "parts_bytes": 8 << 20}.items():
        monkeypatch.setattr(LIMITS, name, size)
    peak(1)
    assert peak(8) < peak(1) + (6 << 20)


def test_a_closer_look_takes_slices_that_are_partly_encoded(device):
    for number in range(3):
        picture = pictures.blobs((96, 96), number) // 4 + 150
        picture[:, :32] = 0
        save(f"d/{number}.jpg", picture, progressive=number == 0, quality=100)
    (record,) = segment("d", "--volume", device=device)
    assert "0 is a fill" in record["message"]
