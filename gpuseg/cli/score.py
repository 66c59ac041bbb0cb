"""`gpuseg score`."""

import functools
import sys
from contextlib import ExitStack
from typing import Any

import click

from gpuseg.batch.settings import STDIO
from gpuseg.cli.common import PATH, SectionedCommand, is_given, report_options, section
from gpuseg.errors import UsageError
from gpuseg.method.options import OBJECTS

_EXAMPLES = """\b
Examples:
  gpuseg score cells_seg.png cells_gt.png
  gpuseg score scans_seg truth --object dark --report scores.csv
  gpuseg score photo_seg.png photo.png
  gpuseg score nuclei_seg nuclei_gt --instances
"""
_MOST_JOBS = 16  # Each holds two masks.
_REPORT = "report of scores"

option = section("Options")


# fmt: off
@click.command(cls=SectionedCommand, epilog=_EXAMPLES)
@click.argument("predicted", type=PATH)
@click.argument("truth", type=PATH)
@option("--object", type=click.Choice(OBJECTS), default="bright", metavar="|".join(OBJECTS),
        show_default="as a mask's own tag says, or else bright",
        help="Whether the object is white or black, in both masks. Ink is dark.")
@option("--truth-object", type=click.Choice(OBJECTS), metavar="|".join(OBJECTS),
        help="The same for TRUTH alone, where it is drawn the other way round.")
@option("--source", is_flag=True,
        help="TRUTH is the picture that was segmented, even if it looks like a mask.")
@option("--instances", is_flag=True,
        help="Compare label images, object by object: F1 at an IoU of 0.5, and DSB score.")
@option("--volume", is_flag=True, help="With --instances, a file's pages are one volume.")
@option("-r", "--recursive", is_flag=True, help="Include subfolders.")
@report_options(option, "page")
def score(predicted: str, truth: str, report: str | None, quiet: bool, **given: Any) -> None:
    """Compare masks with ground truth, or with their sources.

    PREDICTED and TRUTH are two masks, or two folders whose files are matched by stem, less any
    _seg or _gt at its end. Prints F-measure, precision, recall, IoU, PSNR and DRD. If TRUTH is a
    picture and no mask, it prints the PSNR and SSIM that the classes' means have against that.
    """
    from concurrent.futures import ThreadPoolExecutor

    from gpuseg.batch.guards import check_output
    from gpuseg.reports.files import report_format
    from gpuseg.reports.ledger import Ledger
    from gpuseg.reports.scores import ScoreTables
    from gpuseg.scoring.matching import match
    from gpuseg.system.machine import keep_freed_memory, usable_cores
    from gpuseg.system.privacy import Privacy
    from gpuseg.system.special import is_special

    if "" in (predicted, truth, report):
        raise UsageError("a path is empty")
    if STDIO in (predicted, truth):
        raise UsageError("score reads files or folders, not standard input")
    measure, pairs = _measure(**given), match(predicted, truth, given["recursive"])
    show = functools.partial(click.echo, err=bool(report and is_special(report)))
    tables, ledger = ScoreTables(show, quiet), None
    keep_freed_memory()
    with ExitStack() as stack:
        if report:
            report_format(report)
            masks = [path for pair in pairs for path in (pair.predicted, pair.truth)]
            check_output(report, _REPORT, masks, given["force"])
            inputs = [pair.predicted or "" for pair in pairs]
            ledger = Ledger(report, _REPORT, inputs, Privacy().gates(masks, report))
            stack.enter_context(ledger).start()
        pool = ThreadPoolExecutor(min(usable_cores(), _MOST_JOBS))
        stack.callback(pool.shutdown, cancel_futures=True)
        for records in pool.map(measure, pairs):
            if ledger:
                ledger.add_records(records[0]["predicted"] or "", records)
            tables.add(records)
    tables.summarise()
    sys.exit(int(tables.has_failures))
# fmt: on


def _measure(
    object: str, truth_object: str | None, source: bool, instances: bool, volume: bool, **_: Any
) -> Any:
    """Return the function that scores a pair of files as these options ask."""
    from gpuseg.scoring.matching import score_instances, score_masks

    if volume and not instances:
        raise UsageError("--volume needs --instances")
    if not instances:
        sides = object if is_given("object") else None, truth_object
        return lambda pair: score_masks(pair, *sides, source)
    if source:
        raise UsageError("--instances takes label images, and no --source")
    if "dark" in (object, truth_object):
        raise UsageError("--instances takes label images, in which 0 is always the background")
    return functools.partial(score_instances, as_volume=volume)
