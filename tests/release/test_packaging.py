"""Installed outside the checkout, gpuseg has all its modules and kernels, and runs."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.data import ROOT, SAMPLES

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
WHERE = "from gpuseg.cuda import compiler; print(compiler.source_folder())"


def sources(folder):
    found = (
        path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".pyc", ".so")
    )
    return sorted(str(path.relative_to(folder)) for path in found)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's sources, with no build/ to ship deleted files."""
    folder = tmp_path_factory.mktemp("clone")
    for name in "gpuseg", "kernels", "loops":
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so")
        )
    for name in "setup.cfg", "setup.py", "MANIFEST.in", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", folder]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Sources", "--no-gpg-sign"]:
        subprocess.run([*git, *step], check=True)
    return folder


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
