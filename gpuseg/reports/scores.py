"""What `gpuseg score` prints."""

import sys
from collections.abc import Callable, Iterable, Sequence

from gpuseg.reports.console import one_line
from gpuseg.reports.records import Record

_HEADINGS = {
    "f_measure": "F-measure",
    "precision": "precision",
    "recall": "recall",
    "iou": "IoU",
    "psnr": "PSNR",
    "drd": "DRD",
    "ssim": "SSIM",
    "f1_50": "F1 at 0.5",
    "dsb_score": "DSB score",
    "predicted_objects": "found",
    "true_objects": "true",
}
_OF_MASKS, _OF_SOURCES, _OF_INSTANCES = (*_HEADINGS,)[:6], ("psnr", "ssim"), (*_HEADINGS,)[7:]


class ScoreTables:
    """A table for each kind of score. Rows come one by one, so the names stand last."""

    def __init__(self, show: Callable[[str], object], quiet: bool) -> None:
        self._show, self._quiet, self.has_failures = show, quiet, False
        self._tables: dict[Sequence[str], list[Record]] = {}  # By their fields.
        self._warned: dict[str, list[str]] = {}

    def add(self, records: Sequence[Record]) -> None:
        """Print one pair's rows, or its failure."""
        if records[0]["status"] == "error":
            self.has_failures = True
            print(f"gpuseg: {one_line(records[0]['message'])}", file=sys.stderr)
            return
        for record in () if self._quiet else records:
            fields = _OF_SOURCES if record.get("f_measure") is None else _OF_MASKS
            if (fields := _OF_INSTANCES if "f1_50" in record else fields) not in self._tables:
                self._row(map(_HEADINGS.__getitem__, fields), "mask")
            self._tables.setdefault(fields, []).append(record)
            name = record["predicted"] + f" page {record['page']}" * (len(records) > 1)
            self._row((_number(field, record[field]) for field in fields), name)
            if record["message"]:
                self._warned.setdefault(record["message"], []).append(record["predicted"])

    def summarise(self) -> None:
        """Print each table's means, and then the warnings."""
        for fields, records in self._tables.items():
            cells, label = [], f"mean of {len(records)}"
            for field in fields:
                finite = [record[field] for record in records if record[field] is not None]
                cells.append(_number(field, sum(finite) / len(finite) if finite else None))
                if 0 < len(finite) < len(records):
                    label += f"; {_HEADINGS[field]} of the {len(finite)} finite"
            if len(records) > 1:
                self._row(cells, label)
        for warning, names in self._warned.items():
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            print(f"gpuseg: {one_line(names[0])}{more}: warning: {warning}", file=sys.stderr)

    def _row(self, cells: Iterable[str], name: str) -> None:
        self._show(" ".join(cell.rjust(9) for cell in cells) + "  " + one_line(name))


def _number(field: str, value: float | None) -> str:
    if field == "ssim":
        return "-" if value is None else f"{value:.4f}"
    return "inf" if value is None else str(value) if type(value) is int else f"{value:.2f}"
