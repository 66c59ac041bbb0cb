"""What to say of a value to `--ignore` that no pixel has."""

from collections.abc import Collection, Mapping, Sequence

from gpuseg.method.notes import Code, Note

# Each such value, with the nearest that a pixel has, if any, and its text.
Unmatched = Mapping[float, tuple[float, str] | None]


def nearest(values: Collection[float], target: float) -> float | None:
    """Return the value nearest `target`, or None if there are no values.

    Each side's nearest is found by order, since from far away all differences round alike.
    """
    below = max((value for value in values if value < target), default=None)
    above = min((value for value in values if value >= target), default=None)
    if below is None or above is None:
        return above if below is None else below
    return below if target - below <= above - target else above


def unmatched_notes(pages: Sequence[Unmatched]) -> list[Note]:
    """Return a note for each value to ignore that none of these pages has."""
    first, *others = pages or [{}]
    notes = []
    for value in first:
        if all(value in page for page in others):
            near = dict(each for page in (first, *others) if (each := page[value]))
            note = f"no pixel has the value to ignore, {repr(value).removesuffix('.0')}"
            if (best := nearest(near, value)) is not None:
                note += f": the nearest is --ignore {near[best]}"
            notes.append(Note(Code.UNMATCHED, note))
    return notes
