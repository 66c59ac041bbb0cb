"""Builds the compiled CPU loops. The rest of the package is described in setup.cfg."""

import os
from glob import glob

from setuptools import Extension, setup

# Fused multiply-add would round scores otherwise than NumPy and the kernels do.
GNU_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-pthread"]
GNU_FLAGS += ["-fstrict-overflow", "-fno-wrapv"]  # Python's own wrapping ints hinder vectorising.

setup(
    ext_modules=[
        Extension(
            "gpuseg.system._loops",
            sorted(glob("loops/**/*.cpp", recursive=True)),
            depends=glob("loops/**/*.h", recursive=True) + glob("kernels/**/*.cuh", recursive=True),
            extra_compile_args=["/std:c++17", "/O2"] if os.name == "nt" else GNU_FLAGS,
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            optional=True,  # Without a compiler, NumPy does the work.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
