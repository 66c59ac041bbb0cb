"""`gpuseg` and its commands."""

import click

from gpuseg._version import VERSION
from gpuseg.cli.common import Commands


@click.group(
    cls=Commands,
    epilog="Start with: gpuseg segment IMAGE. Each command has its own --help.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="gpuseg", message="%(prog)s %(version)s")
def cli() -> None:
    """Turn images into masks by 2D Otsu thresholding, with or without a GPU."""
