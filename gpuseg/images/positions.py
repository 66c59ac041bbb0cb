"""Sorts DICOM slices into volumes by their positions, which their names need not follow."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.metadata import Fields, Series, SlicePlace
from gpuseg.images.scenes import calibration

_SAME_DEPTH = 0.02  # Of a pixel.
_SAME_SIDES, _SAME_SPACING = 0.01, 1e-3
_UNEVEN = 0.05  # Of a step.
_ROUNDING = 0.11  # mm. Positions are often rounded to a tenth of one.
_UNKNOWN_PIXEL = 0.05  # mm
_UNPLACED = "its slices have no positions, so they are in the order of their instance numbers"

Checksum = Callable[[int], object]  # Of the pixels of a slice.


class Stack(NamedTuple):
    order: list[int]  # The slices, time by time.
    series: Series


def arrange(
    places: Sequence[SlicePlace], series_of: Callable[[int], Series], checksum: Checksum | None
) -> tuple[list[Stack], list[str]]:
    """Sort the slices into stacks, without copies. Return those, and what there is to say.

    `series_of` describes one slice. Without a `checksum`, no slice is a copy for its pixels alone.
    """
    firsts: dict[object, int] = {}
    for at, place in enumerate(places):
        firsts.setdefault(place if place.uid and (place.corner or place.number) else at, at)
    ranked = sorted(firsts.values(), key=lambda at: (places[at].group, places[at].number))
    checksum = checksum and functools.cache(checksum)
    stacks, notes, seen = [], [], defaultdict[object, list[list[int]]](list)
    for members in _alike(ranked, places):
        if not places[members[0]].corner:
            series = series_of(members[0]).along([("Z", len(members))])
            stacks.append(Stack(members, series))
            notes += [_UNPLACED] * (len(members) > 1)
            continue
        for layers in _by_kind(members, places):
            volumes = []
            for volume in _volumes(layers, places):
                first = places[volume[0]]
                rivals = seen[first.kind, first.sides, *(places[at].corner for at in volume)]
                if not (checksum and any(_is_copy(volume, each, checksum) for each in rivals)):
                    rivals.append(volume)
                    volumes.append(volume)
            if volumes:
                series = series_of(volumes[0][0]).along([("T", len(volumes)), ("Z", len(layers))])
                series, remarks = placed(series, [places[at] for at in volumes[0]])
                stacks.append(Stack([at for volume in volumes for at in volume], series))
                notes += remarks
    if copies := len(places) - sum(len(stack.order) for stack in stacks):
        notes.append(
            f"what is there twice counts once: {copies} of {len(places)} slices are left out"
        )
    return stacks, [*dict.fromkeys(notes)]


def _alike(ranked: list[int], places: Sequence[SlicePlace]) -> list[list[int]]:
    """Group the slices of one series that have nearly the same directions and pixel size."""
    groups: list[list[int]] = []
    known: dict[object, list[int]] = {}
    for at in ranked:
        place = places[at]
        if (key := (place.group, place.sides, place.spacing)) not in known:
            known[key] = next((own for own in groups if _is_like(place, places[own[0]])), [])
            if not known[key]:
                groups.append(known[key])
        known[key].append(at)
    return groups


def _is_like(one: SlicePlace, other: SlicePlace) -> bool:
    if one.group != other.group or len(one.sides) != len(other.sides):
        return False
    sides = zip(one.sides, other.sides, strict=True)
    return all(abs(a - b) <= _SAME_SIDES for a, b in sides) and all(
        abs(a - b) <= _SAME_SPACING * a for a, b in zip(one.spacing, other.spacing, strict=True)
    )


def _by_kind(members: list[int], places: Sequence[SlicePlace]) -> Iterator[list[list[int]]]:
    """Yield each stack's layers. Echoes and image types are stacks apart if they share a layer."""
    layers = _layers(members, places)
    if all(places[at].kind == places[layer[0]].kind for layer in layers for at in layer[1:]):
        yield layers
        return
    kinds = defaultdict(list)
    for at in members:
        kinds[places[at].kind].append(at)
    yield from (_layers(own, places) for own in kinds.values())


def _layers(members: list[int], places: Sequence[SlicePlace]) -> list[list[int]]:
    """Return the slices at each depth, in the order of their instance numbers, and so of time."""
    first = places[members[0]]
    depths = np.array([places[at].corner for at in members]) @ _directions(first)[0]
    order = np.argsort(depths, kind="stable")
    ends = np.flatnonzero(np.diff(depths[order]) > _SAME_DEPTH * _pixel(first)) + 1
    indices, bounds = order.tolist(), [0, *ends.tolist(), len(members)]
    spans = itertools.pairwise(bounds)
    return [[members[at] for at in sorted(indices[start:end])] for start, end in spans]


def _volumes(layers: list[list[int]], places: Sequence[SlicePlace]) -> list[list[int]]:
    """Return the slices of each time point that has them all."""
    if len({len(layer) for layer in layers}) > 1 and min(map(len, layers)) > 1:
        # Only the instance numbers can tell which slices are the spare ones.
        layers = [
            [*{places[at].number: at for at in layer[::-1]}.values()][::-1] for layer in layers
        ]
        numbers = [[places[at].number for at in own] for own in zip(*layers, strict=False)]
        if len(numbers) < 2 or np.ptp(np.diff(numbers, axis=0), axis=1).any():
            raise InputError("some of its time points lack slices; copy or export it again")
    return [*map(list, zip(*layers, strict=False))]


def _is_copy(volume: list[int], other: list[int], checksum: Checksum) -> bool:
    pairs, middle = [*zip(volume, other, strict=True)], len(volume) // 2  # The ends may be blank.
    return all(checksum(one) == checksum(two) for one, two in pairs[middle:] + pairs[:middle])


def _directions(place: SlicePlace) -> np.ndarray:
    """Return the directions of z, y and x in the patient, as rows."""
    across, down = np.reshape(place.sides, (2, 3))
    return np.array([np.cross(across, down), down, across])


def _pixel(place: SlicePlace) -> float:
    return min(place.spacing) or _UNKNOWN_PIXEL


def placed(series: Series, places: Sequence[SlicePlace]) -> tuple[Series, list[str]]:
    """Return the series of these slices with their step and places, and any remark on those."""
    first, directions = places[0], _directions(places[0])
    corners = np.array([place.corner for place in places])
    if len(places) == 1:
        stride = directions[0] * (series.voxel_size[2] or 1)
        return replace(series, placement=_placement(first, stride)), []
    offsets = (corners - corners[0]) @ directions.T
    steps = np.diff(offsets[:, 0])
    step = float(np.sort(steps)[(len(steps) - 1) // 2])
    slack = max(_UNEVEN * step, min(_ROUNDING, step / 2, _pixel(first) / 2))
    changes: dict[str, Any] = {}
    remarks = []
    if is_uneven := np.ptp(steps) > slack:
        remarks.append(
            f"its slices are {steps.min():.4g} to {steps.max():.4g} mm apart: each is measured "
            f"with its own thickness, but the mask states one step, {step:.4g}"
        )
    else:
        step = float(steps.mean())
        changes["placement"] = _placement(first, (corners[-1] - corners[0]) / len(steps))
    if all(first.spacing) and (is_uneven or abs(offsets[:, 1:]).max() > _pixel(first) / 2):
        in_voxels = offsets / (step, *first.spacing[::-1])
        changes["corners"] = tuple(map(tuple, in_voxels.tolist()))
    sizes = calibration([*first.spacing, f"{step:.6g}"], "mm")
    return replace(series, **sizes, **changes), remarks


def _placement(first: SlicePlace, stride: np.ndarray) -> Fields:
    """Return NIfTI's fields for a stack. Its x and y run the other way than DICOM's."""
    if not all(first.spacing):
        return ()
    _, down, across = _directions(first)
    columns = across * first.spacing[0], down * first.spacing[1], stride, first.corner
    rows = (np.column_stack(columns) * [[-1], [-1], [1]]).tolist()
    return (*((f"srow_{axis}", tuple(row)) for axis, row in zip("xyz", rows, strict=True)),)
