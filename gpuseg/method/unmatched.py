"""What to say of a value to `--ignore` that no pixel has."""

from collections.abc import Collection, Mapping, Sequence

from gpuseg.method.notes import Code, Note

# Each such value, with the text of each value around it that a pixel has.
Unmatched = Mapping[float, Mapping[float, str]]


def unmatched_notes(pages: Sequence[Unmatched]) -> list[Note]:
    """Return a note for each value to ignore that none of these pages has."""
    notes = []
    for value in pages[0]:
        if all(value in page for page in pages):
            note = f"no pixel has the value to ignore, {repr(value).removesuffix('.0')}"
            if near := {each: text for page in pages for each, text in page[value].items()}:
                note += f": the nearest is --ignore {near[_nearest(near, value)]}"
            notes.append(Note(Code.UNMATCHED, note))
    return notes


def _nearest(values: Collection[float], target: float) -> float:
    """Return the value nearest `target`, or the lower of two that are as near.

    Each side's nearest is found by order, since from far away all differences round alike.
    """
    below = max((value for value in values if value < target), default=min(values))
    above = min((value for value in values if value >= target), default=below)
    return min(below, above, key=lambda value: abs(value - target))
