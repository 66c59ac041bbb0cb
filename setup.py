"""Builds the compiled loops, with the machine's C++ compiler or else with zig.

The rest of the package is described in setup.cfg.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import zlib
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

ZIGLANG = "ziglang>=0.17.1,<0.18"  # As in the `dev` extra. Its options change between versions.
ZIG = [sys.executable, "-m", "ziglang"]

# The platform tag of a wheel to build for any machine of that kind, which only zig can do.
WHEEL_PLATFORM = os.getenv("GPUSEG_PLATFORM")
PLATFORM = WHEEL_PLATFORM or sysconfig.get_platform().replace("universal2", platform.machine())
FOR_WINDOWS, FOR_MACOS = PLATFORM.startswith("win"), PLATFORM.startswith("macosx")

FLAGS = ["-std=c++17", "-O3", "-g0", "-Wall", "-fPIC", "-pthread", "-fvisibility=hidden"]
# Fused multiply-add would round otherwise than the card does.
FLAGS += ["-fno-fast-math", "-ffp-contract=off", "-fno-trapping-math", "-DON_HOST", "-I."]
FLAGS += ["-fno-math-errno"]  # Or no loop with a root is vectorised.
FLAGS += ["-Wno-unknown-pragmas"]  # The kernels' own.
# What `flatten` leaves outside does not get the wide vectors. Clang's inlines only one level, and
# GCC's stops at a function that it has cloned.
CLANG_FLAGS = ["-mllvm", "-inline-threshold=20000"]
CLANG_FLAGS += ["-mllvm", "-x86-cmov-converter=false"]  # It turns `max` of pixels into a branch.
CLANG_FLAGS += ["-Wno-pass-failed", "-Wno-parentheses", "-Wno-bool-operation"]  # `|` is meant.
GCC_FLAGS = ["-fno-ipa-cp", "-fno-ipa-sra"]
GCC_FLAGS += ["-fno-thread-jumps", "-fno-tree-pre"]  # These turn a clamp into branches.
# A compiler that can link this can build the loops: GCC from 11 on, or Clang from 14.
PROBE = """#include <charconv>
#include <thread>
int main(int, char **words) {
    std::thread([] {}).join();
    std::to_chars(*words, *words, __builtin_bit_cast(float, 0), std::chars_format::fixed);
}"""


def run(*command: str | Path) -> str:
    """Return what a step of the build prints, or end the build if it fails."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompileError(
            f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}\n"
            f"gpuseg could not be built, because the command above failed (code {done.returncode})."
            " Mend what it names, or install a ready-built wheel, or choose another compiler: "
            "set CXX to g++ or clang++, or to zig for one that pip fetches. See docs/install.md."
        )
    return done.stdout + done.stderr


def own_compiler() -> list[str] | None:
    """Return the machine's compiler, if it has one that works and may be used."""
    chosen = os.getenv("CXX")
    if WHEEL_PLATFORM or FOR_WINDOWS or chosen == "zig":
        return None
    with TemporaryDirectory() as folder:
        (source := Path(folder, "probe.cpp")).write_text(PROBE)
        for compiler in map(shlex.split, [chosen] if chosen else ["g++", "clang++"]):
            try:
                run(*compiler, *FLAGS, source, "-o", source.with_suffix(""))
            except (OSError, CompileError):
                continue
            return compiler + shlex.split(f"{os.getenv('CXXFLAGS', '')} {os.getenv('LDFLAGS', '')}")
    return None


def zig_compiler() -> list[str]:
    """Return zig's compiler, set for the oldest processors and systems of the platform."""
    if not (processor := re.search("(x86_64|amd64)|aarch64|arm64", PLATFORM)):
        raise CompileError(f"on {PLATFORM}, gpuseg needs g++ or clang++ and a 64-bit Python.")
    if not find_spec("ziglang"):
        raise CompileError(
            "gpuseg needs zig to be built here, since there is no working g++ or clang++ for "
            f'{PLATFORM}. Install it with: "{sys.executable}" -m pip install "{ZIGLANG}"'
        )
    is_musl = "musl" in (WHEEL_PLATFORM or sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    linux = "linux-musl" if is_musl else "linux-gnu.2.17"
    system = "windows-gnu" if FOR_WINDOWS else "macos" if FOR_MACOS else linux
    return [*ZIG, "c++", "-target", f"{'x86_64' if processor[1] else 'aarch64'}-{system}", "-s"]


def list_optimisers() -> Path:
    """Return a source file that compiles each optimiser of the registry for the host."""
    registry = Path("gpuseg/optimisation/registry.py").read_text("utf-8")
    stems = [name.replace("-", "_") for name in re.findall(r'Optimiser\(\s*"(.+?)"', registry)]
    types = ", ".join(stem.title().replace("_", "") for stem in stems)
    text = "".join(f'#include "kernels/optimisers/{stem}.cuh"\n' for stem in ["trials", *stems])
    for real in "double", "float":
        text += f"const AnyOptimiser<{real}> *every_optimiser({real})"
        text += f" {{ return AnyOptimiser<{real}>::list<{types}>(); }}\n"
    source = Path("build", "optimisers.cpp")
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return source


def sources() -> list[Path]:
    """Return the loops, the kernels that declare a stage, and the optimisers."""
    kernels = Path("kernels").rglob("*.cu")
    stages = [path for path in kernels if "\nSTAGE(" in path.read_text("utf-8")]
    return sorted([*Path("loops").rglob("*.cpp"), *stages, list_optimisers()])


def is_current(product: Path) -> bool:
    """Tell whether an object file is newer than all that the compiler read for it."""
    try:
        _, *read = product.with_suffix(".d").read_text().replace("\\\n", "").split()
        return max(map(os.path.getmtime, read)) < product.stat().st_mtime
    except (OSError, ValueError):
        return False


def compile_source(compiler: list[str], source: Path, folder: Path) -> Path:
    """Return the source's object file, which is compiled only if it is out of date."""
    product = folder / f"{'_'.join(source.parts)}.o"
    if not is_current(product):
        outputs = "-o", product, "-MMD", "-MF", product.with_suffix(".d")
        sys.stderr.write(run(*compiler, "-c", "-x", "c++", source, *outputs))
    return product


def linkage(folder: Path) -> list[str | Path]:
    """Return the linker's arguments that tell the module where to find functions when it loads."""
    if FOR_MACOS:
        return ["-undefined", "dynamic_lookup"]
    if not FOR_WINDOWS:
        return ["-Wl,-Bsymbolic"]  # Or zig's C++ library would mix with one that is loaded already.
    declared = Path("loops/stable_abi.h").read_text("utf-8")
    names = re.findall(r"\b(_?Py\w+)(?=\(|, \*Py|;)", declared[declared.index("\nFROM_PYTHON") :])
    exports, library = folder / "python3.def", folder / "python3.lib"
    exports.write_text("\n".join(["LIBRARY python3.dll", "EXPORTS", *names]))
    machine = "arm64" if "arm64" in PLATFORM else "i386:x86-64"
    run(*ZIG, "dlltool", "-m", machine, "-d", exports, "-l", library)
    return [library]


class BuildLoops(build_ext):
    def get_ext_filename(self, name: str) -> str:
        return os.path.join(*name.split(".")) + (".pyd" if FOR_WINDOWS else ".abi3.so")

    def build_extension(self, extension: Extension) -> None:
        compiler = [*(own_compiler() or zig_compiler()), *FLAGS]
        version = run(*compiler, "--version")
        tuned = compiler + (CLANG_FLAGS if "clang" in version else GCC_FLAGS)
        folder = Path("build", f"loops-{zlib.crc32(repr([tuned, version]).encode()):08x}")
        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda path: compile_source(tuned, path, folder), sources()))
        linked = folder / "_loops"
        run(*compiler, "-shared", *objects, *linkage(folder), "-o", linked)
        module = Path(self.get_ext_fullpath(extension.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        self.move_file(os.fspath(linked), os.fspath(module))


if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("gpuseg needs the usual CPython, with the GIL. Install it with such a Python.")

# A folder that was kept would ship deleted files, and other platforms' modules.
with TemporaryDirectory() as staging:
    setup(
        # pip runs egg_info to ask what the build needs. At other times setuptools would fetch it.
        setup_requires=[ZIGLANG] if "egg_info" in sys.argv and not own_compiler() else [],
        cmdclass={"build_ext": BuildLoops},
        ext_modules=[Extension("gpuseg.system._loops", [], py_limited_api=True)],
        options={
            "build": {"build_lib": staging},
            "bdist_wheel": {"py_limited_api": "cp311", "plat_name": WHEEL_PLATFORM},
        },
    )
