"""Dataclasses for the modules that every command imports.

Each method that `dataclass` writes is compiled at every start, so these have only those in use.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(field_specifiers=(field,), eq_default=False)
def struct(*, slots: bool = False) -> Callable[[_Class], _Class]:
    """Make a dataclass that is equal only to itself."""
    return dataclass(repr=False, eq=False, slots=slots)  # type: ignore[return-value]


@dataclass_transform(field_specifiers=(field,), frozen_default=True)
def frozen(*, slots: bool = False, kw_only: bool = False) -> Callable[[_Class], _Class]:
    """Make a dataclass that can be a key. Only mypy keeps it unchanged, so it is quick to make."""
    return dataclass(repr=False, unsafe_hash=True, slots=slots, kw_only=kw_only)  # type: ignore[return-value]
