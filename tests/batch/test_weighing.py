"""`--device auto` starts no GPU for a job that the CPU would finish first."""

import numpy as np
import pytest

import gpuseg
from gpuseg import backend
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.weighing import is_small, reason_for_cpu
from gpuseg.method.options import Options
from tests import pictures
from tests.command import invoke, save

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def asked(monkeypatch):
    """A list that grows whenever CUDA is asked for."""
    calls = []
    monkeypatch.setattr("gpuseg.cuda.driver.start_early", calls.append)
    monkeypatch.setattr(backend, "_cuda_or_cpu", lambda _: calls.append(1) or backend._cpu("cpu"))
    monkeypatch.setattr(backend, "_spared_seconds", 0)
    monkeypatch.setattr(backend, "_is_started", False)
    return calls


def test_one_small_file_never_asks_for_cuda(asked):
    assert "job so small" in invoke("segment", save("a.png", pictures.TWO)).stderr
    assert not asked


def test_a_small_file_of_many_pixels_does(asked):
    save("a.tif", np.zeros((3000, 3000), np.uint8), compression="zlib")
    invoke("segment", "a.tif", "--preset=document", "--jobs=1")
    assert asked


@pytest.mark.parametrize(
    ("files", "cores", "expected"), [(20, 16, True), (20, 1, False), (2000, 16, False)]
)
def test_many_files_are_weighed_against_the_cores(files, cores, expected):
    paths = [str(save("a.tif", np.zeros((2048, 2048), np.uint16)))] * files
    assert is_small(paths, Settings(options=Options(), jobs=cores)) == expected


def test_python_turns_to_the_gpu_once_its_calls_add_up(asked):
    gpuseg.segment(pictures.TWO)
    assert not asked
    for _ in range(400):
        gpuseg.segment(pictures.TWO)
    assert asked


@pytest.mark.parametrize(
    ("cores", "preset", "expected"), [(16, None, True), (2, None, False), (16, "document", False)]
)
def test_enough_cores_keep_up_with_a_pipe(cores, preset, expected):
    settings = Settings(options=Options(preset=preset), jobs=cores)
    assert bool(reason_for_cpu([Task("-", "-", False)], True, settings)) == expected
