"""What is said about a result. Logic reads a note's code, and only people read its text."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple


class Code(IntEnum):
    """The kinds of note, in the order in which a message gives them."""

    CAUSE = auto()  # Of a failure or a skip.
    ROUTINE = auto()  # The cause of a skip that is no news to the user.
    KEPT = auto()  # Why a page is copied as it is.
    DAMAGED = auto()  # The same, where that makes the run fail.
    UNMATCHED = auto()
    INPUT = auto()
    OUTPUT = auto()
    SLICE_ORDER = auto()
    VOLUME = auto()
    SECTIONS = auto()
    HINT = auto()  # Only for the console, since it may not apply.
    NO_OUTLINE = auto()
    ALPHA_IS_IMAGE = auto()
    REPAIR = auto()
    NEGATIVE = auto()
    DROPPED = auto()
    CONSTANT = auto()
    ONE_HUMP = auto()
    LEFT_OUT = auto()


class Note(NamedTuple):
    code: Code
    text: str


Notes = tuple[Note, ...]
SECTIONS = Note(
    Code.SECTIONS,
    "these are sections, one in each slice of an object: --volume counts whole objects",
)


def in_order(*notes: Note) -> Notes:
    """Return each note once, in an order that does not depend on which was found first."""
    return tuple(sorted(dict.fromkeys(notes), key=lambda note: note.code)) if notes else ()


def message(notes: Iterable[Note]) -> str:
    return "; ".join([note.text for note in notes if note.code != Code.HINT])
