"""The six CEC 2008 functions under the competition's rules, beside three of its entrants."""

import statistics
from collections.abc import Iterator

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.bench.optimising import Call, median_best, official_shift, warm_up
from gpuseg.optimisation import FUNCTIONS
from gpuseg.optimisation.registry import OPTIMISERS

# Mean errors at 100 dimensions, in the order of FUNCTIONS.
_PUBLISHED = {
    "MTS": (0.0, 1.4e-11, 5.2e-8, 0.0, 0.0, 0.0),
    "DMS-PSO": (0.0, 3.65, 283.0, 183.0, 0.0, 0.0),
    "EPUS-PSO": (0.747, 18.6, 4990.0, 471.0, 0.372, 2.06),
}


def run(settings: BenchSettings) -> Iterator[Table]:
    # The CPU takes its runs one after another.
    dim, runs = (2, 1) if settings.quick else (100, 25 if settings.on_gpu else 1)
    searches = ["cga"] if settings.quick else list(OPTIMISERS)
    problems: list[Call] = [
        {"problem": name, "dim": dim, "shift": official_shift(settings, name)} for name in FUNCTIONS
    ]
    warm_up(settings, [call | {"search": name} for call in problems for name in searches])
    rows: dict[str, Call] = {name: {"search": name} for name in searches}
    rows |= {f"{name}, polished": {"search": name, "polish": True} for name in searches}
    rows["polish alone"] = {"search": "cga", "polish": 1.0}

    shifts = "official" if all(call["shift"] for call in problems) else "built-in"
    title = f"error at {dim} dimensions: {runs} x {5000 * dim:,} evaluations, {shifts} shifts"
    means = Table(f"Mean {title}", ["search", *FUNCTIONS, "seconds"])
    medians = Table(f"Median {title}", ["search", *FUNCTIONS])
    for label, options in rows.items():
        found = [
            optimize(**call, **options, runs=runs, device=settings.device) for call in problems
        ]
        check(all(each.evaluations <= 5000 * dim for each in found), "the budget was exceeded")
        errors = (statistics.mean(run.best for run in each.runs) for each in found)
        means.rows.append([label, *errors, sum(each.seconds for each in found)])
        medians.rows.append([label, *map(median_best, found)])
    if not settings.quick:
        means.rows += [[f"{name}, published", *row, None] for name, row in _PUBLISHED.items()]
    yield means
    yield medians
