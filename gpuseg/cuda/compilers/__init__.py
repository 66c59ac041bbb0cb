"""The CUDA compilers on this machine, and which of them suit a card and its driver."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gpuseg.cuda import cache
from gpuseg.errors import UsageError

# The kernels use __grid_constant__, which needs compute capability 7.0 and CUDA 11.7.
OLDEST_CARD, OLDEST_CUDA = 70, 11070
_NVRTC = "nvrtc64_*_0.dll" if os.name == "nt" else "libnvrtc.so.[0-9]*"
_DOES_NOT_RUN = OSError, AttributeError  # ctypes raises the second for a missing function.


class Target(NamedTuple):
    capability: int  # 90 for compute capability 9.0.
    driver_version: int  # As every version here: 1000 * major + 10 * minor.


class Compiler(NamedTuple):
    path: Path
    version: int
    capabilities: tuple[int, ...]

    def __str__(self) -> str:
        return f"{_name(self.path)} {dotted(self.version)}"

    def objection(self, target: Target) -> str | None:
        """Return the reason why this compiler does not suit the target, or None if it does.

        Machine code runs on any driver of its major version, or later.
        """
        if self.version < OLDEST_CUDA:
            return f"{self} is older than {dotted(OLDEST_CUDA)}"
        if self.version // 1000 > target.driver_version // 1000:
            return f"{self} is too new for a driver that runs CUDA {dotted(target.driver_version)}"
        if target.capability not in self.capabilities:
            return f"{self} cannot compile for compute capability {target.capability / 10}"
        return None

    def run(self, source: str, flags: Sequence[str]) -> tuple[bytes | None, str]:
        """Compile the source, and return the cubin (None on failure) and the compiler's output."""
        return _adapter(self.path).run(self.path, source, flags)


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@functools.cache
def installed() -> list[Compiler]:
    """List the compilers that run, best first. nvcc leads, since the kernels are tuned with it."""
    if chosen := os.environ.get("GPUSEG_COMPILER"):
        try:
            return [_examined(Path(chosen).resolve())]
        except _DOES_NOT_RUN as error:
            raise UsageError(f"GPUSEG_COMPILER is no nvcc or NVRTC that runs ({error})") from error
    found = []
    for path in dict.fromkeys(path.resolve() for path in _candidates()):
        with contextlib.suppress(*_DOES_NOT_RUN):
            found.append(_examined(path))
    return found


def suited(target: Target) -> list[Compiler]:
    return [each for each in installed() if not each.objection(target)]


def examine_again() -> None:
    """Ask each nvcc its version again, since a wrapper script hides a change of toolkit."""
    known = installed()
    for at, compiler in enumerate(known):
        if _name(compiler.path) == "nvcc":
            with contextlib.suppress(OSError):
                known[at] = _examined(compiler.path, afresh=True)


def _candidates() -> Iterator[Path]:
    import shutil

    homes = os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"
    toolkits = [Path(home) for home in homes if home]
    programs = [*os.get_exec_path(), *(str(toolkit / "bin") for toolkit in toolkits)]
    nvcc = shutil.which("nvcc", path=os.pathsep.join(programs))
    if nvcc:
        yield Path(nvcc)
        toolkits.append(Path(nvcc).resolve().parents[1])
    wheels = importlib.util.find_spec("nvidia")
    roots = [
        Path(folder, name)
        for folder in (wheels and wheels.submodule_search_locations) or []
        for name in sorted(os.listdir(folder))
        if name == "cuda_nvrtc" or name.removeprefix("cu").isdigit()
    ]
    conda = [Path(sys.prefix), Path(sys.prefix, "Library")]
    for root in *roots, *conda, *toolkits:
        for below in ("bin", "bin/x64", "bin/x86_64") if os.name == "nt" else ("lib", "lib64"):
            yield from sorted((root / below).glob(_NVRTC))


def _examined(path: Path, afresh: bool = False) -> Compiler:
    """Ask a compiler what it supports. That can take 0.1 s, so cache it until the file changes."""
    status = path.stat()
    name = f"compiler-{cache.key(path, status.st_size, status.st_mtime_ns)}"
    if afresh or (answer := cache.load(name)) is None:
        answer = " ".join(map(str, _adapter(path).version_and_capabilities(path))).encode()
        cache.store(name, answer)
    version, *capabilities = map(int, answer.split())
    return Compiler(path, version, tuple(capabilities))


def _name(path: Path) -> str:
    return "NVRTC" if "nvrtc" in path.name else "nvcc"


def _adapter(path: Path) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_name(path).lower()}")
