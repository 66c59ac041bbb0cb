"""The table that `gpuseg score` prints."""

from collections.abc import Iterator, Sequence

from gpuseg.reports.console import one_line
from gpuseg.reports.records import Record

_HEADINGS = {
    "f_measure": "F-measure",
    "precision": "precision",
    "recall": "recall",
    "iou": "IoU",
    "psnr": "PSNR",
    "drd": "DRD",
}
_INSTANCE_HEADINGS = {
    "f1_50": "F1 at 0.5",
    "dsb_score": "DSB score",
    "predicted_objects": "found",
    "true_objects": "true",
}


class ScoreTable:
    """The table of scores. Rows come one by one, so the names, of unknown width, stand last."""

    def __init__(self, of_instances: bool = False) -> None:
        self._headings = _INSTANCE_HEADINGS if of_instances else _HEADINGS
        self._pages = 0
        self._finite: dict[str, list[float]] = {name: [] for name in self._headings}

    def rows(self, records: Sequence[Record]) -> Iterator[str]:
        """Yield a line for each page of one pair of masks, after the headings at first."""
        if not self._pages:
            yield _row(list(self._headings.values()), "mask")
        for record in records:
            self._pages += 1
            for name, values in self._finite.items():
                if record[name] is not None:
                    values.append(record[name])
            page = f" page {record['page']}" if len(records) > 1 else ""
            yield _row(
                [_number(record[name]) for name in self._headings], record["predicted"] + page
            )

    def mean(self) -> Iterator[str]:
        if self._pages < 2:
            return
        means = [sum(values) / len(values) if values else None for values in self._finite.values()]
        label = f"mean of {self._pages}"
        for name, values in self._finite.items():
            if 0 < len(values) < self._pages:
                label += f"; {self._headings[name]} of the {len(values)} finite"
        yield _row(list(map(_number, means)), label)


def _number(value: float | None) -> str:
    return "inf" if value is None else str(value) if type(value) is int else f"{value:.2f}"


def _row(cells: Sequence[str], name: str) -> str:
    return " ".join(cell.rjust(9) for cell in cells) + "  " + one_line(name)
