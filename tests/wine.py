"""`python -m tests.wine WHEEL ARGUMENTS...` tests a wheel in Windows Python under Wine."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from setuptools.config.setupcfg import read_configuration

from gpuseg.system import compiled
from tests.data import DATA, ROOT

# pip judges markers by the Python that it runs in, so the two must have one version. For the same
# reason it misses the packages that only Windows needs.
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
WINDOWS_PACKAGES = "colorama", "tzdata"
# Nothing of gpuseg is installed here, so checkouts can share it.
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", f"gpuseg-wine-{VERSION}")
PYTHON = HOME / "python"
WINE = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDEBUG": "-all",
    # Wine's own C runtime lacks functions that NumPy calls. Nothing needs .NET or a browser.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
    "WINEPATH": str(PYTHON / "Library" / "bin"),
    "LC_ALL": "C.UTF-8",  # Wine stores file names in the locale's encoding.
    "GPUSEG_DATA": str(DATA),
}


def requirements():
    """Return what the tests need on Windows, without markers."""
    options = read_configuration(ROOT / "setup.cfg")["options"]
    wanted = [*options["install_requires"], *options["extras_require"]["dev"]]
    return [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, [*wanted, *WINDOWS_PACKAGES, "pip"])
        if not each.marker or each.marker.evaluate({"sys_platform": "win32"})
        if each.name != "ziglang"  # It cannot compile under Wine 8.
    ]


def install_python(packages):
    """Install Windows Python with these packages, unless an earlier run has."""
    listed, text = HOME / "packages.txt", "\n".join(packages)
    if listed.exists() and listed.read_text() == text:
        return
    shutil.rmtree(HOME, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON, "--platform=win-64"]
    subprocess.run([*create, "-c", "conda-forge", f"python={VERSION}", "ucrt"], check=True)
    shutil.rmtree(PYTHON / "lib")  # micromamba puts pip there, which Wine could take for Lib.
    (PYTHON / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)  # Optional, and it crashes Wine 8.
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    wheels = ["--platform=win_amd64", f"--python-version={VERSION}", "--only-binary=:all:"]
    target = ["--target", PYTHON / "Lib" / "site-packages", "--no-warn-conflicts"]
    subprocess.run([*install, *wheels, *target, *packages], check=True)
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=os.environ | WINE, check=True)
    listed.write_text(text)


def wine(site, *command):
    """Run a command on the packages in `site`, and return what it printed. Exit if it fails."""
    # Through a pipe, since Windows Python cannot start with a Unix file as its output.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    variables, printed = os.environ | WINE | {"PYTHONPATH": site}, b""
    with subprocess.Popen(["wine", *command], cwd=site, env=variables, **streams) as process:
        while said := process.stdout.read1():
            sys.stdout.buffer.write(said)
            sys.stdout.flush()
            printed += said
    if process.returncode:
        sys.exit(process.returncode)
    return printed.decode(errors="replace")


def main(wheel, *arguments):
    if missing := [name for name in ("wine", "micromamba") if not shutil.which(name)]:
        sys.exit(f"Not on PATH: {', '.join(missing)}. See docs/install.md.")
    install_python(requirements())
    python = PYTHON / "python.exe", "-m"
    # The tests import the gpuseg that lies beside them, so a copy of them joins the wheel's.
    with tempfile.TemporaryDirectory() as site:
        install = "pip", "install", "--quiet", "--no-index", "--no-deps", "--target=."
        wine(site, *python, *install, Path(shutil.copy(wheel, site)).name)
        for name in "tests", "docs", "sample_images":
            shutil.copytree(ROOT / name, Path(site, name), ignore=shutil.ignore_patterns("*.pyc"))
        for name in ROOT / "pyproject.toml", ROOT / "LICENSE", *ROOT.glob("*.md"):
            shutil.copy(name, site)
        report = wine(site, "bin/gpuseg.exe", "doctor", "--device=cpu")
        if f"using {compiled.instructions} instructions" not in report:
            sys.exit(
                f"The wheel does not use {compiled.instructions}, as the build for Linux does."
            )
        wine(site, *python, "pytest", *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
