"""What is said about a result. Logic reads a note's code, and only people read its text."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Code(IntEnum):
    """The kinds of note, in the order in which a message gives them."""

    CAUSE = 0  # Of a failure or a skip.
    UNMATCHED = 1
    INPUT = 2
    OUTPUT = 3
    SLICES = 4
    NO_OUTLINE = 5
    ALPHA_IS_IMAGE = 6
    REMEDY = 7
    NEGATIVE = 8
    DROPPED = 9
    CONSTANT = 10
    ONE_HUMP = 11
    LEFT_OUT = 12


class Note(NamedTuple):
    code: Code
    text: str


Notes = tuple[Note, ...]


def in_order(*notes: Note) -> Notes:
    """Return each note once, in an order that does not depend on which was found first."""
    return tuple(sorted(dict.fromkeys(notes), key=lambda note: note.code)) if notes else ()


def message(notes: Iterable[Note]) -> str:
    return "; ".join([note.text for note in notes])
