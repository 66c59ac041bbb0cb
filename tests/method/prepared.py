"""Preparation written plainly with SciPy, apart from the product's stages.

Planes and grids are floats here, with NaN for a pixel that is left out or a cell that has none.
"""

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from gpuseg.method import preparation
from gpuseg.method.preparation import FULL


def quietly(function, *arguments, **keywords):
    """For NumPy's reductions that pass over NaN, and warn where there is nothing else."""
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **keywords)


def windows(plane, reach, **padding):
    padding = padding or {"constant_values": np.nan}
    padded = np.pad(plane, reach, **padding)
    return sliding_window_view(padded, (2 * reach + 1,) * 2).reshape(*plane.shape, -1)


def filled(plane, reach, mode):
    """Each pixel's window, in which the centre stands in for what is left out."""
    around = windows(plane, reach, mode=mode)
    return np.where(np.isnan(around), plane[..., None], around)


def greatest(grid, reach):
    values = np.nan_to_num(grid, nan=-np.inf)
    found = ndimage.maximum_filter(values, 2 * reach + 1, mode="constant", cval=-np.inf)
    return np.where(found > -np.inf, found, np.nan)


def least(grid, reach):
    return -greatest(-grid, reach)


def opening(grid, reach, overhangs=False):
    margin = reach * overhangs
    opened = greatest(least(np.pad(grid, margin, constant_values=np.nan), reach), reach + 1)
    return opened[margin:, margin:][: grid.shape[0], : grid.shape[1]]


def cells(plane, cell, extra=0):
    """Each cell's pixels, with `extra` more rows and columns."""
    margins = [(0, -length % cell + extra) for length in plane.shape]
    padded = np.pad(plane, margins, constant_values=np.nan)
    found = sliding_window_view(padded, (cell + extra,) * 2)[::cell, ::cell]
    return found.reshape(*found.shape[:2], -1)


def cell_means(fine, cell):
    pixels = cells(fine, cell)
    count = np.isfinite(pixels).sum(axis=2)
    return np.where(count, (np.nansum(pixels, axis=2) + count // 2) // count.clip(1), np.nan)


def nearest(grid, cell, shape):
    return grid.repeat(cell, 0).repeat(cell, 1)[: shape[0], : shape[1]]


def upsampled(grid, cell, shape):
    """The cells' centres are placed to 1/256 of a cell."""
    places = [(2 * np.arange(n) + 1 - cell).clip(0) * 128 // cell / 256 for n in shape]
    at = np.meshgrid(*places, indexing="ij")
    return np.floor(ndimage.map_coordinates(np.nan_to_num(grid), at, order=1, mode="nearest") + 0.5)


def beside(grid, distance):
    """The greatest of the four cells this far away."""
    cross = np.zeros((2 * distance + 1,) * 2, bool)
    cross[distance, [0, -1]] = cross[[0, -1], distance] = True
    return ndimage.maximum_filter(grid, footprint=cross, mode="constant")


def binned(values, bits):
    floors = preparation.bin_floors(bits)
    bins = floors.searchsorted(values[np.isfinite(values)], "right") - 1
    return np.bincount(bins, minlength=len(floors))


def fine_levels(grey, value_range, options):
    low, high = value_range
    scale = FULL / (high - low) if high > low else 0
    fine = np.floor((grey - low) * scale + 0.5).clip(0, FULL)
    fine = FULL - fine if options.dark else fine
    if not options.rules.surveys:
        return fine
    ranked = np.sort(np.delete(filled(fine, 1, "reflect"), 4, axis=2))
    low, high = ranked[..., 2], ranked[..., 5]
    return np.where(abs(fine - fine.clip(low, high)) > 4 * (high - low), fine.clip(low, high), fine)


def gather_statistics(fine, options):
    """The fields of `Statistics` that come before any parameters."""
    counted = fine[np.isfinite(fine)]
    light = (FULL - counted) // 256
    found = {"pixels": counted.size, "light": light.sum(), "light_squares": light @ light}
    found |= {"lowest": counted.min(initial=FULL), "highest": counted.max(initial=0)}
    ridges, valleys, blocks = [], [], fine
    for octave in range(preparation.OCTAVES):
        height, width = blocks.shape[0] // 2, blocks.shape[1] // 2
        corners = np.stack([blocks[y::2, x::2][:height, :width] for y, x in np.ndindex(2, 2)])
        if octave == 0:
            chequer = abs(corners[0] - corners[1] - corners[2] + corners[3]) // 2
            found["noise"] = binned(chequer, preparation.RIDGE_BITS)
        median, mean = np.sort(corners, axis=0)[1:3].mean(axis=0), quietly(np.nanmean, corners, 0)
        blocks = np.floor(np.where(np.isnan(corners).any(axis=0), mean, median))
        ridges.append(_ridges(blocks, options))
        valleys.append(_ridges(FULL - blocks, options) * options.rules.reads_ink)
    if options.rules.surveys:
        return found
    return found | {"ridges": np.array(ridges), "valleys": np.array(valleys)}


def _ridges(blocks, options):
    centre, upright = blocks[2:-2, 2:-2], np.stack([blocks[:-4, 2:-2], blocks[4:, 2:-2]])
    pairs = np.stack([upright, np.stack([blocks[2:-2, :-4], blocks[2:-2, 4:]])])
    ground = pairs.max(axis=1).min(axis=0)
    ridge = centre - ground
    ridge = ridge[ground <= preparation.highest_ground(options)]
    return np.array(
        [binned(abs(ridge[side]), preparation.RIDGE_BITS) for side in (ridge > 0, ridge <= 0)]
    )


def _folded(fine, parameters):
    ground, reach = cell_means(fine, parameters.cell), 3 * parameters.reach
    for _ in range(4):
        padded = np.pad(ground, ((0, 0), (reach, reach)), constant_values=np.nan)
        rows = np.sort(sliding_window_view(padded, 2 * reach + 1, axis=1))
        middle = np.isfinite(rows).sum(axis=2, keepdims=True) // 2
        ground = (np.take_along_axis(rows, middle, 2)[..., 0] // 256 * 256).T
    low, high = (
        nearest(slide(ground, 2 * parameters.reach), parameters.cell, fine.shape)
        for slide in (least, greatest)
    )
    return np.maximum(low - fine, fine - high - 255).clip(0, FULL)


def _background(means, parameters, options):
    reach, contrast = parameters.reach, parameters.typical or FULL
    near, wide = (opening(means, times * reach, options.divides) for times in (1, 6))
    is_solid = (near - wide) * 100 > ((FULL - wide) * 40 if options.divides else contrast * 150)
    ground = np.where(is_solid, wide, near)
    if not (options.dark and options.rules.reads_ink):
        return ground
    is_shaded = (ground > FULL - parameters.paper * 60 // 100) & np.isfinite(means)
    return np.where(is_shaded, (ground + 5 * _texture(means - near)).clip(0, FULL), ground)


def _texture(excess):
    return least(greatest(excess.clip(0, FULL - 1), 1) + 0 * excess, 5)


def _contrast_over(values, background, parameters, options):
    excess, paper = (values - background).clip(0), (FULL - background).clip(1)
    divisor = np.maximum(paper, parameters.darkest_paper**2 // paper)
    return excess * FULL // divisor if options.divides else excess


def _filtered(fine, parameters):
    small, large = (filled(fine, reach, "edge").sum(axis=2) for reach in (1, 3))
    if parameters.blur:
        return (small + 4) // 9 if parameters.blur == 1 else (large + 24) // 49
    detail = 49 * np.minimum(small, 9 * fine) - 9 * large
    return ((1764 * fine + parameters.quarters * detail + 882) // 1764).clip(0, FULL)


def _peaks(contrasts, reach):
    return (filled(greatest(contrasts, reach), 1, "edge").sum(axis=2) * 5 // 36).clip(0, FULL)


def _edges(fine, contrast, background, parameters):
    """Each cell's edge, and the fields of `Statistics` that count them."""

    def ranges(plane, reach=0):
        pixels = cells(plane, parameters.cell, 1)
        most, fewest = quietly(np.nanmax, pixels, 2), quietly(np.nanmin, pixels, 2)
        return np.nan_to_num(greatest(most, reach) - least(fewest, reach))

    own = ranges(contrast)
    edges = greatest(own, parameters.reach)
    counts, bins = np.isfinite(fine[:: parameters.cell, :: parameters.cell]), edges.astype(int) >> 7
    is_grain = beside(edges, 2 * parameters.reach) > np.maximum(parameters.strong_edge, 2 * edges)
    on_edge = counts & (4 * own >= 3 * edges)
    weights = [None] + [(ranges(fine, r) // 256 * (bins >= 20))[on_edge] for r in (0, 1)]
    return edges, {
        "edges": np.array([np.bincount(bins[on_edge], each, 512) for each in weights]),
        "grain": np.bincount(bins[counts & is_grain], minlength=512),
        "dark_cells": (background > FULL - parameters.paper // 2).sum(),
    }


def _solids(fine, background, parameters):
    dark, black, light = (FULL - parameters.paper * percent // 100 for percent in (50, 20, 70))
    at_rim = nearest(beside(background < light, 2), parameters.cell, fine.shape)
    is_dark = (fine > dark) & nearest(background > dark, parameters.cell, fine.shape)
    marks = is_dark * np.where(at_rim | (fine > black), 2, 1)
    for y, x in np.argwhere(is_dark & at_rim):
        for plane, row, column in (fine, y, x), (fine.T, x, y):
            if any(_is_by_letters(plane, row, column, side, parameters) for side in (-1, 1)):
                marks[y, x] = 3
    return marks


def _is_by_letters(fine, y, x, side, parameters):
    dark, light = (FULL - parameters.paper * percent // 100 for percent in (50, 70))
    radius, step = parameters.reach * parameters.cell, parameters.cell // 2
    near = y + side * 3 * parameters.cell
    rows = near, near + side * 4 * radius
    if not (all(0 <= row < len(fine) for row in rows) and fine[near, x] < light):
        return False
    for row, stride in (rows[1], radius), (near, step):
        places = np.arange(x - 15 * radius, x + 15 * radius + 1, stride)
        letters = fine[row, places[(places >= 0) & (places < fine.shape[1])]]
        if stride * (len(places) - (letters > dark).sum()) > 15 * radius:
            return False
    is_light = letters[(letters > dark) | (letters < light)] < light
    return (is_light[1:] & ~is_light[:-1]).sum() >= 3


def prepared(fine, parameters, options):
    """The levels, the solids' marks if there are any, and the rest of `Statistics`."""
    fine = FULL - fine if parameters.negative else fine
    fine = _folded(fine, parameters) if parameters.mixed else fine
    contrast, found, solids = _filtered(fine, parameters), {}, None
    low, high = parameters.low, np.full(fine.shape, parameters.high)
    peak = None
    if cell := parameters.cell:
        means, is_fine = cell_means(fine, cell), preparation.has_fine_grid(options)
        means = filled(means, 1, "edge").sum(axis=2) // 9 if is_fine else means
        background = _background(means, parameters, options)
        contrast = _contrast_over(
            contrast, upsampled(background, cell, fine.shape), parameters, options
        )
        if options.local_contrast and not parameters.spotless:
            reach = parameters.peak_reach if is_fine else 1
            peaks = _peaks(_contrast_over(means, background, parameters, options), reach)
            peak = upsampled(peaks, cell, fine.shape)
        if options.rules.reads_ink:
            edges, found = _edges(fine, contrast, background, parameters)
            edge = nearest(edges, cell, fine.shape)
            lifted = np.minimum(low + (edge * parameters.lift // 256).clip(1), high)
            high = np.where((edge > parameters.ink_edge) & (parameters.lift > 0), lifted, high)
            solids = _solids(fine, background, parameters) if parameters.has_solids else None
    peak = high if peak is None else peak
    steps = (np.nan_to_num(contrast) - low).clip(0) * 4095 // (np.maximum(peak, high) - low).clip(1)
    steps *= (low < high) & (
        (peak - low).clip(0) * 100 >= (high - low) * preparation.quiet_percent(options)
    )
    levels = preparation.gamma_tables(options)[
        int(parameters.bold), steps.clip(0, 4095).astype(int)
    ]
    levels = levels * np.isfinite(fine)
    contrast = contrast[:, :: 4 if options.preset == "cells" and cell >= 4 else 1]
    return levels, solids, found | {"contrasts": binned(contrast, preparation.CONTRAST_BITS)}
