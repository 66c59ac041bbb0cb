"""`python -m tests.cuda.compile_all sm_90 ...` compiles every kernel, with warnings as errors."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from gpuseg.cuda import compiler
from gpuseg.cuda.compiler import Unit
from gpuseg.errors import DeviceError
from gpuseg.optimisation import FUNCTIONS
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.optimisation.request import budget_for

# For each file that takes macros, enough settings to reach all of its code.
WINDOWS = [(f"RADIUS={radius}",) for radius in (0, 1, 15)]
JOBS = [
    *(budget_for("sphere", dim=5, search=name) for name in OPTIMISERS),
    *(
        budget_for(function, dim=40, search=name, precision="float32")
        for function, name in zip(itertools.cycle(FUNCTIONS), OPTIMISERS)
    ),
    budget_for("griewank", dim=1000),
    budget_for("floudas"),
]
MACROS = {
    "pixels/histogram": WINDOWS,
    "pixels/draw": WINDOWS,
    "pixels/draw_classes": WINDOWS,
    "pixels/levels": [(f"SAMPLE={name}",) for name in ("u8", "i32", "f16", "f64")],
    "search/heuristic": [
        (*OPTIMISERS["pso"].macros, "CLASSES=16"),
        *((*optimiser.macros, "CLASSES=2") for optimiser in OPTIMISERS.values()),
    ],
    "functions/optimize": [job.macros for job in JOBS],
}


def main(architectures):
    nvcc = compiler.find_nvcc() or sys.exit("nvcc was not found")
    folder = compiler.source_folder()
    stems = sorted(str(path.relative_to(folder).with_suffix("")) for path in folder.rglob("*.cu"))
    units = [Unit(stem, macros) for stem in stems for macros in MACROS.get(stem, [()])]

    def build(job):
        try:
            compiler.compile_unit(nvcc, *job, "-Werror", "all-warnings")
        except DeviceError as error:
            print(error, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
            return False
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(build, [(unit, name) for unit in units for name in architectures]))
    print(f"compiled {sum(results)} of {len(results)} kernel builds")
    sys.exit(not all(results))


if __name__ == "__main__":
    main(sys.argv[1:])
