"""Takes a bounded sample of some pages, and has the trials of method/survey.py made on it."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.cpu.trials import Field
from gpuseg.method import survey
from gpuseg.method.options import STAINS, Options
from gpuseg.method.planes import DeviceArray, Plane
from gpuseg.method.survey import Found, Survey, Trial
from gpuseg.pipeline.device import Call, Device
from gpuseg.pipeline.scenes import ALL_ROWS, Page, Unreadable

_BLOCK = 4096  # A larger page is cut into blocks of at most this side.
_SAMPLED = 8  # So many blocks or pages are tried together. More follow only if those are empty.
_GLANCE, _LOOK = 96, 288  # The windows' sides: for all trials, and then for those that matter.
_FARTHEST = 1e6  # Floats are cut off at this many times their spread, so that squares stay finite.

_Block = tuple[Page, slice, slice]


async def surveyed(
    pages: Sequence[Page], options: Options, diameter: float, device: Device
) -> tuple[Options, Survey]:
    """Return the options with any stain that the pages have, and what their objects are like.

    A `diameter` that is not 0 is taken as it is, and only the rest is found.
    """
    blocks, found, own = [*_blocks(pages)], Survey(), options
    samples = -(-len(blocks) // _SAMPLED)
    for first in range(samples):
        planes = [
            plane
            async for plane in _read(blocks[(first + samples // 2) % samples :: samples], device)
        ]
        own = options.stained if _are_stained(planes, options) else options
        found = _survey([plane.for_options(own) for plane in planes], own, diameter)
        if found.diameter:
            break
    if diameter:
        sign = found.sign if found.diameter else _signs(own)[0]
        return own, found._replace(diameter=diameter, sign=sign, rival=0)
    return own, found


def _blocks(pages: Sequence[Page]) -> Iterator[_Block]:
    def spans(length: int) -> list[slice]:
        count = -(-length // _BLOCK)
        return [slice(at * length // count, (at + 1) * length // count) for at in range(count)]

    for page in pages:
        for rows in spans(page.shape[0]):
            yield from ((page, rows, columns) for columns in spans(page.shape[1]))


async def _read(blocks: Sequence[_Block], device: Device) -> AsyncIterator[Plane]:
    for page, rows, columns in blocks:
        with suppress(Unreadable):
            plane = page.read(rows) if page.by_rows else page.read(ALL_ROWS).rows(rows)
            if isinstance(plane.pixels, DeviceArray):
                plane = await device.run(Call(partial(_on_host, plane)))
            roi = None if plane.roi is None else plane.roi[:, columns]
            pixels = plane.pixels[:, columns]
            yield plane.holding(pixels.copy() if page.by_rows else pixels, roi)


def _on_host(plane: Plane, workspace: Workspace) -> Plane:
    def fetched(array: Any) -> Any:
        if not isinstance(array, DeviceArray):
            return array
        ends = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        before, size = -sum(min(end, 0) for end in ends), sum(map(abs, ends)) + array.dtype.itemsize
        with workspace:
            memory = workspace.queue.fetch(array.pointer - before, np.empty(size, np.uint8))
        return np.ndarray(array.shape, array.dtype, memory, before, array.strides)

    return plane.holding(fetched(plane.pixels), fetched(plane.roi))


def _are_stained(planes: Sequence[Plane], options: Options) -> bool:
    if not options.rules.seeks_nuclei or options.channel is not None or options.object == "bright":
        return False
    return any(
        plane.blends
        and plane.pixels.dtype.char == "B"
        and survey.looks_stained(plane.pixels[:: -(-len(plane.pixels) // 64), ::4])
        for plane in planes
    ) and all(plane.blends and plane.pixels.dtype.char == "B" for plane in planes)


def _signs(options: Options) -> tuple[int, ...]:
    if options.stain or (options.mix in STAINS and not options.object):
        return (1,)
    return {"bright": (1,), "dark": (-1,), None: (1, -1)}[options.object]


def _survey(planes: Sequence[Plane], options: Options, diameter: float) -> Survey:
    greys = [
        own
        for plane in planes
        if min(plane.pixels.shape[:2]) > 1 and (own := _greys(plane, options)) is not None
    ]
    if not greys:
        return Survey()
    unit, step = 1.0, float(all(plane.pixels.dtype.kind != "f" for plane in planes))
    if any(own.dtype.kind == "f" for own in greys):
        greys, unit = _in_singles(greys)
    fields = [Field(own, step / unit) for own in greys]
    ranked = _ranked(fields, options, diameter)
    if ranked and not diameter and options.has_parents and options.rules.seeks_particles:
        # The parents often glow in their foci's channel too.
        largest = ranked[0].size - survey.PART_OCTAVES
        ranked = survey.with_parts(ranked, _ranked(fields, options, 0, largest))
    if ranked and not diameter and survey.may_be_beads(ranked[0], sum(own.size for own in greys)):
        for field in fields:
            field.hide(ranked[0])
        ranked = survey.with_crowd(ranked, _ranked(fields, options, diameter))
    best = survey.verdict(ranked)
    return best._replace(depth=best.depth * unit, faintest=best.faintest * unit)


def _ranked(
    fields: Sequence[Field], options: Options, diameter: float, largest: float = math.inf
) -> list[survey.Candidate]:
    """Glance at all sizes under `largest`, look closer at the likely ones, and return those."""
    rules, side = options.rules, max(field.side for field in fields)
    count = partial(survey.candidates, by_area=not (rules.seeks_nuclei or rules.seeks_particles))
    ladder = [own for own in survey.ladder(side, _signs(options), diameter) if own.size < largest]

    def tried(trials: Sequence[Trial], window: int = _LOOK) -> Found:
        return Found.joined(rows for field in fields for rows in field.objects(trials, window))

    is_thorough = rules.seeks_particles or diameter
    found = tried([own for own in ladder if is_thorough or own.diameter in survey.FIRST], _GLANCE)
    if not (ranked := count(found)):
        for field in fields:
            field.aim_at_spots()
        ranked = count(found := tried(ladder, _GLANCE))
    unseen = [] if survey.is_settled(ranked, rules.voters) else ladder
    while wanted := survey.worth_a_look(ranked, unseen):
        unseen = [own for own in unseen if own not in wanted]
        ranked = count(found := found.updated(wanted, tried(wanted)))
    if ranked and survey.may_be_noise(ranked[0]):
        near = tried(survey.ladder(side, (1, -1), diameter or 2 ** ranked[0].size))
        ranked = [] if survey.is_noise(ranked[0], near) else ranked
    if rules.seeks_particles:
        ranked = survey.with_foci(ranked)
    if rules.seeks_nuclei and ranked and survey.may_be_grains(found, ranked[0]):
        ranked = survey.with_giants(ranked, tried(survey.for_giants(ranked[0], ladder)))
    return ranked


def _greys(plane: Plane, options: Options) -> np.ndarray | None:
    """Return the greys within any range, with their median for what is left out; None if all is."""
    valid = np.empty(plane.pixels.shape[:2], bool) if plane.may_leave_out(options) else None
    greys = grey_values(plane, options, valid)
    if valid is not None and not valid.all():
        if not len(counted := greys[valid]):
            return None
        greys[~valid] = np.median(counted[:: -(-len(counted) // 4096)])
    return greys.clip(*options.range, dtype=float) if options.range else greys


def _in_singles(greys: Sequence[np.ndarray]) -> tuple[list[np.ndarray], float]:
    """Return the greys as 32-bit floats around 0, and what one of their units stands for."""
    some = np.concatenate(
        [own[:: -(-len(own) // 64), :: -(-own.shape[1] // 64)].ravel() for own in greys]
    )
    middle = np.sort(some)[len(some) // 2]
    with np.errstate(over="ignore"):
        apart = np.sort(abs(some[some != middle] / 2 - middle / 2))
        unit = float(apart[len(apart) // 2]) if len(apart) else 1.0
        scaled = (((own - middle) / unit).clip(-_FARTHEST, _FARTHEST) for own in greys)
        return [own.astype(np.float32) for own in scaled], unit
