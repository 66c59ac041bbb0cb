"""`python -m tests.cuda.compile_all sm_90 ...` compiles every kernel, with warnings as errors."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from gpuseg.cuda import compiler
from gpuseg.cuda.compiler import Unit
from gpuseg.errors import DeviceError
from gpuseg.optimisers import OPTIMISERS
from gpuseg.problems import FUNCTIONS
from gpuseg.problems.request import job_for

# For each file that takes macros, enough settings to reach all of its code.
WINDOWS = [(f"RADIUS={radius}",) for radius in (0, 1, 15)]
JOBS = [
    *(job_for("sphere", dim=5, search=name) for name in OPTIMISERS),
    *(
        job_for(function, dim=40, search=name, precision="float32")
        for function, name in zip(itertools.cycle(FUNCTIONS), OPTIMISERS)
    ),
    job_for("griewank", dim=1000),
    job_for("floudas"),
]
MACROS = {
    "histogram": WINDOWS,
    "label": WINDOWS,
    "label_classes": WINDOWS,
    "levels": [(f"SAMPLE={name}",) for name in ("u8", "i32", "f16", "f64")],
    "search": [
        (*OPTIMISERS["pso"].macros, "CLASSES=16"),
        *((*optimiser.macros, "CLASSES=2") for optimiser in OPTIMISERS.values()),
    ],
    "optimize": [job.macros for job in JOBS],
}


def main(architectures):
    nvcc = compiler.find_nvcc() or sys.exit("nvcc was not found")
    stems = sorted(path.stem for path in compiler.source_folder().glob("*.cu"))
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
