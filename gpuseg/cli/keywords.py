"""Flags for the options that `Options` declares."""

from collections.abc import Callable
from typing import Any

import click

from gpuseg.cli.common import ChoiceWithValue, NumberOrWord, NumberPair, completing
from gpuseg.method.criteria import Criteria
from gpuseg.method.options import DECLARED, Options
from gpuseg.method.values import (
    Choice,
    Diameters,
    Kind,
    Lengths,
    Pairs,
    Real,
    Reals,
    Switch,
    TwoNumbers,
    WholeOrName,
)


def flags_of(section: str, option: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator that adds a section's flags in their order, each through `option`."""

    def decorate(command: Any) -> Any:
        for name, (kind, own_section, _, flag) in reversed(DECLARED.items()):
            if own_section != section:
                continue
            word, default = name.replace("_", "-"), getattr(Options, name)
            names, keywords = [f"--{word}"], {"default": default, **flag}
            if "alias" in flag:
                names.append(keywords.pop("alias"))
            if not isinstance(kind, Switch):
                keywords |= {"show_default": True, **_parsing(kind)}
            elif default is False:
                keywords["is_flag"] = True
            else:
                names[0] += f"/--no-{word}"
            command = option(*names, **keywords)(command)
        return command

    return decorate


def _number_or_name(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _parsing(kind: Kind) -> dict[str, Any]:
    if isinstance(kind, Criteria):
        return {"type": ChoiceWithValue(kind.words)}
    if isinstance(kind, Choice):
        return {"type": click.Choice(kind.words)}
    if isinstance(kind, Pairs):
        return {"type": NumberPair(or_one=True), "multiple": True}
    if isinstance(kind, Lengths | Diameters):
        return {}
    if isinstance(kind, WholeOrName):
        return {"type": _number_or_name, "shell_complete": completing(*kind.words)}
    if isinstance(kind, Reals):
        return {"type": float, "multiple": True}
    number: Any = float if isinstance(kind, Real) else int
    if isinstance(kind, TwoNumbers):
        number = NumberPair()
    words = getattr(kind, "words", ())
    return {"type": NumberOrWord(number, *words) if words else number}
