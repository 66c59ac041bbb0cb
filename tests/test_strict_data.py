"""With `--strict-data`, no test of the public data is skipped unnoticed."""

import os
import subprocess
import sys

import pytest

from tests.data import ROOT

MODULE = """
import pytest
{}
@pytest.mark.needs_data("{}")
def test_with_data(): {}
def test_without(): pytest.skip()
"""
LACKING = "pytest.importorskip('no_such_library')"


@pytest.mark.parametrize(
    ("parts", "data", "is_strict", "summary"),
    [
        (("", "there", "pass"), ".", True, "1 passed, 1 skipped"),
        (("", "missing", "pass"), ".", True, "1 skipped, 1 error"),
        (("", "there", LACKING), ".", True, "1 failed, 1 skipped"),
        ((LACKING, "there", "pass"), ".", True, "1 error"),
        (("", "there", "pass"), "nowhere", True, "2 skipped"),
        (("", "missing", "pass"), ".", False, "2 skipped"),
    ],
)
def test_a_skip_fails_only_where_the_data_is(parts, data, is_strict, summary, tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "test_it.py").write_text(MODULE.format(*parts))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", tmp_path]
    command += ["--strict-data"] * is_strict
    variables = os.environ | {"GPUSEG_DATA": str(tmp_path / data)}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(f"{summary} in ")
