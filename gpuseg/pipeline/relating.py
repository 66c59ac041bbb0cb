"""Measures, on the host, what needs the finished objects: shapes, rings, parents and pore sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.cpu.objects import relations
from gpuseg.cpu.objects.runs import LABEL, Runs
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.errors import InputError
from gpuseg.images.masks import labels_in
from gpuseg.method.measures import Columns, intensities
from gpuseg.method.objects import (
    AREA,
    EXTREMES,
    INTENSITIES,
    ObjectTable,
    Place,
    label_runs,
    rulers,
)
from gpuseg.method.options import Options
from gpuseg.method.values import PixelSize
from gpuseg.pipeline.scenes import Page, Scene, strips_of
from gpuseg.system.compiled import loops


def related(
    found: ObjectTable,
    scene: Scene,
    own: slice,
    classes: Any,
    values: Sequence[int],
    options: Options,
) -> ObjectTable:
    """Complete the table of the scene's `own` pages, whose `classes` are stored as these values."""
    assert found.runs is not None
    runs, size = Runs(found.runs, found.count, (1, *classes.shape)[-3:]), scene.pixel_size
    columns: Columns = {}
    if options.has_parents:
        columns["parent"] = relations.parents(runs, read_runs(scene.parents[own]))
    if options.ring:
        rings = relations.rings(runs, options.ring, classes, values[options.background_class])
        columns["ring_area"] = area = rings.extents(Place(0, 0, 0, 0))[:, AREA].astype(np.int64)
        for suffix, tables in values_in(rings, scene.pages[own], options).items():
            columns[f"ring_mean{suffix}"] = dict(intensities(area, *tables))["mean"]
    if options.shapes:
        hull, diameter, calibrated = relations.hulls(runs, (size.y, size.x) if size else (1, 1))
        columns |= {"solidity": found.extents[:, AREA] / hull, "feret_diameter_max": diameter}
        if size and size.unit:
            columns["feret_diameter_max_calibrated"] = calibrated
    pores = _pore_sizes(runs, size, options.volume) if options.pore_sizes else None
    return replace(found, runs=None, columns=columns, pore_sizes=pores)


def read_runs(pages: Sequence[Page]) -> np.ndarray:
    """Return the runs of a label image, under its own numbers."""
    tables = []
    for z, page in enumerate(pages):
        for rows, _ in strips_of(page):
            labels = labels_in(np.atleast_3d(page.read(rows).pixels))
            tables.append(label_runs(labels, z * page.shape[0] + rows.start))
    table = np.concatenate(tables)
    if table[:, LABEL].min(initial=0) < 0:
        raise InputError("labels must be under 2^31")
    return table


def values_in(
    runs: Runs, pages: Sequence[Page], options: Options
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each channel's extremes and intensities for the labels of these runs."""

    def strips() -> Iterator[tuple[str, tuple[np.ndarray, int, np.ndarray]]]:
        for z, page in enumerate(own.for_measuring for own in pages):
            for rows, _ in strips_of(page):
                plane, top = page.read(rows), z * page.shape[0] + rows.start
                table = runs.within(top, plane.pixels.shape[0])
                yield "", (table, top, grey_values(plane.for_options(options), options))
                others = page.channels(plane, rows) if options.measures_channels else ()
                for number, other in enumerate(others):
                    yield f"_{number}", (table, top, grey_values(other, options))

    tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for name, strip in strips():
        if name not in tables:
            tables[name] = EXTREMES.table(runs.pieces), INTENSITIES.table(runs.pieces)
        loops.add_extremes(*strip, tables[name][0])
    own_rulers = {name: rulers(extremes) for name, (extremes, _) in tables.items()}
    for name, strip in strips():
        loops.add_intensities(*strip, own_rulers[name], tables[name][1])
    return tables


def _pore_sizes(runs: Runs, size: PixelSize | None, is_volume: bool) -> Columns:
    sides = size and size.sides(is_volume)
    counts = relations.thicknesses(runs, sides)
    side, unit = (min(sides), size.unit) if size and sides and size.unit else (1.0, "pixel")
    radii = np.flatnonzero(counts)
    return {
        "diameter": np.array([float(f"{2 * radius * side:.12g}") for radius in radii]),
        "share": counts[radii] / counts.sum(),
        "unit": np.full(len(radii), unit),
    }
