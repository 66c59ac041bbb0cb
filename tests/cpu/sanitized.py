"""`python -m tests.cpu.sanitized` tests a copy of the loops that is built under the sanitizers."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.data import ROOT

# Without `flatten`, a loop is compiled once and not for each instruction set, which saves minutes.
FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -Dflatten=noinline"
TESTS = "tests/cpu", "tests/method/test_stages.py"
TESTS += "tests/objects/test_measuring.py", "tests/objects/test_splitting.py"
TESTS += "tests/reports/test_tables.py", "tests/scoring/test_score.py"
TESTS += "tests/release/test_seeded.py", "tests/method/test_classes.py"
TESTS += "tests/images/test_compiled_codecs.py", "tests/method/test_plates.py"


def main(arguments):
    def library(name):
        return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()

    with tempfile.TemporaryDirectory() as scratch:
        ignored = shutil.ignore_patterns(".*", "*.so", "build", "__pycache__")
        copy = shutil.copytree(ROOT, Path(scratch, "copy"), ignore=ignored)
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        flags = {"CXX": "g++", "CXXFLAGS": FLAGS}
        subprocess.run(build, cwd=copy, env=os.environ | flags, check=True)
        assert b"__asan_report" in next(copy.glob("gpuseg/system/*.so")).read_bytes()
        # Python is not built with the sanitizer, and never frees all that it takes.
        preloaded = f"{library('libasan.so')} {library('libstdc++.so')}"
        running = {"LD_PRELOAD": preloaded, "ASAN_OPTIONS": "detect_leaks=0"}
        test = [sys.executable, "-m", "pytest", "-s", *TESTS, *arguments]
        return subprocess.run(test, cwd=copy, env=os.environ | running).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
