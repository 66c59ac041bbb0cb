"""`--volume` for a file to each slice: which files belong together, and in which order."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence

from gpuseg.batch.grids import by_numbers
from gpuseg.batch.inputs import Input, by_number, series_of
from gpuseg.batch.ownership import is_own_picture
from gpuseg.batch.settings import Grid, Settings
from gpuseg.errors import InputError
from gpuseg.images.formats import is_dicom, without_suffix
from gpuseg.system.special import is_special


def as_volumes(found: Sequence[Input], settings: Settings) -> Iterator[Input]:
    """Make one input of each folder's files, unless the first is a volume by itself.

    A volume fails if one of its slices cannot be read, since it would be too short.
    """
    groups: dict[object, list[Input]] = {}
    for each in (each for each in found if not each.is_routine_skip):
        is_apart = os.path.isdir(each.path) or is_special(each.path)
        folder = os.path.normcase(os.path.normpath(os.path.dirname(each.path)))
        groups.setdefault(each if is_apart else folder, []).append(each)
    for files in groups.values():
        faults = {each: fault for each in files if (fault := _fault(each))}
        group = [each for each in files if each not in faults]
        by_name = {os.path.normcase(os.path.basename(each.path)): each.path for each in group}
        paths = sorted(by_name.values(), key=_by_number)
        # Slices that are masks themselves may have their volume's mask among them.
        flat = [path for path in paths if not _is_own_stack(path, settings)]
        paths = flat if len(flat) > 1 else paths
        if len(paths) < 2 or _has_depth(paths[0], settings):
            yield from files
            continue
        stems, refusal = {series_of(without_suffix(path)) for path in paths}, ""
        for each, fault in faults.items():
            if each.folder and series_of(without_suffix(each.path)) not in stems:
                yield each
            else:
                refusal = refusal or f"its slice {os.path.basename(each.path)} is lacking: {fault}"
        folder, relative = (os.path.dirname(path) for path in group[0][:2])
        name = relative or os.path.basename(os.path.abspath(folder))
        top = group[0].folder if relative else ""
        volume = Input(folder or os.curdir, name, top, refusal, slices=tuple(paths))
        yield _with_other_axes(volume, {each.path: each.grid for each in group})


def _with_other_axes(volume: Input, channels: dict[str, Grid | None]) -> Input:
    """Lay out a volume's files by the numbers in their names, and by each slice's `channels`."""
    try:
        grid = None if is_dicom(volume.slices[0]) else by_numbers(volume.slices)
    except InputError as error:
        return volume._replace(refusal=volume.refusal or str(error))
    if grids := [own for path in volume.slices if (own := channels[path])]:
        axes, shape = (grid.axes, grid.shape) if grid else ("Z", (len(grids),))
        paths = tuple(path for own in grids for path in own.paths)
        grid = Grid(paths, f"{axes}C", shape + grids[0].shape, grids[0].channel_names)
    if not grid:
        return volume
    step = math.prod(grid.shape[(z := grid.axes.index("Z")) + 1 :])
    return volume._replace(grid=grid, slices=grid.paths[::step][: grid.shape[z]])


def _fault(found: Input) -> str:
    if found.passed_over:
        return found.refusal or found.passed_over.text
    return found.refusal or ("" if os.path.exists(found.path) else "there is no such file")


def _by_number(path: str) -> list[int | str]:
    return by_number(os.path.basename(path))


def _is_own_stack(path: str, settings: Settings) -> bool:
    return is_own_picture(path) and _has_depth(path, settings)


def _has_depth(path: str, settings: Settings) -> bool:
    try:
        with settings.open(path, every_series=True) as image:
            return len(image.pages) > len({page.channel for page in image.pages})
    except InputError:
        return False  # It is reported when its turn comes.


def doubts_about_order(paths: Sequence[str], is_measured: bool) -> list[str]:
    """Return a warning unless the names differ in just one number, which rises in equal steps.

    Unequal steps are refused if the volume `is_measured`.
    """
    names, keys = [*map(os.path.basename, paths)], [*map(_by_number, paths)]
    for name, key in zip(names, keys, strict=True):
        if key[::2] != keys[0][::2]:
            return [f"{names[0]} and {name} are named unalike: see that both are slices"]
    changing = [row for row in zip(*(key[1::2] for key in keys), strict=True) if len(set(row)) > 1]
    if len(changing) != 1:
        return [f"{names[0]} to {names[-1]} do not differ in just one number: check their order"]
    steps = [int(after) - int(before) for before, after in itertools.pairwise(changing[0])]
    usual = min(filter(None, steps))
    gaps = [
        f"{names[place + 1]} follows {names[place]}: a slice may be missing or doubled"
        for place, step in enumerate(steps)
        if step != usual
    ]
    if gaps and is_measured:
        raise InputError(
            f"{gaps[0]}, so sizes would be wrong; mend the folder, or renumber the files if they "
            "are evenly spaced"
        )
    return gaps[:1]
