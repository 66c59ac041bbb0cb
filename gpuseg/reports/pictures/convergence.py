"""The convergence plots of `gpuseg optimize` and `gpuseg compare`."""

from typing import Any

import numpy as np

from gpuseg.optimisation.result import Optimum
from gpuseg.reports.comparison import Problems

FORMATS = ("png", "svg", "pdf")
_MOST_POINTS = 1000
_MOST_RUNS = 50
MOST_PANELS = 100
_MEAN_POINTS = 200


def draw(found: Optimum) -> Any:
    """Plot each run's best value so far, and their median."""
    from matplotlib.figure import Figure

    histories = [run.history for run in found.runs if run.history is not None]
    ticks = np.unique(np.linspace(0, len(histories[0]) - 1, _MOST_POINTS).astype(int))
    evaluations = histories[0][ticks, 0]
    values = np.array([history[ticks, 1] for history in histories])
    median = np.median(np.where(np.isnan(values), np.inf, values), axis=0)

    figure = Figure(figsize=(7, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    if len(values) > 1:
        lines = axes.plot(evaluations, values[:_MOST_RUNS].T, color="0.75", linewidth=0.7)
        lines[0].set_label("runs")
    axes.plot(evaluations, median, linewidth=2, label="median" if len(values) > 1 else "run")
    finite = values[np.isfinite(values)]
    positive = finite[finite > 0]
    if positive.size and finite.min() >= 0 and positive.max() > 20 * positive.min():
        axes.set_yscale("log")
    axes.set(xlabel="evaluations", ylabel="best feasible value")
    axes.set_title(f"{found.search} on {found.problem}, {len(found.x)} variables", parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def draw_means(problems: Problems, budget: int) -> Any:
    """Plot each search's mean best score so far, in a panel for each image and class count."""
    from matplotlib.figure import Figure

    inputs, counts = ([*dict.fromkeys(own)] for own in zip(*problems, strict=True))
    names = [*dict.fromkeys(name for own in problems.values() for name in own)]
    figure = Figure(figsize=(3.8 * len(counts) + 1.5, 2.9 * len(inputs)), layout="constrained")
    ticks, lines = np.linspace(1, budget, _MEAN_POINTS), {}
    for (name, classes), searches in problems.items():
        place = inputs.index(name) * len(counts) + counts.index(classes) + 1
        axes = figure.add_subplot(len(inputs), len(counts), place)
        for search, runs in searches.items():
            if search != "exact":
                curve = np.mean([_best_at(ticks, run["history"]) for run in runs], axis=0)
                (lines[search],) = axes.plot(ticks, curve, color=f"C{names.index(search)}")
        lines["optimum"] = axes.axhline(runs[0]["optimum"], color="black", ls=":", linewidth=1)
        axes.set_title(f"{name}, {classes} classes", fontsize=10, parse_math=False)
        axes.set(xlabel="evaluations", ylabel=f"mean best score ({runs[0]['criterion']})")
        axes.ticklabel_format(useOffset=False)
        axes.grid(alpha=0.3)
    legend = figure.legend(lines.values(), [*lines], loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _best_at(ticks: np.ndarray, history: list[list[float]]) -> np.ndarray:
    spent, bests = np.transpose(history)
    return np.append(np.nan, bests)[spent.searchsorted(ticks, "right")]
