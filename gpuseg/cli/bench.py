"""`gpuseg bench`."""

import importlib
from pathlib import Path
from typing import Any

import click

from gpuseg.bench import SUITES
from gpuseg.cli.common import SectionedCommand, device_option, section

_SUITE_LIST = "\b\nSuites:\n" + "\n".join(f"  {name:<14}{text}" for name, text in SUITES.items())
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

option = section("Options")


# fmt: off
@click.command(cls=SectionedCommand, epilog=_SUITE_LIST,
               short_help="Time gpuseg beside the peers that are installed.")
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)), metavar="[SUITE]...")
@device_option(option)
@option("--quick", is_flag=True, help="Small inputs, to see that the suites run.")
@option("--files", type=click.IntRange(min=1), metavar="N",
        help="Files in each folder, in place of a job's own number.")
@option("--data", type=_FOLDER, envvar="GPUSEG_DATA", help="Public data sets, or $GPUSEG_DATA.")
@option("--scratch", type=_FOLDER, help="Where to put generated files.")
@option("--only", multiple=True, metavar="TEXT", help="Time only the jobs with this in a name.")
def bench(suites: tuple[str, ...], **given: Any) -> None:
    """Check results, then time gpuseg beside the peers that are installed.

    Prints Markdown tables. Without a SUITE, it runs them all.
    """
    from gpuseg.bench.harness import BenchSettings, Skipped
    from gpuseg.system.machine import usable_cores

    settings = BenchSettings(**given)
    click.echo(f"Device: {settings.backend.description}; {usable_cores()} cores\n")
    for suite in suites or SUITES:
        try:
            for table in importlib.import_module(f"gpuseg.bench.{suite}").run(settings):
                click.echo(table.markdown())
        except Skipped as reason:
            click.echo(f"Suite {suite} skipped: {reason}\n")
# fmt: on
