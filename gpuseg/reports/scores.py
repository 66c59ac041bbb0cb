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
_SOURCE_HEADINGS = {"psnr": "PSNR", "ssim": "SSIM"}


class ScoreTable:
    """The table of scores. Rows come one by one, so the names, of unknown width, stand last."""

    def __init__(self, of_instances: bool = False, of_sources: bool = False) -> None:
        self._headings = _INSTANCE_HEADINGS if of_instances else _HEADINGS
        if of_sources:
            self._headings = _SOURCE_HEADINGS
        self._pages = 0
        self._finite: dict[str, list[float]] = {name: [] for name in self._headings}

    def rows(self, record: Record, has_pages: bool) -> Iterator[str]:
        """Yield a page's line, after the headings at first."""
        if not self._pages:
            yield _row(list(self._headings.values()), "mask")
        self._pages += 1
        for name, values in self._finite.items():
            if record[name] is not None:
                values.append(record[name])
        cells = [_number(name, record[name]) for name in self._headings]
        yield _row(cells, record["predicted"] + f" page {record['page']}" * has_pages)

    def mean(self) -> Iterator[str]:
        if self._pages < 2:
            return
        means = [sum(values) / len(values) if values else None for values in self._finite.values()]
        label = f"mean of {self._pages}"
        for name, values in self._finite.items():
            if 0 < len(values) < self._pages:
                label += f"; {self._headings[name]} of the {len(values)} finite"
        yield _row(list(map(_number, self._headings, means)), label)


def _number(name: str, value: float | None) -> str:
    if name == "ssim":
        return "-" if value is None else f"{value:.4f}"
    return "inf" if value is None else str(value) if type(value) is int else f"{value:.2f}"


def _row(cells: Sequence[str], name: str) -> str:
    return " ".join(cell.rjust(9) for cell in cells) + "  " + one_line(name)
