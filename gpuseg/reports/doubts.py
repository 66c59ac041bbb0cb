"""Which results deserve a look, judged from their records alone."""

from gpuseg.method.notes import Code, message
from gpuseg.reports.records import Record

# One hump of noise, cut in two, reaches 0.64; below this, even that is not met.
_LOW_SEPARABILITY = 0.6
_NOTABLY_DROPPED = 0.1  # Worth a look well before it is worth a warning.
_HARMLESS = Code.LEFT_OUT, Code.ALPHA_IS_IMAGE, Code.SECTIONS, Code.HINT


def doubt(record: Record) -> str:
    """Return why the result may be wrong, or '' if it looks sound."""
    if record["status"] == "skipped":
        return ""
    if record["status"] != "ok" or any(note.code not in _HARMLESS for note in record["notes"]):
        return message(record["notes"]) or str(record["status"])
    if record["dropped"] >= _NOTABLY_DROPPED:
        return "clean-up removed much: see that nothing magenta is wanted"
    if record["gap"]:
        return f"the search missed the optimum by {record['gap']:.2g}"
    if record["thresholds"] and record["separability"] < _LOW_SEPARABILITY:
        return "the classes overlap"
    return ""


def rank(record: Record) -> tuple[int, float]:
    """Return a key that sorts failures first, and then what lost most to clean-up.

    The doubtful results follow, and then the others, each by separability.
    """
    if record["status"] == "error":
        return 0, 0.0
    if record["status"] == "skipped":
        return 4, 0.0
    if record["status"] == "kept":
        return (0 if record["notes"][0].code == Code.DAMAGED else 2), 0.0
    if record["status"] == "constant":  # Blank pages can be many, and one is like another.
        return 2, 0.0
    if record["dropped"] >= _NOTABLY_DROPPED:
        return 1, -record["dropped"]
    return 1 if doubt(record) else 3, record["separability"] or 0
