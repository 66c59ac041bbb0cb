"""`gpuseg compare`."""

import sys
from typing import Any

import click

from gpuseg import comparison
from gpuseg.cli.common import (
    PATH,
    ChoiceWithValue,
    SectionedCommand,
    device_option,
    report_options,
    section,
    set_verbosity,
    short_help,
)
from gpuseg.errors import UsageError
from gpuseg.method.criteria import CRITERIA
from gpuseg.method.options import MAX_CLASSES, SEARCHES

_EPILOG = """\b
A .py file of your own defines search(objective, bounds, evaluations, seed).
objective(population) gives a score for each row, and higher is better.

\b
Examples:
  gpuseg compare photos --classes 3,5,7 --criterion kapur --report runs.csv
  gpuseg compare camera.png --search pso,de,mine.py --plot curves.png
"""

problems = section("Problems")
searches = section("Searches")


# fmt: off
@click.command(cls=SectionedCommand, epilog=_EPILOG,
               short_help="Compare optimisers on thresholds, as papers do.")
@click.argument("images", nargs=-1, required=True, type=PATH)
@problems("--classes", default=",".join(map(str, comparison.CLASSES)), metavar="K,...",
          help=f"Each from 2 to {MAX_CLASSES}: one more than the thresholds.")
@problems("--criterion", type=ChoiceWithValue(CRITERIA), default=comparison.CRITERION,
          metavar="NAME",
          help="mean (Otsu's variance), kapur, cross-entropy, tsallis[:Q], trace or robust.")
@problems("--window", default=comparison.WINDOW, metavar="K",
          help="1 for the usual problem, and 3 or more for the 2D one.")
@short_help(problems, "classes", "criterion", "search", "runs", "evaluations", "report", "plot")
@searches("--search", default=",".join(comparison.SEARCHES), metavar="NAME,...",
          help=f"{', '.join(SEARCHES)}, or a .py file.", show_default="all that are repeatable")
@searches("--runs", default=comparison.RUNS, metavar="N", help="Of each search on each problem.")
@searches("--evaluations", default=comparison.EVALUATIONS, metavar="N", help="Each run's budget.")
@searches("--particles", "--population", default=comparison.PARTICLES, metavar="N",
          help="The population.")
@searches("--seed", default=0, metavar="N",
          help="The first run's. Each further run takes the next.")
@device_option(searches)
@report_options(section("Output"), "run", plot="The mean convergence curves")
def compare(
    images: tuple[str, ...], classes: str, search: str, device: str, report: str | None,
    plot: str | None, force: bool, quiet: bool, **shared: Any,
) -> None:
    """Run optimisers many times on images or folders, each beside the exact optimum.

    Prints Markdown tables of scores, hits, PSNR, SSIM, times and rank tests. It writes no masks.
    """
    from gpuseg.api.compare import planned, sources_of
    from gpuseg.cli.experiments import Outputs, progress_bar
    from gpuseg.reports import comparison as reports
    from gpuseg.reports.pictures import convergence
    from gpuseg.system.special import is_special

    set_verbosity(quiet, verbose=False)
    paths, names = _pictures(images), [name.strip() for name in search.split(",")]
    inputs = [*paths, *(name for name in names if name not in SEARCHES)]
    outputs = Outputs(report, reports.REPORT, plot, inputs, force)
    counts = [int(word) if word.strip().isdecimal() else word for word in classes.split(",")]
    history = bool(plot or (report and not report.lower().endswith(".csv")))
    study = planned(counts, names, history=history, **shared)
    if plot and len(paths) * len(study.classes) > (most := convergence.MOST_PANELS):
        raise UsageError(f"--plot has a panel for each image and class count, and at most {most}")
    with progress_bar(quiet) as progress:
        study.run(sources_of(paths), device, progress)

    outputs.report(study.records, reports.flatten)
    if solved := reports.by_problem(study.records):
        for table in () if quiet else reports.tables(solved, study.title, study.core_ms):
            click.echo(table.markdown(), err=bool(report and is_special(report)))
        outputs.plot(lambda: convergence.draw_means(solved, shared["evaluations"]))
    sys.exit(int(any(record["message"] for record in study.records)))
# fmt: on


def _pictures(arguments: tuple[str, ...]) -> list[str]:
    """List the files, and the pictures in the folders, less gpuseg's own masks and plots there."""
    from gpuseg.batch.inputs import find_inputs
    from gpuseg.batch.settings import STDIO
    from gpuseg.images.reader import whole_image

    if STDIO in arguments:
        raise UsageError("compare reads files or folders, not standard input")
    return [
        found.path
        for found in find_inputs(arguments, (), recursive=False, output=None)
        if not (found.folder and (image := whole_image(found.path)) and image.is_by_gpuseg)
    ]
