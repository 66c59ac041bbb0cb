"""`--plot`: one page's input, result, histogram, score surface and convergence in one figure."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from gpuseg.method.notes import message
from gpuseg.reports.console import one_line, shortened, thresholds_text
from gpuseg.reports.pictures.figures import save_figure
from gpuseg.reports.pictures.previews import PlotData
from gpuseg.system.privacy import Gates

_RED, _BLUE, _GREY = "#e0193c", "#2563ad", "#555555"
_LEVELS = (-0.5, 255.5, -0.5, 255.5)
# In inches. The panels have fixed places, since a layout engine would draw the figure twice more.
_WIDTH, _PICTURE_WIDTH, _PICTURE_LEFTS, _PICTURE_BOTTOM = 13.0, 6.2, (0.15, 6.65), 4.15
_CHART_SIDE, _CHART_LEFTS, _CHART_BOTTOM = 2.95, (0.7, 5.1, 9.85), 0.6
_MOST_RINGS = 300  # More would hide the surface.
_RINGS = {"s": 16, "c": "white", "edgecolors": "black", "linewidths": 0.5}
_DOTS = {"s": 2.5, "c": "black", "alpha": 0.5, "linewidths": 0}
_LEGEND: dict[str, Any] = {"fontsize": 9, "loc": "lower right", "framealpha": 0.9}


def write_plot(path: str, data: PlotData, gates: Gates) -> None:
    with rc_context({"axes.titley": 1}):  # Or each title's place is worked out from all the ticks.
        save_figure(draw(data), path, gates)


def draw(data: PlotData) -> Figure:
    record = data.record
    aspect = record["height"] / record["width"]
    picture_height, heading = min(5.0, max(1.2, _PICTURE_WIDTH * aspect)), _heading(data)
    height = _PICTURE_BOTTOM + picture_height + 0.7 + 0.2 * heading.count("\n")
    figure = Figure((_WIDTH, height))
    figure.suptitle(heading, y=1 - 0.08 / height, parse_math=False, fontsize=12)

    def panel(*inches: float) -> Any:
        return figure.add_axes(tuple(np.divide(inches, (_WIDTH, height) * 2)))

    shares = ", ".join(f"{share:.1%}" for share in record["fractions"])
    classes = len(record["fractions"])
    titles = (
        f"Input: {record['width']} \N{MULTIPLICATION SIGN} {record['height']}, {record['dtype']}",
        f"Result: class shares {shares}" if classes <= 5 else f"Result: {classes} classes",
    )
    pictures = data.picture, data.mask
    for left, pixels, title in zip(_PICTURE_LEFTS, pictures, titles, strict=True):
        axes = panel(left, _PICTURE_BOTTOM, _PICTURE_WIDTH, picture_height)
        axes.imshow(pixels, aspect="equal" if 0.02 < aspect < 50 else "auto")
        axes.set(title=title, xticks=[], yticks=[])
    charts = _draw_histogram, _draw_surface, _draw_convergence
    for left, chart in zip(_CHART_LEFTS, charts, strict=True):
        chart(panel(left, _CHART_BOTTOM, _CHART_SIDE, _CHART_SIDE), data)
    return figure


def _heading(data: PlotData) -> str:
    record = data.record
    name = shortened(one_line(record["input"]), 80)
    if data.pages > 1:
        name += f" (the first of {data.pages} pages)"
    lines = [name]
    if record["thresholds"]:
        facts = thresholds_text(record) if len(record["thresholds"]) < 5 else "thresholds as marked"
        lines.append(f"{facts}; separability {record['separability']:.2f}")
    if record["notes"]:
        lines.append(shortened(message(record["notes"]), 130))
    return "\n".join(lines)


def _cuts(data: PlotData) -> np.ndarray:
    """Return the threshold pairs, in levels."""
    cuts = data.details.solution.cuts if data.record["thresholds"] else ()
    return np.array([(cut.s, cut.t) for cut in cuts]).reshape(-1, 2)


def _draw_histogram(axes: Any, data: PlotData) -> None:
    counts = data.details.histogram
    if not counts.any():
        _explain(axes, "2D histogram", "Every pixel was left out.")
        return
    low, high = data.record["range"]
    scale = "" if (low, high) == (0, 255) else f" (from {low:.5g} to {high:.5g})"
    if data.record.get("preparation"):
        scale = " after preparation"
    axes.set(title="2D histogram", xlabel=f"grey level{scale}", ylabel="mean level of the window")
    norm = LogNorm(0.3, max(2, counts.max()))  # From below 1, so that lone pixels show.
    _show_levels(axes, np.ma.masked_equal(counts, 0), "pixels", cmap="Blues", norm=norm)
    for number, (s, t) in enumerate(_cuts(data) + 0.5):
        label = None if number else "class boundary"
        axes.plot([-0.5, s, s], [t, t, -0.5], color=_RED, linewidth=1.2, label=label)
    _zoom(axes, data)
    if data.record["thresholds"]:
        axes.legend(**{**_LEGEND, "loc": "upper left"})


def _draw_surface(axes: Any, data: PlotData) -> None:
    cuts, trace = _cuts(data), data.details.trace
    if data.surface is None or np.isnan(data.surface).all():
        _explain(axes, "Score", "No threshold fills every class,\nso there is nothing to score.")
        return
    title = "Score" if len(cuts) == 1 else "Score as one pair moves"
    axes.set(
        title=f"{title} ({data.record['criterion']})",
        xlabel="grey threshold",
        ylabel="mean threshold",
    )
    # Most of the colours go to the high scores, among which the search has to choose.
    _show_levels(axes, data.surface, "score", cmap="viridis", norm=PowerNorm(2))
    axes.images[0].colorbar.locator = MaxNLocator(4)
    if trace is not None:
        s, t = trace.pairs.reshape(-1, 2).T
        who = "swarm" if str(data.record["search"]).startswith("pso") else "population"
        few = len(s) <= _MOST_RINGS
        axes.scatter(s, t, label=f"final {who}", **(_RINGS if few else _DOTS))
    size = 170 if len(cuts) < 5 else 70
    axes.scatter(
        *cuts.T, size, _RED, marker="*", edgecolors="white", linewidths=0.6, label="threshold"
    )
    _zoom(axes, data)
    axes.legend(**_LEGEND)


def _draw_convergence(axes: Any, data: PlotData) -> None:
    record, trace = data.record, data.details.trace
    if trace is None or not record["thresholds"] or np.isnan(trace.scores).all():
        _explain(axes, "Convergence", _why_no_curve(data))
        return
    axes.set(title=f"Convergence ({record['search']})", xlabel="generation", ylabel="score")
    marker = "." if len(trace.scores) <= 40 else None
    axes.plot(trace.scores, color=_BLUE, drawstyle="steps-post", marker=marker, label="best so far")
    label = f"result, {record['score']:.6g}"
    span = 0, max(1, len(trace.scores) - 1)
    axes.plot(span, [record["score"]] * 2, color=_RED, linestyle="--", linewidth=1, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(alpha=0.25)
    axes.legend(**_LEGEND)


def _why_no_curve(data: PlotData) -> str:
    record = data.record
    if not record["thresholds"]:
        return "A blank or constant image\nneeds no search."
    if record["search"] is None:
        cause = "The threshold was given,\nso nothing was searched."
    elif record["search"] == "exact":
        cause = "The exact search has no generations:\nits result is the optimum."
    elif data.details.trace is not None:
        cause = "No generation held a valid partition:\nthe threshold was found afterwards."
    elif data.details.solution.levels == 2:
        cause = "Two levels are split between them,\nwith no search."
    else:
        cause = "The threshold is shared,\nand was searched for all pages together."
    return f"{cause}\n\nScore {record['score']:.6g}"


def _show_levels(axes: Any, values: np.ndarray, unit: str, **style: Any) -> None:
    shown = axes.imshow(values.T, origin="lower", extent=_LEVELS, interpolation="nearest", **style)
    # Powers of ten would be set by matplotlib's formula parser, which is slow to start.
    bar = axes.figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)), format="{x:g}")
    bar.minorlocator = NullLocator()
    bar.ax.set_xlabel(unit, loc="left", fontsize=9, labelpad=18)


def _zoom(axes: Any, data: PlotData) -> None:
    """Zoom the axes to the levels in use, which in a dim image are a small corner."""
    used = np.concatenate([*np.nonzero(data.details.histogram), _cuts(data).ravel()])
    margin = 4 + np.ptp(used) // 20
    limits = max(-0.5, used.min() - margin), min(255.5, used.max() + margin)
    axes.set(xlim=limits, ylim=limits)


def _explain(axes: Any, title: str, text: str) -> None:
    axes.set(title=title, xticks=[], yticks=[], facecolor="#f5f5f5")
    axes.spines[:].set_visible(False)
    axes.text(0.5, 0.5, text, ha="center", va="center", color=_GREY, transform=axes.transAxes)
