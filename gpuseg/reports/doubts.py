"""Which results deserve a look, judged from their records alone."""

import re

from gpuseg.reports.records import Record

# One hump of noise, cut in two, reaches 0.64; below this, even that is not met.
_LOW_SEPARABILITY = 0.6
_HARMLESS_NOTES = re.compile(r"\d+ of \d+ pixels left out|one colour, so alpha is the image|; ")


def doubt(record: Record) -> str:
    """Why the result may be wrong, or nothing."""
    if record["status"] == "skipped":
        return ""
    if record["status"] != "ok" or _HARMLESS_NOTES.sub("", record["message"]):
        return str(record["message"] or record["status"])
    if record["gap"]:
        return f"the search missed the optimum by {record['gap']:.2g}"
    if record["separability"] < _LOW_SEPARABILITY:
        return "the classes overlap"
    return ""


def rank(record: Record) -> tuple[int, float]:
    """Sorts failures first, then doubtful results and the others, least separable first."""
    if record["status"] == "error":
        return 0, 0.0
    if record["status"] == "skipped":
        return 4, 0.0
    if record["status"] == "constant":  # Blank pages can be many, and one is like another.
        return 2, 0.0
    return 1 if doubt(record) else 3, record["separability"]
