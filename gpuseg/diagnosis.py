"""What this machine has of the things that gpuseg needs, and whether they work."""

import importlib
import platform
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gpuseg
from gpuseg.cuda import cache, compilers, driver, remedies
from gpuseg.cuda.compilers import Target, dotted
from gpuseg.errors import DeviceError
from gpuseg.images.formats import FORMATS, to_install
from gpuseg.system import compiled
from gpuseg.system.interpreter import python


class Finding(NamedTuple):
    subject: str
    state: str  # ok, missing, or FAILED for a wrong result.
    detail: str
    remedy: str = ""


def examine(card: int, with_gpu: bool) -> Iterator[Finding]:
    """Yield a finding for each thing that gpuseg needs, ending with the best device's self-test."""
    versions = f"{gpuseg.__version__}, Python {platform.python_version()}, NumPy {np.__version__}"
    yield Finding("gpuseg", "ok", versions)
    if with_gpu:
        yield from _gpu_path(card)
    yield Finding("CPU loops", "ok", f"using {compiled.instructions} instructions")
    yield _formats()
    yield _self_test("CPU self-test", "cpu")
    if with_gpu:
        yield _self_test("GPU self-test", f"cuda:{card}")


def _gpu_path(card: int) -> Iterator[Finding]:
    """Check what the GPU needs. Stop if the driver or card is missing, as they decide the rest."""
    try:
        version = driver.version()
    except DeviceError as error:
        yield Finding("driver", "missing", str(error), remedies.driver_remedy())
        yield Finding("card", "missing", "none can be seen without a driver")
        return
    yield Finding("driver", "ok", f"runs CUDA {dotted(version)}")
    targets = [Target(driver.capability(index), version) for index in range(driver.card_count())]
    for index, target in enumerate(targets):
        name = f"cuda:{index}, {driver.card_name(index)}"
        if gap := remedies.target_gap(target):
            yield Finding("card", "missing", f"{name}: {gap[0]}", gap[1])
        else:
            yield Finding("card", "ok", f"{name}, compute capability {target.capability / 10}")
    if card < len(targets) and not remedies.target_gap(targets[card]):
        yield _compiler(targets[card])
        yield _pycuda()
        yield _cache()


def _compiler(target: Target) -> Finding:
    compilers.examine_again()
    if suited := compilers.suited(target):
        return Finding("compiler", "ok", f"{suited[0]}, {suited[0].path}")
    return Finding("compiler", "missing", *remedies.compiler_gap(target))


def _pycuda() -> Finding:
    try:
        importlib.import_module("pycuda.driver")
    except ImportError as error:
        return Finding("PyCUDA", "missing", str(error), remedies.pycuda_remedy())
    return Finding("PyCUDA", "ok", importlib.import_module("pycuda").VERSION_TEXT)


def _cache() -> Finding:
    folder = cache.folder()
    if cache.is_writable():
        return Finding("cache", "ok", f"{folder}, {len(list(folder.glob('*.bin')))} kernels")
    detail = f"{folder} is not writable, so each run compiles again"
    return Finding("cache", "missing", detail, remedies.CACHE)


def _formats() -> Finding:
    optional = [format for format in FORMATS if format.library]
    if not (lacking := [format for format in optional if format.refusal]):
        return Finding("formats", "ok", ", ".join(format.name for format in optional))
    names = [each.name for each in lacking]
    libraries = " ".join(to_install(each.library) for each in lacking)
    remedy = f"{python()} -m pip install {libraries}"
    return Finding("formats", "missing", f"no library for {', '.join(names)}", remedy)


def _self_test(subject: str, device: str) -> Finding:
    """Check that the device finds a disc in noise, with the pixels of the CPU's exact search."""
    y, x = np.indices((203, 301))
    disc = (y - 100) ** 2 + (x - 150) ** 2 < 70**2
    noise = np.random.default_rng(0).normal(0, 12, disc.shape)
    image = (np.where(disc, 180, 70) + noise).clip(0, 255).astype(np.uint8)
    try:
        labels = gpuseg.segment(image, device=device).labels
    except DeviceError as error:
        return Finding(subject, "missing", f"{error}; --device auto uses the CPU")
    twin = gpuseg.segment(image, device="cpu", search="exact").labels
    if (labels == disc).mean() < 0.99 or (labels != twin).any():
        return Finding(subject, "FAILED", "the mask of a test picture is wrong")
    return Finding(subject, "ok", "the mask of a test picture is right")
