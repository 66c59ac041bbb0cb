"""What the commands have in common: error handling, grouped help and a few option types."""

import os
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any

import click

from gpuseg.errors import GpusegError
from gpuseg.system.portable import is_closed_pipe

PIPE_CLOSED = 141  # As a shell reports a program that SIGPIPE ended.
COMMANDS = ("segment", "score", "compare", "optimize", "bench", "doctor")
PATH = click.Path(readable=False)  # A file that cannot be read fails alone, when its turn comes.
_NAMES_WIDTH = 23  # In the help, a longer option gets a line of its own.


class Commands(click.Group):
    """Turns every failure into one line and an exit code."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        """Import and return one command, so that only the command that runs is imported."""
        return getattr(import_module(f"gpuseg.cli.{name}"), name) if name in COMMANDS else None

    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        word = arguments[0]
        if word not in COMMANDS and not context.resilient_parsing and os.path.exists(word):
            context.fail(f"{word!r} is not a command. To segment it, put 'segment' before it.")
        return super().resolve_command(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (GpusegError, OSError, MemoryError) as error:
            if is_closed_pipe(error):
                sys.exit(PIPE_CLOSED)
            from gpuseg.reports.console import one_line

            if context.meta.get("verbose"):
                import traceback

                traceback.print_exc()
            click.echo(f"gpuseg: {one_line(str(error) or 'out of memory')}", err=True)
            sys.exit(getattr(error, "exit_code", 1))


class SectionOption(click.Option):
    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section

    def get_help_record(self, context: click.Context) -> tuple[str, str] | None:
        """Return help that fits one line: a switch is named once, and only a default is added."""
        if (record := super().get_help_record(context)) is None:
            return None
        names = f"--[no-]{self.opts[0][2:]}" if self.secondary_opts else record[0]
        default = self.show_default or (not self.is_bool_flag and self.get_default(context))
        is_shown = isinstance(default, str) or type(default) in (int, float)
        return names, f"{self.help} Default: {default}." if is_shown else self.help or ""


class SectionedCommand(click.Command):
    """Lists options under the headings of their sections."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context)):
                heading = getattr(parameter, "section", None) or next(iter(sections), "Options")
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=_NAMES_WIDTH)


def short_help(option: Callable[..., Any], *names: str) -> Any:
    """Return a decorator that adds `-h`, which shows only these options and the epilog."""

    def show(context: click.Context, parameter: Any, is_wanted: bool) -> None:
        if not is_wanted or context.resilient_parsing:
            return
        command, formatter = context.command, context.make_formatter()
        by_name = {each.name: each for each in command.params}
        command.format_usage(context, formatter)
        with formatter.section("Common options (--help lists all)"):
            rows = (by_name[name].get_help_record(context) for name in names)
            formatter.write_dl([row for row in rows if row], col_max=_NAMES_WIDTH)
        command.format_epilog(context, formatter)
        click.echo(formatter.getvalue().rstrip())
        context.exit()

    keywords = {"is_flag": True, "is_eager": True, "expose_value": False, "callback": show}
    return option("-h", help="Show the common options, on one screen.", **keywords)


def section(heading: str) -> Callable[..., Any]:
    """Return a decorator like `click.option`, for options listed under `heading`."""

    def option(*names: str, **keywords: Any) -> Any:
        return click.option(*names, cls=SectionOption, section=heading, **keywords)

    return option


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one decorator that does what these do when they stand above each other."""
    return lambda command: reduce(lambda own, add: add(own), reversed(decorators), command)


def report_options(option: Callable[..., Any], subject: str, plot: str = "") -> Any:
    """Return a decorator for `--report`, `--force` and `-q`, and `--plot` if it is described."""
    report = f"A record for each {subject}: .json, .jsonl, .csv, or - for standard output."
    chart = option("--plot", type=PATH, metavar="FILE", help=f"{plot}, as .png, .svg or .pdf.")
    return stacked(
        option("--report", type=PATH, metavar="FILE", help=report),
        *[chart] * bool(plot),
        option("--force", is_flag=True, help="Replace files that gpuseg did not write."),
        option("-q", "--quiet", is_flag=True, help="Print errors only."),
    )


def completing(*words: str) -> Callable[..., list[str]]:
    """Return a shell completer for an option that takes these words, among other values."""
    return lambda context, parameter, start: [word for word in words if word.startswith(start)]


def device_option(option: Callable[..., Any], help: str = "auto, cpu, cuda or cuda:N.") -> Any:
    return option(
        "--device",
        default="auto",
        metavar="NAME",
        shell_complete=completing("auto", "cpu", "cuda"),
        help=help,
    )


class ChoiceWithValue(click.Choice[str]):
    """A choice that may be followed by a colon and a value, which the command checks."""

    def convert(self, value: Any, parameter: Any, context: Any) -> str:
        word, colon, rest = value.partition(":")
        return super().convert(word, parameter, context) + colon + rest


def is_given(name: str) -> bool:
    """Tell whether the user gave the running command this option, even with its default value."""
    source = click.get_current_context().get_parameter_source(name)
    return source != click.core.ParameterSource.DEFAULT


def set_verbosity(quiet: bool, verbose: bool) -> int:
    """Set and return the verbosity: -1, 0 or 1. Quiet also hides the library's notices."""
    import logging

    click.get_current_context().meta["verbose"] = verbose
    logging.getLogger("gpuseg").setLevel(logging.ERROR if quiet else logging.NOTSET)
    return -1 if quiet else int(verbose)
