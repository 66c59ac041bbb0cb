"""`gpuseg optimize`."""

from typing import Any

import click

from gpuseg import optimisation
from gpuseg.cli.common import (
    PATH,
    SectionedCommand,
    device_option,
    report_options,
    section,
    set_verbosity,
    short_help,
)
from gpuseg.errors import GpusegError, UsageError
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES

_EPILOG = f"""\b
FUNCTION is a .py file of your own that defines objective(x) and bounds,
a .cu file, which needs a GPU, or one of:
  {", ".join(optimisation.FUNCTIONS)}
  {", ".join(optimisation.MIXED_PROBLEMS)}

\b
Examples:
  gpuseg optimize rastrigin --dim 100 --search cga --polish --runs 25
  gpuseg optimize pressure-vessel --runs 10 --report runs.csv
  gpuseg optimize spring.py --runs 5
  gpuseg optimize spring.cu --plot convergence.png
"""

common = section("Common options")
budget = section("Search")
output = section("Output")


# fmt: off
@click.command(cls=SectionedCommand, epilog=_EPILOG)
@click.argument("function")
@common("--dim", type=int, metavar="D",
        help=f"Variables, up to {optimisation.MAX_DIMENSIONS}. Default: the problem's own, or "
             f"{optimisation.DEFAULT_DIMENSIONS}.")
@common("--shift", type=PATH, metavar="FILE",
        help="Where a built-in function's optimum lies. Default: a fixed random point.")
@common("--runs", default=1, metavar="N", help="Independent runs; they share the GPU.")
@common("--seed", default=0, metavar="N", help="Picks the runs.")
@device_option(common)
@short_help(common, "dim", "runs", "search", "evaluations", "polish", "report", "plot")
@budget("--search", type=click.Choice(list(OPTIMISERS)), metavar="NAME",
        help=f"{', '.join(OPTIMISERS)}. Default: pso, or cga with integers or constraints.")
@budget("--topology", type=click.Choice(TOPOLOGIES), metavar="NAME",
        help=f"A swarm's neighbourhood: {', '.join(TOPOLOGIES)}. Default: {TOPOLOGIES[0]}.")
@budget("--population", type=int, metavar="N", help="Individuals. Default: the search's own.")
@budget("--evaluations", type=int, metavar="N",
        help="Each run's budget. Default: 5000 for each variable, and at least "
             f"{optimisation.MIXED_EVALUATIONS} with integers or constraints.")
@budget("--polish/--no-polish", default=None, help="End each run with a coordinate search.")
@budget("--polish-share", type=float, metavar="SHARE",
        help=f"Its part of the budget; 1 is polish alone. Default: {optimisation.POLISH_SHARE}.")
@budget("--precision", type=click.Choice(optimisation.PRECISIONS), default="float64",
        help="Of the variables and the function.")
@report_options(output, "run", plot="The convergence")
@output("-v", "--verbose", is_flag=True, help="Print every run, and the compiler's whole message.")
def optimize(
    function: str,
    polish: bool | None,
    polish_share: float | None,
    report: str | None,
    plot: str | None,
    force: bool,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Minimise a test function, or your own, with the optimisers."""
    verbosity = set_verbosity(quiet, verbose)
    if polish is False and polish_share:
        raise UsageError("--polish-share contradicts --no-polish")

    from gpuseg.api import optimize as optimize_api
    from gpuseg.cli.experiments import Outputs, progress_bar
    from gpuseg.reports import optimum
    from gpuseg.reports.pictures import convergence

    outputs = Outputs(report, optimum.REPORT, plot, [options["shift"], function], force)
    with progress_bar(quiet) as progress:
        found = optimize_api.optimize(
            function,
            polish=bool(polish) if polish_share is None else polish_share,
            history=plot is not None,
            progress=progress,
            **options,
        )
    if verbosity >= 0:
        click.echo(optimum.summary(found, every_run=verbose), err=True)
    outputs.report(optimum.records(found), optimum.flatten)
    outputs.plot(lambda: convergence.draw(found))
    if found.violation:
        raise GpusegError("no run found a feasible point; try more --evaluations or --runs")
# fmt: on
