"""`python -m tests.emulator MODULE ARGUMENTS...` runs a module with the emulated card."""

import hashlib
import os
import sys

from tests.emulator import HERE, environment

# Cached kernels depend on the emulator's own code too.
digest = hashlib.sha256((HERE / "cuda.h").read_bytes() + (HERE / "bin/nvcc").read_bytes())
digest.update(os.environ.get("EMULATED_SANITIZER", "").encode())
scratch = HERE.parents[1] / "build" / f"emulator-{digest.hexdigest()[:8]}"
os.execve(sys.executable, [sys.executable, "-m", *sys.argv[1:]], environment(scratch.resolve()))
