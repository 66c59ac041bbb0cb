"""What the commands have in common: error handling, grouped help and a few option types."""

import sys
from collections.abc import Callable
from typing import Any

import click

from gpuseg.errors import GpusegError

INTERRUPTED = 130
PIPE_CLOSED = 141  # As a shell reports a program that SIGPIPE ended.


class Commands(click.Group):
    """Turns every failure into one line and an exit code."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            click.echo("gpuseg: interrupted", err=True)
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            sys.exit(PIPE_CLOSED)
        except (GpusegError, OSError, MemoryError) as error:
            from gpuseg.reports.text import one_line

            if context.meta.get("verbose"):
                import traceback

                traceback.print_exc()
            click.echo(f"gpuseg: {one_line(str(error) or 'out of memory')}", err=True)
            sys.exit(getattr(error, "exit_code", 1))


class SectionOption(click.Option):
    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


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
                formatter.write_dl(rows)


def section(heading: str) -> Callable[..., Any]:
    """Like `click.option`, for options under `heading`."""

    def option(*names: str, **keywords: Any) -> Any:
        return click.option(*names, cls=SectionOption, section=heading, **keywords)

    return option


class NumberPair(click.ParamType):
    name = "pair"

    def convert(self, value: Any, parameter: Any, context: Any) -> tuple[float, float]:
        try:
            first, second = map(float, value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not two numbers with a comma between them")
        return first, second


class NumberOrWord(click.ParamType):
    name = "value"

    def __init__(self, number: Any, *words: str) -> None:
        self._number, self._words = click.types.convert_type(number), words

    def convert(self, value: Any, parameter: Any, context: Any) -> Any:
        return value if value in self._words else self._number.convert(value, parameter, context)


def set_verbosity(quiet: bool, verbose: bool) -> int:
    """-1, 0 or 1. Quiet also silences the library's notices, such as the one about compiling."""
    import logging

    click.get_current_context().meta["verbose"] = verbose
    logging.getLogger("gpuseg").setLevel(logging.ERROR if quiet else logging.NOTSET)
    return -1 if quiet else int(verbose)
