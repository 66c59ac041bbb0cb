"""Timing whole processes on a folder: gpuseg's command, and the scripts that it replaces."""

import compileall
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gpuseg
from gpuseg.bench.harness import Skipped, check
from gpuseg.system.machine import usable_cores

# Its own peak, which unlike wait4's does not start from that of the process that spawned it.
_WITH_STATUS = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
"""
_GPUSEG = "from gpuseg.cli.commands import cli; cli()"


def linked_folder(
    originals: Path, suffix: str, distinct: int, files: int, write: Callable[[Path, int], None]
) -> Path:
    """Return a new folder of hard links to `distinct` pictures, writing any that are missing."""
    originals.mkdir(exist_ok=True)
    paths = [originals / f"{number}.{suffix}" for number in range(min(files, distinct))]
    missing = [number for number, path in enumerate(paths) if not path.exists()]
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda number: write(paths[number], number), missing))
    folder = Path(tempfile.mkdtemp(dir=originals.parent))
    for number in range(files):
        os.link(paths[number % len(paths)], folder / f"{number:05}.{suffix}")
    return folder


@functools.cache
def _compile_bytecode() -> None:
    """Write bytecode as an install does; under PYTHONDONTWRITEBYTECODE no run would keep it."""
    compileall.compile_dir(Path(gpuseg.__file__).parent, quiet=2)


def _need_linux() -> None:
    if sys.platform != "linux":
        raise Skipped("it needs Linux, to confine a process to cores and to read its peak memory")


def seconds(
    arguments: Sequence[Any],
    target: Path | None,
    cores: int | None = None,
    piped: tuple[Path, Path] | None = None,
) -> float:
    """Time a Python process, from start to exit, that writes into the new folder `target`.

    With `piped`, it reads the first file through a pipe, and its output goes to the second.
    """
    _need_linux()
    _compile_bytecode()
    if target:
        shutil.rmtree(target, ignore_errors=True)
    command = [sys.executable, *map(str, arguments)]
    if piped:
        script = 'from=$1 to=$2; shift 2; cat "$from" | "$@" > "$to"'
        command = ["sh", "-c", script, "sh", *map(str, piped), *command]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])  # The process inherits this.
    try:
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True)
        taken = time.perf_counter() - started
    finally:
        os.sched_setaffinity(0, allowed)
    check(done.returncode == 0, f"a command failed: {done.stderr[-300:].decode(errors='replace')}")
    return taken


def segment_command(source: object, target: object, device: str, preset: str | None) -> list[Any]:
    options = ["--preset", preset] if preset else []
    return ["-m", "gpuseg", "segment", source, "-o", target, "--device", device, *options]


def with_peak_memory(
    path: Path, device: str, *options: object
) -> tuple[dict[str, Any], float, float]:
    """Run `gpuseg segment` on one page or volume; return its record, seconds and peak MB."""
    _compile_bytecode()
    arguments = "segment", path, "--device", device, "--report", "-", "-q", *options
    report, taken, peak_mb = metered(_GPUSEG, *arguments)
    return json.loads(report), taken, peak_mb


def metered(script: str, *arguments: object) -> tuple[str, float, float]:
    """Run a Python script, and return what it printed, its seconds and its peak memory in MB."""
    _need_linux()
    started = time.perf_counter()
    command = [sys.executable, "-c", _WITH_STATUS + script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    taken = time.perf_counter() - started
    said, _, status = done.stderr.partition("Name:")
    check(done.returncode == 0, f"a command failed: {said[-300:]}")
    return done.stdout, taken, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
