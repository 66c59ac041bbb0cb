"""Tables in Markdown, with columns that line up."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: list[Sequence[Any]] = field(default_factory=list)

    def filled(self, rows: Iterable[Sequence[Any]]) -> Iterator["Table"]:
        """Add the rows and yield the table, even if a slow suite is stopped part of the way."""
        try:
            self.rows.extend(rows)
        finally:
            if self.rows:
                yield self

    def markdown(self) -> str:
        cells = [list(self.columns), *([_cell(value) for value in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
        return "\n".join([self.title, "", *lines, ""])


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
