"""`--measure`: a row for each object. Workers turn rows into text, and the run writes them."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuseg.reports.rows import Rows, as_text, csv_lines, readable

if TYPE_CHECKING:
    import numpy as np

FIRST_COLUMNS = "input", "page", "channel", "object"
_MANY_ROWS = 512


def encode(source: Mapping[str, Any], columns: "Mapping[str, np.ndarray]", as_csv: bool) -> Rows:
    """Turn columns into rows of text. `source` has the cells that are the same in each row.

    One template for all rows is twice as quick as `csv`, and four times as `json`.
    """
    names, values = [*source, *columns], []
    cells = [_constant(name, value, as_csv) for name, value in source.items()]
    for name, column in columns.items():
        if column.dtype.kind == "U":
            cells.append(_constant(name, column.item(0) if len(column) else "", as_csv))
        else:
            cells.append("%s")
            values.append(_cells(column, as_csv))
    if as_csv:
        template = ",".join(cells) + "\r\n"
    else:
        pairs = zip(names, cells, strict=True)
        template = "{" + ", ".join(f'"{name}": {cell}' for name, cell in pairs) + "}\n"
    return Rows(
        names if as_csv else (), "".join([template % row for row in zip(*values, strict=True)])
    )


def _constant(name: str, value: Any, as_csv: bool) -> str:
    if as_csv:  # Alone in its row, an empty cell would be quoted.
        text = csv_lines([[as_text(name, value), ""]]).removesuffix(",\r\n")
    else:
        text = json.dumps(value)
    return readable(text).replace("%", "%%")


def _cells(column: "np.ndarray", as_csv: bool) -> list[Any]:
    import numpy as np

    if column.dtype.kind == "b" and not as_csv:
        return np.where(column, "true", "false").tolist()
    if len(column) >= _MANY_ROWS and column.dtype.kind == "f":
        # Small objects have few sizes and shapes, and spelling a number takes longer than a sort.
        distinct, places = np.unique(column.view(f"u{column.itemsize}"), return_inverse=True)
        if 2 * len(distinct) < len(column):
            texts = [*map(str, _cells(distinct.view(column.dtype), as_csv))]
            return np.array(texts, object)[places].tolist()
    cells = column.tolist()
    for row in np.flatnonzero(~np.isfinite(column)):
        cells[row] = "" if as_csv else "null"
    return cells
