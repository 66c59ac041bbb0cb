"""`gpuseg score`."""

import functools
import sys
from contextlib import ExitStack

import click

from gpuseg.batch.settings import STDIO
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


# fmt: off
@click.command(epilog=_EXAMPLES)
@click.argument("predicted", type=click.Path(readable=False))
@click.argument("truth", type=click.Path(readable=False))
@click.option("--object", type=click.Choice(OBJECTS), default="bright",
              help="Whether the object is white or black, in both masks. Ink is dark. "
              "Default: as a mask's own tag says, or else bright.")
@click.option("--truth-object", type=click.Choice(OBJECTS),
              help="The same for TRUTH alone, where it is drawn the other way round.")
@click.option("--source", is_flag=True,
              help="TRUTH is the picture that was segmented, even if it looks like a mask.")
@click.option("--instances", is_flag=True,
              help="Compare label images, object by object: F1 at an IoU of 0.5, and DSB score.")
@click.option("--volume", is_flag=True, help="With --instances, a file's pages are one volume.")
@click.option("-r", "--recursive", is_flag=True, help="Include subfolders.")
@click.option("--report", type=click.Path(readable=False), metavar="FILE",
              help="A record for each page: .json, .jsonl, .csv, or - for standard output.")
@click.option("--force", is_flag=True, help="Replace a report that gpuseg did not write.")
@click.option("-q", "--quiet", is_flag=True, help="Print errors only.")
def score(
    predicted: str,
    truth: str,
    object: str,
    truth_object: str | None,
    source: bool,
    instances: bool,
    volume: bool,
    recursive: bool,
    report: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Compare masks with ground truth, or with their sources.

    PREDICTED and TRUTH are two masks, or two folders whose files are matched by stem, less any
    _seg or _gt at its end. Prints F-measure, precision, recall, IoU, PSNR and DRD. If TRUTH is a
    picture and no mask, it prints the PSNR and SSIM that the classes' means have against that.
    """
    from concurrent.futures import ThreadPoolExecutor

    from gpuseg.batch.guards import check_output
    from gpuseg.reports.console import one_line
    from gpuseg.reports.files import report_format
    from gpuseg.reports.ledger import Ledger
    from gpuseg.reports.rows import encode_records
    from gpuseg.reports.scores import ScoreTable
    from gpuseg.scoring import matching
    from gpuseg.system.machine import keep_freed_memory, usable_cores
    from gpuseg.system.privacy import Privacy
    from gpuseg.system.special import is_special

    if "" in (predicted, truth, report):
        raise UsageError("a path is empty")
    if STDIO in (predicted, truth):
        raise UsageError("score reads files or folders, not standard input")
    if volume and not instances:
        raise UsageError("--volume needs --instances")
    if instances and source:
        raise UsageError("--instances takes label images, and no --source")
    if instances and "dark" in (object, truth_object):
        raise UsageError("--instances takes label images, in which 0 is always the background")
    pairs = matching.match(predicted, truth, recursive)
    ledger = None
    if report:
        report_format(report)
        masks = [path for pair in pairs for path in (pair.predicted, pair.truth)]
        check_output(report, "report of scores", masks, force)
        inputs = [pair.predicted or "" for pair in pairs]
        ledger = Ledger(report, "report of scores", inputs, Privacy().gates(masks, report))

    keep_freed_memory()
    tables, failed = [ScoreTable(instances), ScoreTable(of_sources=True)], False
    doubted: dict[str, list[str]] = {}
    origin = click.get_current_context().get_parameter_source("object")
    given = None if origin == click.core.ParameterSource.DEFAULT else object
    measure = functools.partial(
        matching.score_masks, object=given, truth_object=truth_object, is_source=source
    )
    if instances:
        measure = functools.partial(matching.score_instances, as_volume=volume)
    show = functools.partial(click.echo, err=bool(report and is_special(report)))
    with ExitStack() as stack:
        if ledger:
            stack.enter_context(ledger).start()
        pool = ThreadPoolExecutor(min(usable_cores(), _MOST_JOBS))
        stack.callback(pool.shutdown, cancel_futures=True)
        for records in pool.map(measure, pairs):
            if ledger:
                rows = encode_records(records, ledger.is_csv)
                ledger.add(records[0]["predicted"] or "", records[0]["status"], [rows])
            if records[0]["status"] == "error":
                failed = True
                click.echo(f"gpuseg: {one_line(records[0]['message'])}", err=True)
            elif not quiet:
                for record in records:
                    table = tables[not instances and record["f_measure"] is None]
                    show("\n".join(table.rows(record, len(records) > 1)))
                    if record["message"]:
                        doubted.setdefault(record["message"], []).append(record["predicted"])
    for row in (row for table in tables for row in table.mean()):
        show(row)
    for warning, names in doubted.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        click.echo(f"gpuseg: {one_line(names[0])}{more}: warning: {warning}", err=True)
    sys.exit(int(failed))
# fmt: on
