"""NVIDIA's run-time compiler, a library.

It is called through ctypes, because NVIDIA's bindings choose one version for the whole process.
"""

import ctypes
import functools
import os
from collections.abc import Sequence
from ctypes import byref
from pathlib import Path

# NVRTC has no system headers. kernels/nvrtc.cuh gives what a problem would want from these.
_STOOD_IN_FOR = [
    form.format(name).encode()
    for name in ("float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
    for form in ("{}.h", "c{}")
] + [b"cuda_runtime.h"]
_FLAGS = "--device-as-default-execution-space", "--pre-include=nvrtc.cuh"


@functools.cache
def _library(path: Path) -> ctypes.CDLL:
    # NVRTC asks for this part by name, and a wheel's folder is not on the loader's path.
    for builtins in path.parent.glob("*nvrtc-builtins*"):
        if builtins.suffix != ".a" and ".alt" not in builtins.name:
            ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(path))


def version_and_capabilities(path: Path) -> list[int]:
    library = _library(path)
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(byref(major), byref(minor))
    library.nvrtcGetNumSupportedArchs(byref(count))
    library.nvrtcGetSupportedArchs(capabilities := (ctypes.c_int * count.value)())
    return [1000 * major.value + 10 * minor.value, *capabilities]


def run(path: Path, source: str, flags: Sequence[str]) -> tuple[bytes | None, str]:
    library, program = _library(path), ctypes.c_void_p()

    def fetch(part: str) -> bytes:
        getattr(library, f"nvrtcGet{part}Size")(program, byref(size := ctypes.c_size_t()))
        data = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{part}")(program, data)
        return data.raw

    names, contents = _strings(_STOOD_IN_FOR), _strings([b"\n"] * len(_STOOD_IN_FOR))
    text = source.encode("utf-8", "replace")
    library.nvrtcCreateProgram(byref(program), text, b"unit", len(names), contents, names)
    try:
        options = _strings([os.fsencode(flag) for flag in (*flags, *_FLAGS)])
        status = library.nvrtcCompileProgram(program, len(options), options)
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        return (None, log or f"status {status}") if status else (fetch("CUBIN"), log)
    finally:
        library.nvrtcDestroyProgram(byref(program))


def _strings(values: Sequence[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*values)
