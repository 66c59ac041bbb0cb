"""`gpuseg compare`."""

import sys
from typing import Any

import click

from gpuseg import comparison
from gpuseg.cli.common import (
    ChoiceWithValue,
    SectionedCommand,
    device_option,
    section,
    set_verbosity,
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
output = section("Output")


# fmt: off
@click.command(cls=SectionedCommand, epilog=_EPILOG,
               short_help="Compare optimisers on thresholds, as papers do.")
@click.argument("images", nargs=-1, required=True, type=click.Path(readable=False))
@problems("--classes", default=",".join(map(str, comparison.CLASSES)), show_default=True,
          metavar="K,...", help=f"Each from 2 to {MAX_CLASSES}: one more than the thresholds.")
@problems("--criterion", type=ChoiceWithValue(CRITERIA), default=comparison.CRITERION,
          show_default=True, metavar="NAME",
          help="mean (Otsu's variance), kapur, cross-entropy, tsallis[:Q], trace or robust.")
@problems("--window", type=int, default=comparison.WINDOW, show_default=True, metavar="K",
          help="1 for the usual problem, and 3 or more for the 2D one.")
@searches("--search", default=",".join(comparison.SEARCHES), show_default=True, metavar="NAME,...",
          help=f"{', '.join(SEARCHES)}, or a .py file.")
@searches("--runs", type=int, default=comparison.RUNS, show_default=True, metavar="N",
          help="Of each search on each problem.")
@searches("--evaluations", type=int, default=comparison.EVALUATIONS, show_default=True,
          metavar="N", help="Each run's budget.")
@searches("--particles", "--population", type=int, default=comparison.PARTICLES,
          show_default=True, metavar="N", help="The population.")
@searches("--seed", type=int, default=0, show_default=True, metavar="N",
          help="The first run's. Each further run takes the next.")
@device_option(searches)
@output("--report", type=click.Path(readable=False), metavar="FILE",
        help="A record for each run: .json, .jsonl, .csv, or - for standard output.")
@output("--plot", type=click.Path(readable=False), metavar="FILE",
        help="The mean convergence curves, as .png, .svg or .pdf.")
@output("--force", is_flag=True, help="Replace files that gpuseg did not write.")
@output("-q", "--quiet", is_flag=True, help="Print errors only.")
def compare(
    images: tuple[str, ...],
    classes: str,
    search: str,
    runs: int,
    device: str,
    report: str | None,
    plot: str | None,
    force: bool,
    quiet: bool,
    **shared: Any,
) -> None:
    """Run optimisers many times on images or folders, each beside the exact optimum.

    Prints Markdown tables of scores, hits, PSNR, SSIM, times and rank tests. It writes no masks.
    """
    from gpuseg.api.compare import planned, sources_of
    from gpuseg.cli.experiments import check_outputs, progress_bar
    from gpuseg.reports import comparison as reports
    from gpuseg.reports.pictures import convergence
    from gpuseg.system.privacy import Privacy
    from gpuseg.system.special import is_special

    set_verbosity(quiet, verbose=False)
    paths, names = _pictures(images), [name.strip() for name in search.split(",")]
    inputs = [*paths, *(name for name in names if name not in SEARCHES)]
    check_outputs(report, reports.REPORT, plot, inputs, force)
    counts = [int(word) if word.strip().isdecimal() else word for word in classes.split(",")]
    history = bool(plot or (report and not report.lower().endswith(".csv")))
    study = planned(counts, names, runs, history, **shared)
    if plot and len(paths) * len(study.classes) > (most := convergence.MOST_PANELS):
        raise UsageError(f"--plot has a panel for each image and class count, and at most {most}")
    with progress_bar(quiet) as progress:
        study.run(sources_of(paths), device, progress)

    if report is not None:
        reports.write_report(study.records, report, Privacy().gates(inputs, report))
    solved, options = reports.by_problem(study.records), study.options
    if solved and not quiet:
        title = (
            f"Criterion {options.criterion}, window {options.window}: {runs} run{'s' * (runs > 1)} "
            f"of {options.evaluations:,} evaluations, population {options.particles}, "
            f"on {study.device}"
        )
        for table in reports.tables(solved, title, study.core_ms):
            click.echo(table.markdown(), err=bool(report and is_special(report)))
    if solved and plot is not None:
        convergence.draw_means(solved, shared["evaluations"], plot, Privacy().gates(inputs, plot))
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
