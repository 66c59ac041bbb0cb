"""The command line: options and messages only. A command imports NumPy and CUDA when it runs."""

import os
import sys
from contextlib import suppress

import click

from gpuseg._version import VERSION
from gpuseg.cli.bench import bench
from gpuseg.cli.common import Commands
from gpuseg.cli.doctor import doctor
from gpuseg.cli.optimize import optimize
from gpuseg.cli.score import score
from gpuseg.cli.segment import segment


@click.group(
    cls=Commands,
    epilog="Start with: gpuseg segment IMAGE. Each command has its own --help.",
    commands=[segment, score, optimize, bench, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="gpuseg", message="%(prog)s %(version)s")
def cli() -> None:
    """Segment images by 2D Otsu: on a GPU where there is one, with the same pixels where not."""


def main() -> None:
    # gpuseg does no linear algebra, and a thread for each core would slow NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # Started with it closed.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        cli(prog_name="gpuseg")
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # Already reported; Python must not try again as it exits.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
