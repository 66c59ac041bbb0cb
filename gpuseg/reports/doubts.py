"""Which results deserve a look, judged from their records alone."""

import re

from gpuseg.reports.records import Record

_LEFT_OUT_NOTE = re.compile(r"\d+ of \d+ pixels left out")
# One hump of noise, cut in two, reaches 0.64; below this, even that is not met.
_LOW_SEPARABILITY = 0.6
_NOTABLY_DROPPED = 0.1  # Worth a look well before it is worth a warning.
_ALPHA_NOTE = "one colour, so alpha is the image"


def warnings(message: str) -> list[str]:
    """A message's notes, but for the count of left-out pixels, which is part of the result."""
    return [note for note in message.split("; ") if note and not _LEFT_OUT_NOTE.fullmatch(note)]


def doubt(record: Record) -> str:
    """Why the result may be wrong, or nothing."""
    if record["status"] == "skipped":
        return ""
    if record["status"] != "ok" or set(warnings(record["message"])) - {_ALPHA_NOTE}:
        return str(record["message"] or record["status"])
    if record["dropped"] >= _NOTABLY_DROPPED:
        return "clean-up removed much: see that nothing magenta is wanted"
    if record["gap"]:
        return f"the search missed the optimum by {record['gap']:.2g}"
    if record["separability"] < _LOW_SEPARABILITY:
        return "the classes overlap"
    return ""


def rank(record: Record) -> tuple[int, float]:
    """Failures, then what lost most to clean-up, then the doubtful and others by separability."""
    if record["status"] == "error":
        return 0, 0.0
    if record["status"] == "skipped":
        return 4, 0.0
    if record["status"] == "constant":  # Blank pages can be many, and one is like another.
        return 2, 0.0
    if record["dropped"] >= _NOTABLY_DROPPED:
        return 1, -record["dropped"]
    return 1 if doubt(record) else 3, record["separability"]
