"""`python -m gpuseg.cuda.install` adds what the GPU path lacks, from NVIDIA's wheels.

It needs the driver, pip and a C++ compiler, but no CUDA toolkit.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

from gpuseg.cuda import compilers, driver
from gpuseg.cuda.compilers import Target
from gpuseg.cuda.remedies import header_wheels, nvrtc_wheel, pycuda_remedy, target_gap
from gpuseg.errors import DeviceError


def build_pycuda(driver_version: int, scratch: Path) -> Path:
    """Build and return PyCUDA's wheel. PyPI has only source, whose defaults expect a toolkit."""
    _pip("install", "--no-deps", "--target", scratch / "headers", *header_wheels(driver_version))
    wanted = next(each for each in metadata.requires("gpuseg") or [] if each.startswith("pycuda"))
    _pip("download", "--no-deps", "--no-binary=pycuda", "--dest", scratch, wanted.split(";")[0])
    with tarfile.open(next(scratch.glob("pycuda-*.tar.gz"))) as archive:
        archive.extractall(scratch / "source", filter="data")
    (source,) = (scratch / "source").iterdir()
    # Only a toolkit has the name that the linker looks for. A stand-in names the driver's library.
    stand_in = "-shared", "-xc++", os.devnull, "-Wl,-soname,libcuda.so.1"
    subprocess.run(["g++", *stand_in, "-o", scratch / "libcuda.so"], check=True)
    settings = {
        "CUDA_ROOT": str(scratch),
        "CUDA_INC_DIR": [str(folder) for folder in scratch.glob("headers/nvidia/*/include")],
        "CUDA_ENABLE_CURAND": False,
        "CXXFLAGS": ["-g0"],
        "CUDADRV_LIB_DIR": [str(scratch)],
        "LDFLAGS": ["-Wl,--no-as-needed", f"-L{scratch}", "-lcuda"],
    }
    lines = [f"{name} = {value!r}\n" for name, value in settings.items()]
    (source / "siteconf.py").write_text("".join(lines), "utf-8")
    _pip("wheel", "--no-deps", "--wheel-dir", scratch, source)
    return next(scratch.glob("pycuda-*.whl"))


def _pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments]
    if subprocess.run(command).returncode:
        raise DeviceError(f"pip {arguments[0]} failed, as it says above")


def install() -> bool:
    """Install what the GPU path lacks, and return whether anything was lacking."""
    target = Target(driver.capability(0), driver.version())
    if gap := target_gap(target):
        raise DeviceError("{} ({})".format(*gap))
    if lacks_compiler := not compilers.suited(target):
        print(f"Installing {nvrtc_wheel(target)}, to compile the kernels.", flush=True)
        _pip("install", nvrtc_wheel(target))
    try:
        driver.check_available(0)
    except DeviceError:
        if os.name == "nt" or not shutil.which("g++"):
            raise DeviceError(f"PyCUDA cannot be built here ({pycuda_remedy()})") from None
        print("Building PyCUDA, which takes a few minutes.", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            wheel = build_pycuda(target.driver_version, Path(scratch))
            _pip("install", "--force-reinstall", "--no-deps", wheel)  # In place of a broken one.
            _pip("install", wheel)
        return True
    return lacks_compiler


if __name__ == "__main__":
    try:
        if install():  # Only a new process sees what was added.
            sys.exit(subprocess.call([sys.executable, "-m", "gpuseg", "doctor", "--device=cuda"]))
    except DeviceError as error:
        print(f"gpuseg will run on the CPU: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    print("The GPU has all that it needs.")
