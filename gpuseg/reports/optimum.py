"""What `gpuseg optimize` tells: its summary, and a record for each run."""

import math
import statistics
from typing import Any

from gpuseg.optimisation.result import Optimum, Run

REPORT = "report of runs"
_MOST_VARIABLES_SHOWN = 12


def records(found: Optimum) -> list[dict[str, Any]]:
    return [
        {
            "problem": found.problem,
            "run": number,
            "search": found.search,
            "population": found.population,
            "seed": found.seed,
            "device": found.device,
            "best": _finite(run.best),
            "violation": _finite(run.violation),
            "evaluations": run.evaluations,
            "x": run.x.tolist(),
        }
        for number, run in enumerate(found.runs)
    ]


def flatten(record: dict[str, Any]) -> dict[str, Any]:
    row = {name: value for name, value in record.items() if name != "x"}
    return row | {f"x_{index}": value for index, value in enumerate(record["x"])}


def summary(found: Optimum, every_run: bool) -> str:
    ranked = found.ranked
    count = len(ranked)
    middle = ranked[(count - 1) // 2], ranked[count // 2]
    if middle[1].violation:
        median = _value(middle[1])
    else:
        median = f"{statistics.median(run.best for run in middle):.10g}"
    lines = [
        f"{found.problem}, {len(found.x)} variables: {found.search} with {found.population} "
        f"individuals, {count} run{'s' * (count > 1)} of {found.evaluations:,} evaluations",
        *(f"run {number:<3} {_value(run)}" for number, run in enumerate(found.runs) if every_run),
        f"best    {_value(ranked[0])}",
        f"median  {median}",
        f"worst   {_value(ranked[-1])}",
    ]
    values = [run.best for run in ranked if not run.violation and math.isfinite(run.best)]
    if len(values) > 1:
        which = f" (of the {len(values)} feasible)" if len(values) < count else ""
        lines.append(f"mean    {statistics.mean(values):.10g}{which}")
        lines.append(f"std dev {statistics.stdev(values):.10g}")
    if len(found.x) <= _MOST_VARIABLES_SHOWN:
        lines.append("best x  " + ", ".join(f"{value:.10g}" for value in found.x))
    if infeasible := sum(run.violation > 0 for run in ranked):
        lines.append(f"{infeasible} of {count} found no feasible point")
    lines.append(f"time    {found.seconds:.3f} s on {found.device_description}")
    return "\n".join(lines)


def _value(run: Run) -> str:
    broken = f" (infeasible by {run.violation:.3g})" if run.violation else ""
    return f"{run.best:.10g}{broken}"


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
