"""`python -m tests.cuda.compile_all 75 90 ...` compiles every kernel, and fails on any warning."""

import importlib
import itertools
import os
import pkgutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gpuseg.compute
import gpuseg.cuda
from gpuseg.compute.layouts import Unit
from gpuseg.cuda import compiler, compilers
from gpuseg.errors import DeviceError
from gpuseg.method.options import Options
from gpuseg.optimisation import FUNCTIONS
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.optimisation.request import budget_for
from tests.emulator import HERE


def every_unit():
    """As the launchers make them, with their checks, and with macros to reach all of the code."""
    sys.path.append(str(HERE / "site"))  # The launchers import PyCUDA, but nothing is launched.
    for package in gpuseg.compute, gpuseg.cuda:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            names = vars(importlib.import_module(module.name))
            yield from (value for value in names.values() if isinstance(value, Unit))

    from gpuseg.compute import levels
    from gpuseg.compute.search import exact, heuristic, runs, tables
    from gpuseg.cuda.functions import optimize
    from gpuseg.cuda.objects import labeller
    from gpuseg.cuda.pixels import draw, histogram

    for window in 1, 3, 31:
        yield from (histogram.unit(window), draw.unit(window, True), draw.unit(window, False))
    yield from map(levels.unit, map(np.dtype, ("u1", "i4", "f2", "f4", "f8")), (1, 16, 0, 0, 0))
    yield from map(labeller.intensities_unit, map(np.dtype, ("u2", "f4")))
    yield from (heuristic.unit("pso", classes) for classes in (16, 32))
    for unit in exact.UNIT, heuristic.POLISH, heuristic.unit("pso", 2), runs.unit("de"):
        yield tables.variant(unit, Options(criterion="kapur"))
    for function, name in zip(itertools.cycle(FUNCTIONS), OPTIMISERS):
        yield from (heuristic.unit(name, 2), runs.unit(name))
        yield optimize.unit(budget_for("sphere", dim=5, search=name))
        yield optimize.unit(budget_for(function, dim=40, search=name, precision="float32"))
    for precision in "float32", "float64":
        yield optimize.unit(budget_for("ackley", dim=200, topology="ring", precision=precision))
    yield from map(optimize.unit, [budget_for("griewank", dim=1000), budget_for("floudas")])


def main(capabilities):
    """Both have the same front end and assembler, so the slower one gets one architecture."""
    first_of_its_kind = {str(each).split()[0]: each for each in compilers.installed()[::-1]}
    if len(first_of_its_kind) < 2:
        sys.exit("this takes both NVRTC and nvcc")
    builds = [(first_of_its_kind["NVRTC"], capability) for capability in capabilities]
    builds.append((first_of_its_kind["nvcc"], 90))
    units, folder = set(every_unit()), compiler.source_folder()
    missed = set(folder.rglob("*.cu")) - {folder / f"{unit.stem}.cu" for unit in units}
    assert not missed, f"every_unit() has nothing for {missed}"

    def build(job):
        unit, (maker, capability) = job
        try:
            _, said = compiler.compile_unit(maker, unit, capability)
        except DeviceError as error:
            said = "\n".join([str(error), *getattr(error, "__notes__", [])])
        if said.strip():
            print(f"{unit.stem}, {maker}, sm_{capability}: {said}", file=sys.stderr)
        return not said.strip()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(build, itertools.product(units, builds)))
    print(f"compiled {sum(results)} of {len(results)} kernel builds")
    sys.exit(not all(results))


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])])
