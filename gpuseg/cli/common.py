"""What the commands have in common: error handling, grouped help and a few option types."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import click

from gpuseg.errors import GpusegError
from gpuseg.system.portable import is_closed_pipe

PIPE_CLOSED = 141  # As a shell reports a program that SIGPIPE ended.
COMMANDS = ("segment", "score", "compare", "optimize", "bench", "doctor")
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
        default = self.get_help_extra(context).get("default")
        return names, f"{self.help} Default: {default}." if default else self.help or ""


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

    def show(context: click.Context, parameter: Any, is_given: bool) -> None:
        if not is_given or context.resilient_parsing:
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


def completing(*words: str) -> Callable[..., list[str]]:
    """Return a shell completer for an option that takes these words, among other values."""
    return lambda context, parameter, start: [word for word in words if word.startswith(start)]


def device_option(option: Callable[..., Any], help: str = "auto, cpu, cuda or cuda:N.") -> Any:
    return option(
        "--device",
        default="auto",
        show_default=True,
        metavar="NAME",
        shell_complete=completing("auto", "cpu", "cuda"),
        help=help,
    )


class ChoiceWithValue(click.Choice[str]):
    """A choice that may be followed by a colon and a value, which the command checks."""

    def convert(self, value: Any, parameter: Any, context: Any) -> str:
        word, colon, rest = value.partition(":")
        return super().convert(word, parameter, context) + colon + rest


class NumberPair(click.ParamType):
    name = "pair"

    def __init__(self, or_one: bool = False) -> None:
        self._or_one = or_one  # One number then stands for both.

    def convert(self, value: Any, parameter: Any, context: Any) -> tuple[float, float]:
        try:
            parts = value.split(",")
            first, second = map(float, parts * 2 if self._or_one and len(parts) == 1 else parts)
        except ValueError:
            wanted = "one number, or two" if self._or_one else "two numbers"
            self.fail(f"{value!r} is not {wanted} with a comma between them")
        return first, second


class NumberOrWord(click.ParamType):
    name = "value"

    def __init__(self, number: Any, *words: str) -> None:
        self._number, self._words = click.types.convert_type(number), words

    def shell_complete(self, context: Any, parameter: Any, start: str) -> Any:
        return click.Choice(self._words).shell_complete(context, parameter, start)

    def convert(self, value: Any, parameter: Any, context: Any) -> Any:
        if value in self._words:
            return value
        try:
            return self._number.convert(value, parameter, context)
        except click.BadParameter:
            number = (
                "two numbers with a comma between them"
                if isinstance(self._number, NumberPair)
                else "a whole number"
            )
            hint = "; put INPUT before this option" if os.path.exists(value) else ""
            self.fail(f"{value!r} is not {', '.join(self._words)} or {number}{hint}")


def set_verbosity(quiet: bool, verbose: bool) -> int:
    """Set and return the verbosity: -1, 0 or 1. Quiet also hides the library's notices."""
    import logging

    click.get_current_context().meta["verbose"] = verbose
    logging.getLogger("gpuseg").setLevel(logging.ERROR if quiet else logging.NOTSET)
    return -1 if quiet else int(verbose)
