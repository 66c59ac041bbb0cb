"""Arrays that are already on the GPU."""

import gc
import subprocess
import sys

import numpy as np
import pytest

import gpuseg
from gpuseg import backend
from gpuseg.cuda import driver
from tests import pictures
from tests.method.test_survey import ellipses, lit
from tests.objects.scenes import core

pytestmark = pytest.mark.gpu


class OnDevice:
    """The least that a producer offers: a copy of `base` on the GPU, seen through `view`."""

    def __init__(self, base, view=lambda array: array):
        import pycuda.driver as cuda

        base = np.ascontiguousarray(base)
        self.host = view(base)
        with backend.choose("cuda", 3).device:
            self.memory = cuda.mem_alloc(-(-base.nbytes // 4) * 4)
            cuda.memcpy_htod(int(self.memory), base)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": self.host.shape,
            "typestr": base.dtype.str,
            "strides": None if self.host.flags.c_contiguous else self.host.strides,
            "data": (int(self.memory) + self.host.ctypes.data - base.ctypes.data, True),
        }


class Named:
    """Like a `torch.device`."""

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return self.name


def check(array, **options):
    found = gpuseg.segment(array, **options)
    if isinstance(options.get("roi"), OnDevice):
        options["roi"] = options["roi"].host
    expected = gpuseg.segment(array.host, device="cpu", **options)
    assert (found.device, found.thresholds) == ("cuda", expected.thresholds)
    assert found.timings["download"] == 0
    np.testing.assert_array_equal(found.labels.get(), expected.labels)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a[3:40, 5:50],
        lambda a: a[:, 16:48],
        lambda a: a[::-1],
        lambda a: a[::2, ::-3],
        lambda a: a.T,
        lambda a: np.broadcast_to(a[7], (9, 64)),
    ],
)
def test_strides_are_respected(view, dtype):
    check(OnDevice(pictures.deepen(pictures.blobs((45, 64)), dtype), view))


def test_stacks_colour_booleans_and_regions():
    stack = pictures.blobs((3, 21, 35))
    check(OnDevice(stack))
    check(OnDevice(pictures.blobs((2, 20, 3, 16))))
    check(OnDevice(stack), channel_axis=0)
    check(OnDevice(stack > 99))
    check(OnDevice(stack), roi=stack[0] > 50)
    check(OnDevice(stack), roi=OnDevice(stack > 50, lambda a: a[::-1]))


def test_labels_own_their_memory():
    images = [OnDevice(pictures.blobs((40, 64), seed)) for seed in range(8)]
    expected = [gpuseg.segment(image.host, device="cpu").labels for image in images]
    for _ in range(2):  # The second round reuses the memory of the first.
        kept = [gpuseg.segment(image).labels for image in images]
        gc.collect()
        for labels, twin in zip(kept, expected, strict=True):
            np.testing.assert_array_equal(labels.get(), twin)
    again = gpuseg.segment(kept[0])
    np.testing.assert_array_equal(again.labels.get(), expected[0])


def test_misuse_is_explained():
    image = OnDevice(pictures.TWO)
    with pytest.raises(gpuseg.UsageError, match="on a GPU"):
        gpuseg.segment(image, device="cpu")
    with pytest.raises(gpuseg.UsageError, match="on cuda:0"):
        gpuseg.segment(image, device="cuda:7")
    with pytest.raises(TypeError, match="get"):
        np.asarray(gpuseg.segment(image).labels)
    with pytest.raises(gpuseg.DeviceError, match="no GPU 99"):
        gpuseg.segment(pictures.TWO, device="cuda:99")


def test_cupy_on_a_busy_stream():
    cp = pytest.importorskip("cupy")
    picture = pictures.blobs((512, 512))
    source, image = cp.asarray(picture), cp.zeros(picture.shape, "u1")
    busy = cp.ones((4096, 4096), "f4")
    cp.cuda.runtime.deviceSynchronize()
    with cp.cuda.Stream(non_blocking=True):
        for _ in range(100):
            busy += 1
        image[...] = source
        labels = cp.asarray(gpuseg.segment(image).labels)
        np.testing.assert_array_equal(labels.get(), gpuseg.segment(picture, device="cpu").labels)


def test_pytorch_on_a_side_stream():
    torch = pytest.importorskip("torch")
    picture = pictures.blobs((512, 500))
    source, busy = torch.tensor(picture).cuda(), torch.ones(8192, 8192, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(50):
            busy += 1
        result = gpuseg.segment(source.half().T, device=source.device)
    labels = torch.as_tensor(result.labels, device="cuda")
    del result
    expected = gpuseg.segment(picture.T.astype("f2"), device="cpu").labels
    np.testing.assert_array_equal(labels.cpu().numpy(), expected)


def test_more_than_2_to_the_32_pixels():
    cp = pytest.importorskip("cupy")
    if cp.cuda.runtime.memGetInfo()[0] < 16 << 30:
        pytest.skip("needs 16 GB of GPU memory")
    image = cp.full((66000, 66000), 40, cp.uint8)
    image[-100:] = 200
    image[-1, -1] = 201
    result = gpuseg.segment(image)
    assert result.fractions[0] * image.size == 65900 * 66000 > 2**32
    labels = cp.asarray(result.labels)
    assert not labels[:-100].any() and labels[-100:].all()


def test_threads_and_forks_end_quietly():
    script = """
import os, sys, threading, numpy, gpuseg
image = numpy.arange(4096).reshape(64, 64)
on_gpu = lambda: print(gpuseg.segment(image, device="cuda").device, flush=True)
thread = threading.Thread(target=on_gpu)
thread.start()
thread.join()
if not os.fork():
    print(gpuseg.segment(image).device, flush=True)
    os._exit(0)
os.wait()
"""
    gpuseg.segment(np.arange(9).reshape(3, 3), device="cuda")  # Any compiling is announced now.
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr, done.returncode) == (["cuda", "cpu"], "", 0)


def test_a_last_axis_of_one():
    check(OnDevice(pictures.blobs((2, 30, 40))[..., None]), roi=OnDevice(np.tri(30, 40, 9, "u1")))


@pytest.mark.parametrize("options", [{}, {"ignore": [7, -1e9]}, {"preset": "cells"}], ids=str)
def test_repairs_need_no_copy_on_the_host(options):
    image = pictures.blobs((150, 140)).astype("i2") + 1000
    image[:50, :60] = -3024
    array = OnDevice(image, lambda a: a.T[::-1])
    message = gpuseg.segment(array, **options).message
    assert "-3024 is a fill" in message
    assert message == gpuseg.segment(array.host, device="cpu", **options).message


def test_a_survey_reads_a_strided_array_and_its_region():
    array = OnDevice(lit(1 - ellipses(4, 30, 7)), lambda a: a.T[::-1])
    roi = OnDevice(np.tri(120, 120, 70, "u1"))
    found = gpuseg.segment(array, preset="nuclei", roi=roi)
    expected = gpuseg.segment(array.host, device="cpu", preset="nuclei", roi=roi.host)
    assert "dark" in found.message and found.fractions == expected.fractions


def test_a_device_may_be_an_object_that_prints_its_name():
    image = OnDevice(pictures.TWO)
    assert gpuseg.segment(image, device=Named("cuda:0")).device == "cuda"
    assert gpuseg.segment(image.host, device=Named("cpu")).device == "cpu"
    with pytest.raises(gpuseg.UsageError, match="on cuda:0, not on cuda:7"):
        gpuseg.segment(image, device=Named("cuda:7"))


def test_a_roi_on_another_card_is_refused(monkeypatch):
    image, roi = OnDevice(pictures.TWO), OnDevice(pictures.TWO_LABELS)
    monkeypatch.setattr(driver, "card_count", lambda: 2)
    monkeypatch.setattr(driver, "card_holding", lambda pointer: int(pointer == int(roi.memory)))
    assert gpuseg.segment(image, roi=image).device == "cuda"
    with pytest.raises(gpuseg.UsageError, match="on cuda:0, but its roi is on cuda:1"):
        gpuseg.segment(image, roi=roi)


@pytest.mark.parametrize("volume", [False, True])
def test_objects_stay_on_the_gpu(volume):
    array = OnDevice(core(depth=3, side=90)[0], lambda a: a[:, ::-1])
    roi = OnDevice(np.indices((90, 90))[1] > 20)
    asked = {"split": True, "measure": True, "exclude_edges": not volume, "specimen": True}
    found = gpuseg.segment(array, roi=roi, volume=volume, object="dark", **asked)
    expected = gpuseg.segment(
        array.host, device="cpu", roi=roi.host, volume=volume, object="dark", **asked
    )
    assert found.objects.__cuda_array_interface__["typestr"] == "<i4"
    assert expected.objects.max() > 3
    np.testing.assert_array_equal(found.objects.get(), expected.objects)
    np.testing.assert_array_equal(found.labels.get(), expected.labels)
    np.testing.assert_equal(found.measurements, expected.measurements)
