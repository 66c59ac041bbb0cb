"""The toolkit's compiler, a program. It needs a host C++ compiler too."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


def version_and_capabilities(path: Path) -> list[int]:
    release = re.search(r"release (\d+)\.(\d+)", _call(path, "--version").stdout)
    if not release:
        raise OSError(f"{path} does not tell its version")
    codes = re.findall(r"sm_(\d+)", _call(path, "--list-gpu-code").stdout)
    return [1000 * int(release[1]) + 10 * int(release[2]), *map(int, codes)]


def run(path: Path, source: str, flags: Sequence[str]) -> tuple[bytes | None, str]:
    with tempfile.TemporaryDirectory() as scratch:
        output, whole = Path(scratch, "kernel.cubin"), Path(scratch, "unit.cu")
        whole.write_text(source, "utf-8", "replace")
        done = _call(path, "-cubin", *flags, "-o", output, whole)
        if done.returncode:
            return None, done.stdout.strip() or f"exit code {done.returncode}"
        return output.read_bytes(), done.stdout


def _call(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
