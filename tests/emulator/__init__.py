"""Runs the CUDA back end without a GPU, to catch logic errors early.

Stand-ins for nvcc, the driver and PyCUDA compile the real kernels with g++ and run each block's
threads as coroutines. It shows nothing about races, streams or speed: that takes `make test-gpu`.

    python -m tests.emulator pytest tests/cuda --gpu

With EMULATED_BACKWARDS set, blocks and threads take their turns in the opposite order. With
EMULATED_SANITIZER set, AddressSanitizer watches the kernels' global and static shared memory.
"""

import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def _sanitizer():
    """Python is not built with it, so its library must be loaded first, and then that of C++."""
    paths = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return {"LD_PRELOAD": " ".join(paths), "ASAN_OPTIONS": "detect_leaks=0"}


def environment(scratch):
    """The variables under which gpuseg finds an emulated card."""
    Path(scratch).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as build:
        library = Path(build, "libcuda.so.1")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, HERE / "driver.c"], check=True)
        library.replace(Path(scratch, library.name))

    def before(name, folder):
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    return {
        **os.environ,
        **(_sanitizer() if os.environ.get("EMULATED_SANITIZER") else {}),
        "GPUSEG_COMPILER": str(HERE / "bin/nvcc"),
        "PYTHONPATH": before("PYTHONPATH", HERE / "site"),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", scratch),
        "GPUSEG_CACHE": str(Path(scratch, "cache")),
    }
