"""`--measure`: a row for each object. Workers turn rows into text, and the run writes them."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from gpuseg.reports.rows import Rows, as_text, csv_lines, readable
from gpuseg.system.compiled import loops

if TYPE_CHECKING:
    import numpy as np

FIRST_COLUMNS = "input", "page", "channel", "object"
PORE_COLUMNS = "input", "diameter", "share", "unit", "page"
_LONGEST = 24  # A number's letters, as in loops/reports/rows.cpp.


def encode(source: Mapping[str, Any], columns: "Mapping[str, np.ndarray]", as_csv: bool) -> Rows:
    """Turn columns into rows of text. `source` has the cells that are the same in each row."""
    import numpy as np

    names, numbers, between = [*source, *columns], [], ["" if as_csv else "{"]
    for name, own in chain(source.items(), columns.items()):
        comma = "" if name == names[0] else "," if as_csv else ", "
        between[-1] += comma if as_csv else f'{comma}"{name}": '
        if name in source:
            between[-1] += _constant(name, own, as_csv)
        elif own.dtype.kind == "U":
            between[-1] += _constant(name, own.item(0) if len(own) else "", as_csv)
        else:
            numbers.append(own)
            between.append("")
    between[-1] += "\r\n" if as_csv else "}\n"
    pieces, kinds = [*map(str.encode, between)], "".join(own.dtype.kind for own in numbers).encode()
    bits = np.array([own.view("i8") if own.dtype == float else own for own in numbers], "i8")
    ends = np.cumsum([*map(len, pieces)], dtype="i8")
    text = np.empty(bits.shape[1] * ends[-1] + bits.size * _LONGEST, np.uint8)
    length = loops.spell_rows(bits, kinds, b"".join(pieces), ends, not as_csv, text)
    return Rows(names if as_csv else (), str(text[:length].data, "utf-8"))


def _constant(name: str, value: Any, as_csv: bool) -> str:
    if as_csv:  # Alone in its row, an empty cell would be quoted.
        return readable(csv_lines([[as_text(name, value), ""]]).removesuffix(",\r\n"))
    return readable(json.dumps(value))
