"""Compiles kernels once for each kind of card, source and compiler, and caches them."""

import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from gpuseg.compute.layouts import Unit
from gpuseg.cuda import cache, compilers
from gpuseg.cuda.compilers import Compiler, Target
from gpuseg.errors import DeviceError, GpusegError, UsageError

# Without fused multiply-add, float64 scores and moves round exactly as on the host.
FLAGS = ("-std=c++17", "--fmad=false")


@functools.cache
def source_folder() -> Path:
    """Return the kernels' folder: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(source_folder().rglob("*.cu*")):
        digest.update(f"{path.parent.name}/{path.name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def cubins(units: Sequence[Unit], target: Target) -> list[bytes]:
    """Return each unit's machine code from the cache, compiling the missing ones side by side."""
    found = {unit: code for unit in units if (code := _cached(unit, target))}
    if missing := [unit for unit in units if unit not in found]:
        import logging
        from concurrent.futures import ThreadPoolExecutor

        from gpuseg.cuda import remedies

        compilers.examine_again()
        if not (suited := compilers.suited(target)):
            raise DeviceError("{} ({})".format(*remedies.compiler_gap(target)))
        logging.getLogger("gpuseg").warning(
            "gpuseg: compiling kernels for sm_%s; %s",
            target.capability,
            "this happens once" if cache.is_writable() else f"to keep them, {remedies.CACHE}",
        )
        with ThreadPoolExecutor() as pool:
            compiled = pool.map(lambda unit: _compile_and_store(suited, unit, target), missing)
            found |= zip(missing, compiled, strict=True)
    return [found[unit] for unit in units]


def _cached(unit: Unit, target: Target) -> bytes | None:
    entries = (cache.load(_entry_name(unit, target, each)) for each in compilers.suited(target))
    return next(filter(None, entries), None)


def _compile_and_store(suited: list[Compiler], unit: Unit, target: Target) -> bytes:
    """Compile and cache a unit. Try each compiler, as nvcc may lack a usable host compiler."""
    failures = []
    for compiler in suited:
        try:
            code, _ = compile_unit(compiler, unit, target.capability)
        except GpusegError as failure:
            failures.append(failure)
        else:
            cache.store(_entry_name(unit, target, compiler), code)
            return code
    raise next((each for each in failures if isinstance(each, UsageError)), failures[0])


def compile_unit(compiler: Compiler, unit: Unit, capability: int) -> tuple[bytes, str]:
    """Compile a unit, and return its cubin and the compiler's warnings."""
    source = source_folder() / f"{unit.stem}.cu"
    macros = [*unit.macros, *["GIVEN_SOURCE"] * bool(unit.given_source)]
    flags = [*FLAGS, f"-I{source_folder()}", f"-arch=sm_{capability}"]
    flags += [f"-D{macro}" for macro in macros]
    text = f'#include "{source}"\n#line 1 "layouts.py"\n{unit.checks}{unit.given_source}'
    try:
        code, said = compiler.run(text, flags)
    except OSError as error:
        raise DeviceError(f"{compiler} could not be run ({error})") from error
    if code is not None:
        return code, said
    lines = said.splitlines()
    cause = next((line for line in lines if "error" in line or "fatal" in line), lines[0])
    failure = _given_source_error(unit, lines) or DeviceError(
        f"{compiler} could not compile {source.name} for sm_{capability} ({cause})"
    )
    failure.add_note(said)
    raise failure


def _given_source_error(unit: Unit, lines: list[str]) -> GpusegError | None:
    """Return the first error if it is in a user's code, whose #line markers name its file."""
    if not unit.given_source:
        return None
    for line in lines:
        if found := re.match(r"(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): [a-z ]*error[^:]*: (.*)", line):
            path, line_number, cause = found[1], found[2] or found[3], found[4]
            if not path.lower().endswith(".cu") or Path(path).is_relative_to(source_folder()):
                break
            return UsageError(f"{path}:{line_number}: {cause}")
        if found := re.match(r"At end of source: error: (.*)", line):
            return UsageError(f"the .cu file ends too soon: {found[1]}")
        if found := re.match(r"ptxas.*: (Unresolved .*|.*uses too much .*)", line):
            return UsageError(f"the .cu file does not link: {found[1]}")
    return None


def _entry_name(unit: Unit, target: Target, compiler: Compiler) -> str:
    key = cache.key(unit, target, FLAGS, _source_digest())
    maker = str(compiler).replace(" ", "")
    return f"{unit.stem.replace('/', '-')}-sm_{target.capability}-{key}-{maker}.bin"
