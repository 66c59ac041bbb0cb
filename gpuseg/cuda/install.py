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
from gpuseg.cuda.compilers import OLDEST_CARD, OLDEST_CUDA, Target, dotted
from gpuseg.errors import DeviceError

_NEWEST_CUDA, _LAST_OF_12 = 13990, 12090
_OLDEST_CARD_OF_13 = 75


def target_gap(target: Target) -> tuple[str, str] | None:
    """A cause and its remedy, if no compiler could serve this card and driver."""
    if target.capability < OLDEST_CARD:
        cause = f"compute capability {target.capability / 10} is below {OLDEST_CARD / 10}"
        return cause, "use a Volta card or a later one"
    if target.driver_version < OLDEST_CUDA:
        cause = f"the driver runs only CUDA {dotted(target.driver_version)}"
        return cause, f"install a driver that runs CUDA {dotted(OLDEST_CUDA)} or later"
    return None


def compiler_gap(target: Target) -> tuple[str, str]:
    """Why no installed compiler suits, and the remedy."""
    if gap := target_gap(target):
        return gap
    objections = dict.fromkeys(each.objection(target) or "" for each in compilers.installed())
    cause = "; ".join(objections) or "neither NVRTC nor nvcc was found"
    if os.environ.get("GPUSEG_COMPILER"):
        return cause, "unset GPUSEG_COMPILER"
    return cause, f'{driver.python()} -m pip install "{nvrtc_wheel(target)}"'


def nvrtc_wheel(target: Target) -> str:
    newest = _NEWEST_CUDA if target.capability >= _OLDEST_CARD_OF_13 else _LAST_OF_12
    return _wheel("nvrtc", min(target.driver_version, newest))


def header_wheels(driver_version: int) -> list[str]:
    """No newer than the driver, or PyCUDA would ask it for functions that it lacks."""
    version = min(driver_version, _NEWEST_CUDA)
    # The profiler's header changes only with the major version, and 11.7 has no wheel of it.
    return [_wheel("runtime", version), _wheel("profiler-api", version // 1000 * 1000 + 990)]


def _wheel(part: str, version: int) -> str:
    """The latest one that is no newer than `version`."""
    major, minor = divmod(version // 10, 100)
    name = f"nvidia-cuda-{part}" + f"-cu{major}" * (major < 13)
    return f"{name}>={major},<{major}.{minor + 1}"


def build_pycuda(driver_version: int, scratch: Path) -> Path:
    """Returns the wheel. PyPI has only PyCUDA's source, whose defaults expect a toolkit."""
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
    """Whether anything was lacking."""
    target = Target(driver.capability(0), driver.version())
    if gap := target_gap(target):
        raise DeviceError("{} ({})".format(*gap))
    if lacks_compiler := all(each.objection(target) for each in compilers.installed()):
        print(f"Installing {nvrtc_wheel(target)}, to compile the kernels.", flush=True)
        _pip("install", nvrtc_wheel(target))
    try:
        driver.check_available(0)
    except DeviceError:
        if os.name == "nt" or not shutil.which("g++"):
            raise DeviceError(f"PyCUDA cannot be built here ({driver.pycuda_remedy()})") from None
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
