"""The kernel cache, with an nvcc that only counts its calls."""

import os
import subprocess
import sys

import pytest

from gpuseg.compute.layouts import Unit
from gpuseg.cuda import compiler, compilers
from gpuseg.cuda.compiler import Target
from gpuseg.errors import DeviceError, UsageError

TARGET = Target(90, 13000)
UNIT = Unit("pixels/draw", ("RADIUS=1",))
NVCC = """#!/bin/sh
case $1 in
  --version) echo "release 13.0"; exit ;;
  --list-gpu-code) echo sm_75 sm_90; exit ;;
esac
echo call >> "$(dirname "$0")/calls"
flags=
until [ "$1" = -o ]; do flags="$flags $1"; shift; done
echo "$flags" > "$2"
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    (tmp_path / "nvcc").write_text(NVCC)
    (tmp_path / "nvcc").chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("GPUSEG_COMPILER", str(tmp_path / "nvcc"))
    monkeypatch.setattr(compilers, "installed", compilers.installed.__wrapped__)
    monkeypatch.setenv("GPUSEG_CACHE", str(tmp_path / "cache"))
    return lambda: len((tmp_path / "calls").read_text().split())


def test_only_the_first_use_compiles_and_says_so(calls, caplog):
    caplog.set_level("WARNING", "gpuseg")
    first = compiler.cubins([UNIT], TARGET)
    assert b"-arch=sm_90 -DRADIUS=1" in first[0] and "compiling" in caplog.text
    caplog.clear()
    assert compiler.cubins([UNIT], TARGET) == first and calls() == 1 and not caplog.text


def test_another_card_macro_or_source_compiles_again(calls, monkeypatch):
    compiler.cubins([UNIT, Unit("pixels/draw", ("RADIUS=2",))], TARGET)
    compiler.cubins([UNIT], Target(75, 13000))
    monkeypatch.setattr(compiler, "_source_digest", lambda: "edited")
    compiler.cubins([UNIT], TARGET)
    assert calls() == 4


def test_an_edit_in_a_subfolder_changes_the_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "source_folder", lambda: tmp_path)
    (tmp_path / "pixels").mkdir()
    digests = set()
    for text in "one", "other":
        (tmp_path / "pixels" / "window.cuh").write_text(text)
        digests.add(compiler._source_digest.__wrapped__())
    assert len(digests) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], bytes.upper])
def test_a_damaged_entry_is_replaced(calls, tmp_path, damage):
    good = compiler.cubins([UNIT], TARGET)
    (entry,) = (tmp_path / "cache").glob("*.bin")
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiler.cubins([UNIT], TARGET) == compiler.cubins([UNIT], TARGET) == good
    assert calls() == 2


def test_an_unwritable_home_compiles_each_time_and_says_why(calls, tmp_path, monkeypatch, caplog):
    caplog.set_level("WARNING", "gpuseg")
    monkeypatch.delenv("GPUSEG_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "calls"))  # Not even root can write below a file.
    assert compiler.cubins([UNIT], TARGET) == compiler.cubins([UNIT], TARGET)
    assert calls() == 2 and "set GPUSEG_CACHE" in caplog.text


def test_parallel_processes_share_a_cache(tmp_path):
    script = f"from gpuseg.cuda.compiler import *; print(cubins([{UNIT}], {TARGET}))"
    children = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
        for _ in range(6)
    ]
    assert {child.communicate()[0] for child in children} == {
        f"{compiler.cubins([UNIT], TARGET)}\n"
    }
    assert len(list((tmp_path / "cache").glob("*.bin*"))) == 1


def test_another_version_of_the_compiler_compiles_again(calls, tmp_path):
    compiler.cubins([UNIT], TARGET)
    (tmp_path / "nvcc").write_text(NVCC.replace("13.0", "12.10"))
    compiler.cubins([UNIT], TARGET)
    assert calls() == 2


def test_a_toolkit_that_is_replaced_behind_a_script_fills_no_cache(calls, tmp_path):
    (tmp_path / "nvcc").write_text(NVCC.replace('echo "release 13.0"', 'cat "$0.version"'))
    (tmp_path / "nvcc.version").write_text("release 12.4")
    compiler.cubins([UNIT], older := Target(90, 12040))
    (tmp_path / "nvcc.version").write_text("release 13.0")
    with pytest.raises(DeviceError, match=r"nvcc 13\.0 is too new"):
        compiler.cubins([Unit("pixels/draw", ("RADIUS=2",))], older)
    assert calls() == 1


def test_a_compiler_that_the_driver_cannot_run_is_not_used(calls):
    with pytest.raises(DeviceError, match=r"nvcc 13\.0 is too new .* CUDA 12\.4"):
        compiler.cubins([UNIT], Target(90, 12040))
    assert calls() == 0


def test_a_library_without_nvrtcs_functions_is_passed_over(tmp_path, monkeypatch):
    library = tmp_path / "libnvrtc.so.10"
    subprocess.run(["gcc", "-shared", "-xc", os.devnull, "-o", library], check=True)
    monkeypatch.setenv("GPUSEG_COMPILER", str(library))
    with pytest.raises(UsageError, match="no nvcc or NVRTC that runs"):
        compilers.installed()
    monkeypatch.delenv("GPUSEG_COMPILER")
    monkeypatch.setattr(compilers, "_candidates", lambda: [library, tmp_path / "nvcc"])
    assert [*map(str, compilers.installed())] == ["nvcc 13.0"]


def test_failures_name_their_cause(tmp_path, monkeypatch):
    (tmp_path / "nvcc").write_text(NVCC.replace("flags=\n", "echo 'nvcc fatal: No g++'; exit 1\n"))
    with pytest.raises(DeviceError, match="No g"):
        compiler.cubins([UNIT], TARGET)
    monkeypatch.setattr(compilers, "installed", list)
    with pytest.raises(DeviceError, match="neither NVRTC nor nvcc"):
        compiler.cubins([UNIT], TARGET)


def test_the_first_compiler_names_a_users_mistake(tmp_path, monkeypatch):
    """A later one may stop sooner, at a header that only it lacks."""
    both = []
    for name, cause in ("nvcc", "oops is undefined"), ("second", "cannot open map"):
        said = f"echo 'mine.cu(1): error: {cause}'; exit 1\n"
        (tmp_path / name).write_text(NVCC.replace("flags=\n", said))
        (tmp_path / name).chmod(0o755)
        both.append(compilers.Compiler(tmp_path / name, 13000, (90,)))
    monkeypatch.setattr(compilers, "installed", lambda: both)
    with pytest.raises(UsageError, match="oops"):
        compiler.cubins([UNIT._replace(given_source="oops")], TARGET)
