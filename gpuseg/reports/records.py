"""One record for each page. Every record has every field, null where it does not apply.

A record holds `notes` until it is written, and a report gives them as its `message`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuseg.method.notes import Code, Note, Notes, message
from gpuseg.method.options import Options

if TYPE_CHECKING:
    from gpuseg.method.results import Summary

Record = dict[str, Any]

TIMED = (
    "decode",
    "upload",
    "prepare",
    "histogram",
    "search",
    "label",
    "download",
    "encode",
    "total",
)
_TIME_COLUMNS = [f"{stage}_ms" for stage in TIMED]
_COMPOUND = {"notes", "range", "thresholds", "fractions", "preparation", "timings_ms"}
# These go last, so that the others keep their places.
_LATER_COLUMNS = (
    *("fill_holes", "split", "exclude_edges", "objects", "slices"),
    *("series", "channel_name", "scale"),
)
_DTYPE_KINDS = {"u": "uint", "i": "int", "f": "float"}


def new_record(
    input: str,
    page: int,
    output: str | None,
    status: str,
    notes: Notes,
    info: Any,
    options: Options,
) -> Record:
    """Return a record with no results. `info` is a `PageInfo`, or None if the header is unread."""
    return {
        "input": input,
        "page": page,
        "output": output,
        "status": status,
        "notes": notes,
        "width": info and info.width,
        "height": info and info.height,
        "dtype": info and f"{_DTYPE_KINDS[info.dtype.kind]}{8 * info.dtype.itemsize}",
        "channel": info and info.channel,
        "range": None,
        "device": None,
        "search": options.search if options.threshold is None else None,
        "criterion": options.criterion,
        "window": options.window,
        "seed": options.seed,
        "preset": options.preset,
        "preparation": options.preparation if options.describes_preparation else None,
        "thresholds": [],
        "score": None,
        "separability": None,
        "evaluations": None,
        "gap": None,
        "fractions": [],
        "left_out": None,
        "timings_ms": {},
        "dropped": None,
        "objects": None,
        "slices": None,
        "series": None,
        "channel_name": None,
    }


def area_of(record: Record) -> int:
    return int(record["width"] * record["height"] * (record["slices"] or 1))


def failed_file(input: str, cause: str, options: Options) -> Record:
    return new_record(input, 0, None, "error", (Note(Code.CAUSE, cause),), None, options)


def result_fields(summary: "Summary", timings: Mapping[str, float], device: str) -> Record:
    rounded = {stage: round(ms, 4) for stage, ms in timings.items()}
    rounded["total"] = round(sum(timings.values()), 4)
    return {
        "range": list(summary.range),
        "device": device,
        "preparation": summary.preparation,
        "thresholds": [{"grey": grey, "mean": mean} for grey, mean in summary.thresholds],
        "score": summary.score,
        "separability": summary.separability,
        "evaluations": summary.evaluations,
        "gap": summary.gap,
        "fractions": list(summary.fractions),
        "left_out": summary.left_out,
        "timings_ms": rounded,
        "dropped": summary.dropped,
    }


def worded(record: Record) -> Record:
    """Return the record with a `message` in the place of any `notes`."""
    if "notes" not in record:
        return record
    items = list(record.items())
    items[list(record).index("notes")] = "message", message(record["notes"])
    return dict(items)


def flatten(record: Record, classes: int) -> Record:
    """Return the record as one row of a table, with the same columns whatever its status."""
    row: Record = {}
    for name, value in record.items():
        if name not in _COMPOUND:
            row[name] = value
        elif name == "notes":
            row["message"] = message(value)
        elif name == "range":
            row["range_low"], row["range_high"] = value or (None, None)
        elif name == "thresholds":
            for number in range(1, classes):
                pair = value[number - 1] if value else {}
                row[f"grey_{number}"], row[f"mean_{number}"] = pair.get("grey"), pair.get("mean")
        elif name == "fractions":
            row.update({f"fraction_{k}": value[k] if value else None for k in range(classes)})
        elif name == "preparation":
            row.update(value or {})
        else:
            row.update(zip(_TIME_COLUMNS, map(value.get, TIMED), strict=True))
    for name in _LATER_COLUMNS:
        if name in row:
            row[name] = row.pop(name)
    return row
