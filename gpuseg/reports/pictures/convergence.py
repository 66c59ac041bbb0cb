"""The convergence plot of `gpuseg optimize`."""

import numpy as np

from gpuseg.optimisation.result import Optimum
from gpuseg.reports.pictures.figures import save_figure
from gpuseg.system.privacy import Gates

FORMATS = ("png", "svg", "pdf")
_MOST_POINTS = 1000
_MOST_RUNS = 50


def draw(found: Optimum, path: str, gates: Gates) -> None:
    """Plot each run's best value so far, and their median, and save the figure."""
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
    save_figure(figure, path, gates)
