"""Flags for the options that `Options` declares."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from gpuseg.cli.common import ChoiceWithValue, completing, stacked
from gpuseg.method import values
from gpuseg.method.criteria import Criteria
from gpuseg.method.options import DECLARED, Options


def flags_of(section: str, option: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator that adds a section's flags in their order, each through `option`."""
    own = (name for name, declared in DECLARED.items() if declared.section == section)
    return stacked(*(_flag(name, option) for name in own))


def _flag(name: str, option: Callable[..., Any]) -> Any:
    (kind, _, _, flag), word = DECLARED[name], name.replace("_", "-")
    names, keywords = [f"--{word}"], {"default": getattr(Options, name), **flag}
    if "alias" in flag:
        names.append(keywords.pop("alias"))
    if not isinstance(kind, values.Switch):
        keywords |= _parsing(kind)
    elif keywords["default"] is False:
        keywords["is_flag"] = True
    else:
        names[0] += f"/--no-{word}"
    return option(*names, **keywords)


class _Numbers(click.ParamType):
    """One of `words`, or `least` to `most` numbers with commas between them. One stands for all."""

    name = "value"

    def __init__(self, number: type, least: int, most: int, words: Sequence[str]) -> None:
        self._number, self._least, self._most, self._words = number, least, most, words

    def convert(self, value: Any, parameter: Any, context: Any) -> Any:
        if not isinstance(value, str) or value in self._words:
            return value
        try:
            numbers = tuple(map(self._number, value.split(",")))
        except ValueError:
            numbers = ()
        if self._least <= len(numbers) <= self._most:
            return (numbers * 2)[:2] if self._most == 2 else numbers[0]
        wanted = "a whole number"
        if self._most == 2:
            count = "two numbers" if self._least == 2 else "one number, or two"
            wanted = f"{count} with a comma between them"
        words = f"{', '.join(self._words)} or " if self._words else ""
        hint = "; put INPUT before this option" if os.path.exists(value) else ""
        raise click.BadParameter(f"{value!r} is not {words}{wanted}{hint}")


def _number_or_name(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _parsing(kind: values.Kind) -> dict[str, Any]:
    """Return the keywords by which click turns text into what this kind checks."""
    words = getattr(kind, "words", ())
    types = {
        Criteria: ChoiceWithValue(words),
        values.Choice: click.Choice(words),
        values.Whole: _Numbers(int, 1, 1, words),
        values.WholeOrName: _number_or_name,
        values.Real: float,
        values.Reals: float,
        values.TwoNumbers: _Numbers(float, 2, 2, words),
        values.Pairs: _Numbers(float, 1, 2, words),
    }
    return {
        "type": types.get(type(kind), str),
        "multiple": isinstance(kind, values.Reals | values.Pairs),
        "shell_complete": completing(*words),
    }
