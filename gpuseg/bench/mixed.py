"""How often the default search solves each mixed-integer problem."""

from collections.abc import Iterator

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.bench.optimising import median_best, warm_up
from gpuseg.optimisation.mixed import PROBLEMS


def run(settings: BenchSettings) -> Iterator[Table]:
    runs, evaluations = (1, 10_000) if settings.quick else (10, None)
    warm_up(settings, [{"problem": name} for name in PROBLEMS])
    table = Table(
        f"Mixed-integer problems, {runs} runs each",
        ["problem", "optimum", "median", "feasible and within 0.1%", "evaluations", "seconds"],
    )
    for name, problem in PROBLEMS.items():
        assert problem.optimum is not None
        found = optimize(name, runs=runs, evaluations=evaluations, device=settings.device)
        feasible = [run for run in found.runs if run.violation == 0]
        # Only a point that breaks a constraint can lie much below the optimum.
        lowest = problem.optimum * (1 - 1e-4)
        check(all(run.best > lowest for run in feasible), f"{name}'s constraints")
        solved = sum(abs(run.best / problem.optimum - 1) <= 1e-3 for run in feasible)
        values = f"{problem.optimum:.7g}", f"{median_best(found):.7g}"
        table.rows.append([name, *values, f"{solved} of {runs}", found.evaluations, found.seconds])
    yield table
