"""`python -m tests.wine` runs pytest in Windows Python under Wine, with the loops built for it."""

import os
import shutil
import subprocess
import sys
from distutils.core import run_setup
from pathlib import Path

from packaging.requirements import Requirement

from tests.data import ROOT

HOME = ROOT / "build" / "windows"
PYTHON = HOME / "python"
# pip judges markers by the Python that it runs in, so the two must have one version. For the same
# reason it misses the packages that only Windows needs.
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
WINDOWS_PACKAGES = "colorama", "tzdata"
COMPILER = "x86_64-w64-mingw32-g++-posix"
LOOPS = ROOT / "gpuseg" / "system" / "_loops.pyd"
WINE = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDEBUG": "-all",
    # Wine's own C runtime lacks functions that NumPy calls. Nothing needs .NET or a browser.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
    "WINEPATH": str(PYTHON / "Library" / "bin"),
    "LC_ALL": "C.UTF-8",  # Wine stores file names in the locale's encoding.
}


def is_current(product, sources):
    return product.exists() and all(
        product.stat().st_mtime >= Path(source).stat().st_mtime for source in sources
    )


def install_python(requirements):
    shutil.rmtree(PYTHON, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON, "--platform=win-64"]
    subprocess.run([*create, "-c", "conda-forge", f"python={VERSION}", "ucrt"], check=True)
    shutil.rmtree(PYTHON / "lib")  # micromamba puts pip there, which Wine could take for Lib.
    (PYTHON / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)  # Optional, and it crashes Wine 8.
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    wheels = ["--platform=win_amd64", f"--python-version={VERSION}", "--only-binary=:all:"]
    target = ["--target", PYTHON / "Lib" / "site-packages", "--no-warn-conflicts"]
    subprocess.run([*install, *wheels, *target, *requirements], check=True)


def on_windows(requirements):
    """Those that apply there, without their markers."""
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"sys_platform": "win32"}):
            yield f"{each.name}{each.specifier}"


def build_loops(extension):
    """Held to standard C++, which is the nearest that GCC comes to Microsoft's compiler."""
    macros = [f"-D{name}={value}" for name, value in extension.define_macros]
    flags = [*extension.extra_compile_args, *macros, "-pedantic-errors", "-shared", "-static"]
    python = ["-isystem", PYTHON / "include", PYTHON / "python3.dll"]
    subprocess.run([COMPILER, *flags, *extension.sources, *python, "-o", LOOPS], check=True)


def run_tests(arguments):
    """Through a pipe, since Windows Python cannot start with a Unix file as its output."""
    test = ["wine", PYTHON / "python.exe", "-m", "pytest", *arguments]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(test, env=os.environ | WINE, **streams) as tests:
        while said := tests.stdout.read1():
            sys.stdout.buffer.write(said)
            sys.stdout.flush()
    return tests.returncode


def main(arguments):
    os.chdir(ROOT)
    if missing := [name for name in ("wine", "micromamba", COMPILER) if not shutil.which(name)]:
        return f"Not on PATH: {', '.join(missing)}. See docs/windows.md."
    project = run_setup("setup.py", stop_after="config")
    if not is_current(ready := HOME / "ready", ["setup.cfg"]):
        wanted = on_windows([*project.install_requires, *project.extras_require["dev"]])
        install_python([*wanted, *WINDOWS_PACKAGES, "pip"])
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=os.environ | WINE, check=True)
        ready.touch()
    (extension,) = project.ext_modules
    if not is_current(LOOPS, extension.sources + extension.depends):
        build_loops(extension)
    return run_tests(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
