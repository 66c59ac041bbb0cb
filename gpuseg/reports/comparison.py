"""What `gpuseg compare` tells: its two tables, and a record for each run."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

import numpy as np

from gpuseg.reports.console import one_line
from gpuseg.reports.markdown import Table
from gpuseg.reports.ranks import friedman_test, rank_sum_test
from gpuseg.reports.records import Record

REPORT = "report of compared runs"
_SIGNIFICANT = 0.05
Problems = dict[tuple[str, int], dict[str, list[Record]]]  # By input and classes, then by search.


def by_problem(records: Iterable[Record]) -> Problems:
    """Group the runs that have a result."""
    problems: Problems = {}
    for record in records:
        if not record["message"]:
            searches = problems.setdefault((record["input"], record["classes"]), {})
            searches.setdefault(record["search"], []).append(record)
    return problems


def tables(problems: Problems, title: str, core_ms: Mapping[str, float]) -> Iterator[Table]:
    """Yield a table with a row for each problem and search, and one that ranks the optimisers."""
    names = [*dict.fromkeys(name for own in problems.values() for name in own if name != "exact")]
    names = [name for name in names if all(name in own for own in problems.values())]
    gaps = {
        (problem, name): np.array([run["gap"] for run in runs])
        for problem, own in problems.items()
        for name, runs in own.items()
    }
    tests: dict[Any, tuple[float, bool]] = {}
    if names:
        means = [[fmean(gaps[problem, name]) for name in names] for problem in problems]
        ranks, p = friedman_test(np.array(means))
        leader = names[ranks.argmin()]
        rivals = [key for key in gaps if key[1] not in (leader, "exact")]
        tests = {key: rank_sum_test(gaps[key], gaps[key[0], leader]) for key in rivals}

    columns = "optimum", "mean", "sd", "best", "hits", "PSNR", "SSIM", "ms", "Wilcoxon p"
    table = Table(title, ["image", "classes", "search", *columns])
    for problem, own in problems.items():
        for name, runs in own.items():
            test = tests.get((problem, name), [None])
            table.rows.append([_text(problem[0]), problem[1], _text(name), *_sums(runs), test[0]])
    yield table
    if not names:
        return

    table = Table(
        f"Over {len(problems)} problem{'s' * (len(problems) > 1)}: Friedman's p is {p:.3g}, and "
        f"Wilcoxon's rank-sum tests are against {_text(leader)}, at {_SIGNIFICANT:.0%}",
        ["search", "Friedman rank", "better", "alike", "worse", "hits", "mean gap", "ms"],
    )
    if core_ms:
        table.columns = [*table.columns, "ms on one CPU core", "speed-up"]
    for rank, name in sorted(zip(ranks.tolist(), names, strict=True), key=itemgetter(0)):
        runs = [run for own in problems.values() for run in own[name]]
        decided = [low for key, (p, low) in tests.items() if key[1] == name and p < _SIGNIFICANT]
        counts = sum(decided), len(problems) - len(decided), len(decided) - sum(decided)
        row = [_text(name), f"{rank:.2f}", *([None] * 3 if name == leader else counts), _hits(runs)]
        row += [_mean(runs, "gap"), ms := _mean(runs, "ms")]
        if core_ms:
            row += [core_ms[name], f"{core_ms[name] / ms:,.1f}x"] if name in core_ms else [None] * 2
        table.rows.append(row)
    yield table


def _sums(runs: Sequence[Record]) -> list[Any]:
    scores = np.array([run["score"] for run in runs])
    # Equal scores must give 0, which their rounded mean might not.
    deviation = float((scores - scores[0]).std(ddof=1)) if len(runs) > 1 else None
    optimum, mean, best = (
        f"{each:#.8g}" for each in (runs[0]["optimum"], scores.mean(), scores.max())
    )
    psnr = fmean(math.inf if run["psnr"] is None else run["psnr"] for run in runs)
    ssim = None if runs[0]["ssim"] is None else f"{_mean(runs, 'ssim'):.4f}"
    return [optimum, mean, deviation, best, _hits(runs), f"{psnr:.2f}", ssim, _mean(runs, "ms")]


def _mean(runs: Sequence[Record], name: str) -> float:
    return fmean([run[name] for run in runs])


def _hits(runs: Sequence[Record]) -> str:
    return f"{fmean([run['gap'] == 0 for run in runs]):.0%}"


def _text(name: str) -> str:
    return one_line(name).replace("|", "\\|")


def flatten(record: Record) -> Record:
    """Drop the history, and put the thresholds in one cell, as in `46 100` or `46,47 100,98`."""
    each = record["thresholds"] or ()
    words = [",".join(map(str, own)) if isinstance(own, list) else str(own) for own in each]
    row = record | {"thresholds": " ".join(words)}
    row.pop("history", None)
    return row
