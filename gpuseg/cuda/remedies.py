"""What the GPU path lacks on this machine, and the command or wheel that would mend it."""

import os
import platform
import shutil
import sys

from gpuseg.cuda import compilers
from gpuseg.cuda.compilers import OLDEST_CARD, OLDEST_CUDA, Target, dotted
from gpuseg.system.interpreter import python

CACHE = "set GPUSEG_CACHE to a writable folder"
_NEWEST_CUDA, _LAST_OF_12 = 13990, 12090
_OLDEST_CARD_OF_13 = 75


def driver_remedy() -> str:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return "unset CUDA_VISIBLE_DEVICES"
    how = "Ubuntu: sudo ubuntu-drivers install; Docker: docker run --gpus all"
    if os.name == "nt":
        how = "from nvidia.com"
    elif "microsoft" in platform.release().lower():
        how = "in Windows, and none inside WSL; Docker: docker run --gpus all"
    return f"with an NVIDIA card, install its driver ({how}) until nvidia-smi lists it"


def pycuda_remedy() -> str:
    if os.name == "nt" or os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        return "conda install -c conda-forge pycuda"
    build = f"{python()} -m gpuseg.cuda.install"
    if shutil.which("g++"):
        return build
    return f"install g++ (Debian: apt install g++ python3-dev), then {build}"


def target_gap(target: Target) -> tuple[str, str] | None:
    """Return a cause and its remedy if no compiler could serve this card and driver, else None."""
    if target.capability < OLDEST_CARD:
        cause = f"compute capability {target.capability / 10} is below {OLDEST_CARD / 10}"
        return cause, "use a Volta card or a later one"
    if target.driver_version < OLDEST_CUDA:
        cause = f"the driver runs only CUDA {dotted(target.driver_version)}"
        return cause, f"install a driver that runs CUDA {dotted(OLDEST_CUDA)} or later"
    return None


def compiler_gap(target: Target) -> tuple[str, str]:
    """Return the reason why no installed compiler suits, and the remedy."""
    if gap := target_gap(target):
        return gap
    objections = dict.fromkeys(each.objection(target) or "" for each in compilers.installed())
    cause = "; ".join(objections) or "neither NVRTC nor nvcc was found"
    if os.environ.get("GPUSEG_COMPILER"):
        return cause, "unset GPUSEG_COMPILER"
    return cause, f'{python()} -m pip install "{nvrtc_wheel(target)}"'


def nvrtc_wheel(target: Target) -> str:
    newest = _NEWEST_CUDA if target.capability >= _OLDEST_CARD_OF_13 else _LAST_OF_12
    return _wheel("nvrtc", min(target.driver_version, newest))


def header_wheels(driver_version: int) -> list[str]:
    """List header wheels no newer than the driver, or PyCUDA would call functions that it lacks."""
    version = min(driver_version, _NEWEST_CUDA)
    # The profiler's header changes only with the major version, and 11.7 has no wheel of it.
    return [_wheel("runtime", version), _wheel("profiler-api", version // 1000 * 1000 + 990)]


def _wheel(part: str, version: int) -> str:
    """Return pip's requirement for the latest wheel of `part` that is no newer than `version`."""
    major, minor = divmod(version // 10, 100)
    name = f"nvidia-cuda-{part}" + f"-cu{major}" * (major < 13)
    return f"{name}>={major},<{major}.{minor + 1}"
