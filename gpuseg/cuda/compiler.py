"""Compiles kernels with nvcc, once for each kind of card and each source, into a checked cache."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuseg.errors import DeviceError, GpusegError, UsageError

INSTALL_NVCC = "conda install -c conda-forge cuda-nvcc"
# Without fused multiply-add, float64 scores and moves round exactly as NumPy's do.
FLAGS = ("-cubin", "-std=c++17", "--fmad=false")
_DIGEST_BYTES = hashlib.sha256().digest_size


class Unit(NamedTuple):
    """A .cu file's path below kernels/ without its suffix, and the macros for it."""

    stem: str
    macros: tuple[str, ...] = ()
    checks: str = ""  # From layouts.py: assertions that are compiled after the file.
    given_source: str = ""  # A user's code. It comes last, so its macros reach nothing else.


class Target(NamedTuple):
    architecture: str  # Such as sm_90.
    driver_version: (
        int  # Machines that share a home may have drivers too old for each other's code.
    )


@functools.cache
def source_folder() -> Path:
    # A checkout can shadow the installed package, and there kernels/ lies beside it.
    installed = importlib.util.find_spec("gpuseg.kernels")
    if installed is not None and installed.origin:
        return Path(installed.origin).parent
    return Path(__file__).resolve().parents[2] / "kernels"


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(source_folder().rglob("*.cu*")):
        digest.update(f"{path.parent.name}/{path.name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def find_nvcc() -> str | None:
    import shutil

    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    toolkits = [os.path.join(root, "bin") for root in roots if root]
    return shutil.which("nvcc", path=os.pathsep.join([*os.get_exec_path(), *toolkits]))


def cache_folders() -> Iterator[Path]:
    """The user's cache, and then a private temporary folder for when that is read-only."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    yield Path(os.environ.get("GPUSEG_CACHE") or os.path.join(home, "gpuseg"))
    if not hasattr(os, "getuid"):
        return
    import tempfile

    try:
        spare = Path(tempfile.gettempdir(), f"gpuseg-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
    except OSError:
        return
    # Code from a folder that others can write must never run.
    if status.st_uid == os.getuid() and not status.st_mode & 0o022:
        yield spare


def cubins(units: Sequence[Unit], target: Target) -> list[bytes]:
    """Machine code for each unit: from the cache, or else compiled now, side by side."""
    names = {unit: _entry_name(unit, target) for unit in units}
    found = {unit: code for unit in units if (code := _load(names[unit])) is not None}
    missing = [unit for unit in units if unit not in found]
    if missing:
        import logging
        from concurrent.futures import ThreadPoolExecutor

        nvcc = find_nvcc()
        if nvcc is None:
            raise DeviceError(f"nvcc, which compiles the kernels, was not found ({INSTALL_NVCC})")
        logging.getLogger("gpuseg").warning(
            "gpuseg: compiling kernels for %s; this happens once", target.architecture
        )
        with ThreadPoolExecutor() as pool:
            compiled = pool.map(lambda unit: compile_unit(nvcc, unit, target.architecture), missing)
            for unit, code in zip(missing, compiled, strict=True):
                found[unit] = code
                _store(names[unit], code)
    return [found[unit] for unit in units]


def compile_unit(nvcc: str, unit: Unit, architecture: str, *extra_flags: str) -> bytes:
    import subprocess
    import tempfile

    source = source_folder() / f"{unit.stem}.cu"
    flags = [*FLAGS, f"-arch={architecture}", *(f"-D{macro}" for macro in unit.macros)]
    try:
        with tempfile.TemporaryDirectory() as scratch:
            output, whole = Path(scratch, "kernel.cubin"), Path(scratch, "unit.cu")
            parts = f'#include "{source}"\n#line 1 "layouts.py"\n', unit.checks, unit.given_source
            whole.write_text("".join(parts), "utf-8", "replace")
            flags += ["-DGIVEN_SOURCE"] * bool(unit.given_source)
            done = subprocess.run(
                [nvcc, *flags, *extra_flags, "-o", output, whole],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode == 0:
                return output.read_bytes()
    except OSError as error:
        raise DeviceError(f"nvcc could not be run ({error})") from error
    lines = (done.stderr + done.stdout).strip().splitlines() or [f"exit code {done.returncode}"]
    cause = next((line for line in lines if "error" in line or "fatal" in line), lines[0])
    failure = _given_source_error(unit, lines) or DeviceError(
        f"nvcc could not compile {source.name} for {architecture} ({cause})"
    )
    failure.add_note(done.stderr)
    raise failure


def _given_source_error(unit: Unit, lines: list[str]) -> GpusegError | None:
    """The first error, if it lies in a user's code. Its #line markers name the user's file."""
    if not unit.given_source:
        return None
    for line in lines:
        if found := re.match(r"(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): [a-z ]*error[^:]*: (.*)", line):
            if not found[1].lower().endswith(".cu") or Path(found[1]).is_relative_to(
                source_folder()
            ):
                break
            return UsageError(f"{found[1]}:{found[2] or found[3]}: {found[4]}")
        if found := re.match(r"At end of source: error: (.*)", line):
            return UsageError(f"the .cu file ends too soon: {found[1]}")
        if found := re.match(r"ptxas.*: (Unresolved .*|.*uses too much .*)", line):
            return UsageError(f"the .cu file does not link: {found[1]}")
    return None


def _entry_name(unit: Unit, target: Target) -> str:
    key = hashlib.sha256(repr((unit, target, FLAGS, _source_digest())).encode()).hexdigest()
    return f"{unit.stem.replace('/', '-')}-{target.architecture}-{key[:24]}.bin"


def _load(name: str) -> bytes | None:
    """An entry is the SHA-256 of a cubin, then the cubin. A damaged one counts as missing."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            entry = (folder / name).read_bytes()
            if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
                return entry[_DIGEST_BYTES:]
    return None


def _store(name: str, code: bytes) -> None:
    """Written beside its place and renamed, so parallel processes never see half an entry."""
    for folder in cache_folders():
        partial = folder / f".{name}.{os.urandom(8).hex()}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(folder / name)
            return
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()
