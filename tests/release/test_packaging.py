"""Installed outside the checkout, gpuseg has all its modules and kernels, and runs."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.command import invoke, white
from tests.data import ROOT, SAMPLES
from tests.systems import needs_posix, windows_only

BUILT = ".pyc", ".so", ".pyd"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
WHERE = "from gpuseg.cuda import compiler; print(compiler.source_folder())"


def sources(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in BUILT)
    return sorted(str(path.relative_to(folder)) for path in found)


def copy_sources(folder):
    """The working tree's, with no build/ to ship deleted files."""
    built = shutil.ignore_patterns("__pycache__", *(f"*{suffix}" for suffix in BUILT))
    for name in "gpuseg", "kernels", "loops":
        shutil.copytree(ROOT / name, folder / name, ignore=built)
    for name in "setup.cfg", "setup.py", "MANIFEST.in", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    copy_sources(folder := tmp_path_factory.mktemp("clone"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", folder]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Sources", "--no-gpg-sign"]:
        subprocess.run([*git, *step], check=True)
    return folder


@needs_posix("scripts")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs(clone, tmp_path, way, monkeypatch):
    if way == "git":  # And as if there were no compiler.
        monkeypatch.setenv("CC", "false"), monkeypatch.setenv("CXX", "false")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    source = f"git+{clone.as_uri()}"
    if way == "wheel":
        subprocess.run([*PIP, "wheel", *offline, "-w", tmp_path, clone], check=True)
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *offline, "--no-compile", "--target", site, source], check=True
    )
    kernels = [f"kernels/{name}" for name in sources(ROOT / "kernels")]
    assert sources(site / "gpuseg") == sorted(sources(ROOT / "gpuseg") + kernels)

    def run(*command):
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *sys.path[1:]])}
        merged = subprocess.STDOUT
        return subprocess.check_output(
            command, cwd=tmp_path, env=variables, text=True, stderr=merged
        ).strip()

    assert run(sys.executable, "-c", WHERE) == str(site / "gpuseg" / "kernels")
    run(site / "bin" / "gpuseg", "segment", SAMPLES / "text.png", "-o", "script.png")
    module = sys.executable, "-m", "gpuseg"
    summary = run(*module, "segment", SAMPLES / "text.png", "-o", "module.png", "--device=cpu")
    for said in summary, run(*module, "doctor", "--device=cpu"):
        assert ("loops are not built" in said) == (way == "git")
    assert (tmp_path / "script.png").read_bytes() == (tmp_path / "module.png").read_bytes()


@windows_only
def test_windows_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("DISTUTILS_USE_SDK", "1")  # Looks for the compiler on PATH alone.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    copy_sources(source := tmp_path / "source")
    site, offline = tmp_path / "site", ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*PIP, "install", *offline, "--target", site, source], check=True)
    command = [site / "bin" / "gpuseg.exe", "segment", SAMPLES / "t*.png", "-o", "numpy.png"]
    variables = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, check=True)
    assert b"loops are not built" in done.stderr
    invoke("segment", SAMPLES / "text.png", "-o", tmp_path / "loops.png")
    assert (white(tmp_path / "numpy.png") == white(tmp_path / "loops.png")).all()
