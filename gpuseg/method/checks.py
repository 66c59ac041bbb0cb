"""Refuses options that contradict each other, and wrong names of axes and devices."""

import itertools
import math
import re
from typing import Any

from gpuseg.errors import UsageError
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan

MAX_STEPS = 100_000


def check_together(options: Any) -> None:
    """Check an `Options`, whose values have each been checked alone."""
    for check in _check_search, _check_levels, _check_objects, _check_sizes:
        check(options)


def _check_search(options: Any) -> None:
    if options.window % 2 == 0:
        raise UsageError(f"window must be odd, not {options.window}")
    if (topology := options.topology) != TOPOLOGIES[0]:
        if options.search == "exact":
            raise UsageError(f"topology cannot be {topology!r}: the exact search has no swarm")
        Plan(OPTIMISERS[options.search], 1, 0, topology=topology)  # It refuses what does not suit.
    if options.evaluations and options.steps is not None:
        raise UsageError("evaluations and steps both set the budget: give one")
    is_budgeted = options.evaluations and options.search != "exact"
    if is_budgeted and not 0 <= (plan := options.plan).generations <= MAX_STEPS:
        raise UsageError(
            f"{options.search} with {plan.population} particles takes from {plan.population} to "
            f"{plan.population + MAX_STEPS * plan.breeders} evaluations, not {options.evaluations}"
        )
    if options.threshold is None:
        return
    if (count := len(options.threshold)) != options.classes - 1:
        wanted = f"{options.classes - 1} threshold pair{'s' * (options.classes > 2)}"
        raise UsageError(f"{options.classes} classes take {wanted}, not {count}")
    for (s, t), (next_s, next_t) in itertools.pairwise(options.threshold):
        if next_s < s or next_t < t:
            raise UsageError(
                f"thresholds must not decrease, but {next_s:g},{next_t:g} follows {s:g},{t:g}"
            )


def _check_levels(options: Any) -> None:
    low, high = options.range or (0, 1)
    if not 0 < high - low < math.inf:
        raise UsageError(f"range must run from low to high, not from {low:g} to {high:g}")
    if isinstance(options.clip, tuple) and not 0 <= options.clip[0] < options.clip[1] <= 100:
        raise UsageError("clip takes a lower and a higher percentile, from 0 to 100")
    if options.local_contrast and not options.flatten:
        raise UsageError("local_contrast needs flatten")
    is_sized = options.min_size == "auto" and not options.rules.speck_share
    if (options.min_edge or is_sized) and not options.prepares:
        raise UsageError("min_edge and an automatic min_size need flatten or a preset")


def _check_objects(options: Any) -> None:
    added = {"shapes": options.shapes, "ring": options.ring, "within": options.has_parents}
    for name, value in added.items():
        if value and not options.measure:
            raise UsageError(f"{name} adds columns to the table, so it needs measure")
    if options.shapes and options.volume:
        raise UsageError("shapes measures flat objects, so it does not go with volume")
    if options.has_objects and (other := options.cutting_option):
        raise UsageError(f"objects takes labels as they are, so it does not go with {other}")


def _check_sizes(options: Any) -> None:
    if options.scale == "auto" and not options.rules.reads_ink:
        raise UsageError("scale auto goes by a page's strokes: give preset document or print")
    if options.scale != 1 and not options.may_enlarge:
        raise UsageError(
            "scale is for pages, and does not go with volume, or with measuring, splitting, "
            "numbering or excluding objects"
        )
    if options.diameter and not (options.rules.surveys or options.split or options.sorts_by_size):
        raise UsageError("one diameter needs split, or the preset cells, nuclei or particles")
    if options.pixel_size and options.dpi:
        raise UsageError("pixel_size and dpi both set the calibration: give one")


def check_axes(axes: str, name: str) -> None:
    if not re.fullmatch(r"(?=.*Y)(?=.*X)(?!.*([^Q]).*\1)[TZCYXSQ]+", axes):
        raise UsageError(
            f"{name} takes Y, X and any of T, Z, C (channels), S (colours) and Q (other), "
            "each once but for Q, as in ZYX or YXC"
        )


def parse_device(device: str) -> tuple[str, int]:
    """Split a device's name into `auto`, `cpu` or `cuda`, and the card's index."""
    name = str(device)  # It may be a `torch.device`.
    if name in ("auto", "cpu", "cuda"):
        return name, 0
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index.isascii() and index.isdigit()):
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    return kind, int(index)
