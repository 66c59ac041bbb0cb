"""Sorts DICOM slices into volumes by their positions, which their names need not follow."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuseg.images.metadata import Series, SlicePlace

_SAME_DEPTH = 1e-3  # mm
_UNEVEN = 0.05  # Of a step; positions are often rounded to a tenth of a millimetre.


class Stack(NamedTuple):
    order: list[int]  # The slices, time by time.
    times: int
    step: float | None
    doubt: str

    def laid_over(self, series: Series) -> Series:
        """Return one slice's series with this stack's axes and step put in."""
        sizes = {"T": self.times, "Z": len(self.order) // self.times}
        sizes = {axis: size for axis, size in sizes.items() if size > 1}
        series = replace(series, axes="".join(sizes), shape=tuple(sizes.values()))
        if not self.step:
            return series
        voxel_size, units = (*series.voxel_size[:2], self.step), (*series.units[:2], "mm")
        return replace(series, voxel_size=voxel_size, units=units)


def arrange(places: Sequence[SlicePlace]) -> list[Stack]:
    """Sort the slices into a stack for each series and direction."""
    ranked = sorted(range(len(places)), key=lambda at: (places[at].group, places[at].number))
    groups = itertools.groupby(ranked, lambda at: places[at].group)
    return [_stack(list(members), places) for _, members in groups]


def _stack(members: list[int], places: Sequence[SlicePlace]) -> Stack:
    if places[members[0]].depth is None:
        doubt = "its slices have no positions, so they are in the order of their instance numbers"
        return Stack(members, 1, None, doubt if len(members) > 1 else "")
    depths = np.array([places[at].depth for at in members], float)
    order = np.argsort(depths, kind="stable")
    layers = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_DEPTH) + 1)
    layers = [np.sort(layer) for layer in layers]  # By instance number, and so by time.
    steps = np.diff([depths[layer[0]] for layer in layers])
    usual = float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else None
    doubt = ""
    if usual and np.ptp(steps) > max(_UNEVEN * usual, min(0.11, usual / 2)):
        doubt = (
            f"its slices are {steps.min():.4g} to {steps.max():.4g} mm apart, but all count as "
            f"{usual:.4g}: some may be missing"
        )
    elif usual:
        usual = float(steps.mean())
    times = len(layers[0])
    if any(len(layer) != times for layer in layers):
        times, doubt = 1, "some of its slices have the same position: see that none is there twice"
    else:
        order = np.transpose(layers).ravel()
    return Stack([members[at] for at in order], times, usual and float(f"{usual:.6g}"), doubt)
