"""Builds the compiled CPU loops. The rest of the package is described in setup.cfg."""

import os
import re
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Fused multiply-add would round scores otherwise than NumPy and the kernels do.
GNU_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-pthread"]
GNU_FLAGS += ["-fstrict-overflow", "-fno-wrapv"]  # Python's own wrapping ints hinder vectorising.
GNU_FLAGS += ["-Wno-unknown-pragmas"]


def list_optimisers() -> Path:
    """Return a source file that compiles each optimiser of the registry for the host."""
    registry = Path("gpuseg/optimisation/registry.py").read_text("utf-8")
    stems = [name.replace("-", "_") for name in re.findall(r'Optimiser\(\s*"(.+?)"', registry)]
    text = '#include "loops/search/optimisers.h"\n'
    text += "".join(f'#include "kernels/optimisers/{stem}.cuh"\n' for stem in stems)
    types = ", ".join(stem.title().replace("_", "") for stem in stems)
    for real in "double", "float":
        text += f"const AnyOptimiser<{real}> *every_optimiser({real})\n"
        text += f"{{ return AnyOptimiser<{real}>::list<{types}>(); }}\n"
    source = Path("build", "optimisers.cpp")
    source.parent.mkdir(exist_ok=True)
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return source


class BuildWithStages(build_ext):
    def build_extension(self, extension):
        """Compile each .cu file that declares a stage, under a name that compilers take for C++."""
        folder = Path(self.build_temp, "stages")
        folder.mkdir(parents=True, exist_ok=True)
        for stage in sorted(Path("kernels").rglob("*.cu")):
            if "\nSTAGE(" in stage.read_text("utf-8"):
                wrapper = folder / f"{stage.parent.name}_{stage.stem}.cpp"
                text = f'#include "{stage.as_posix()}"\n'
                if not wrapper.exists():
                    wrapper.write_text(text)
                extension.sources.append(os.fspath(wrapper))
        extension.sources.append(os.fspath(list_optimisers()))
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": BuildWithStages},
    ext_modules=[
        Extension(
            "gpuseg.system._loops",
            sorted(glob("loops/**/*.cpp", recursive=True)),
            depends=glob("loops/**/*.h", recursive=True) + glob("kernels/**/*.cu*", recursive=True),
            include_dirs=["."],
            extra_compile_args=["/std:c++17", "/O2"] if os.name == "nt" else GNU_FLAGS,
            define_macros=[("Py_LIMITED_API", "0x030B0000"), ("ON_HOST", None)],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
