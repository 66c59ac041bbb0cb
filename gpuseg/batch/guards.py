"""Keeps each output from taking the place of an input, or of another output."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpuseg.batch.inputs import MASK_MARK, STDIN_PATH, Identity, Input, identity
from gpuseg.batch.ownership import objection
from gpuseg.batch.places import Places, actual_output, page_count
from gpuseg.batch.settings import STDIO, Settings, Task
from gpuseg.errors import UsageError
from gpuseg.system.special import is_special


def check_reachable(path: str) -> None:
    """Refuse a path like `new/../x.png` while `new` is missing: it would evade other checks."""
    parts = path.replace("/", os.sep).split(os.sep)
    for index, part in enumerate(parts):
        if part == os.pardir and not os.path.isdir(folder := os.sep.join([*parts[:index], "."])):
            raise UsageError(f"{path} cannot be written: there is no folder {folder[:-2]}")


def check_output(path: str, what: str, inputs: Iterable[str | None], force: bool) -> None:
    """Refuse a report or a picture that cannot be written, or would take another file's place."""
    if path == STDIO:
        return
    check_reachable(path)
    if os.path.isdir(path):
        raise UsageError(f"the {what} {path} is a folder")
    if os.path.isfile(path) and identity(path) in map(identity, filter(None, inputs)):
        raise UsageError(f"the {what} {path} would overwrite an input")
    if not is_special(path) and (fault := objection(path, what, force)):
        raise UsageError(f"{path} {fault}")


def check_side_output(path: str, what: str, tasks: Sequence[Task], settings: Settings) -> None:
    """Check a path as `check_output` does, and refuse it if a mask or an overlay goes there."""
    if not is_special(path):
        _check_spares_masks(path, what, tasks, settings)
    check_output(path, what, _input_paths(tasks, settings), settings.force)


def _check_spares_masks(path: str, what: str, tasks: Sequence[Task], settings: Settings) -> None:
    real = Path(os.path.realpath(path))
    names, places = (os.path.basename(path).lower(), real.name.lower()), Places()
    keys = places.key(path), places.key(os.fspath(real))
    if settings.format == "zarr":
        for mask in (task.output("zarr", 1) for task in tasks if task.target):
            if real.is_relative_to(os.path.realpath(mask)):
                raise UsageError(f"the {what} {path} lies in {mask}, which is replaced as a whole")

    def is_there(output: str) -> bool:
        return output.lower().endswith(names) and places.key(output) in keys

    for task in tasks:
        if any(map(is_there, task.possible_outputs(settings.format))):
            raise UsageError(f"the {what} {path} would overwrite a mask")
        if settings.overlay and any(map(is_there, _possible_overlays(task))):
            raise UsageError(f"the {what} {path} would overwrite an overlay")


def check_output_folder(output: str | None, found: Sequence[Input]) -> None:
    if output is None or not os.path.exists(output):
        return
    if not os.path.isdir(output):
        raise UsageError(f"-o {output} is a file with no image suffix: name a folder, or add one")
    if identity(output) in map(identity, {each.folder for each in found if each.folder}):
        raise UsageError(f"-o {output} is an input folder: masks would replace or mix with inputs")


def _possible_overlays(task: Task) -> set[str]:
    return set() if task.passed_over else {task.overlay(1), task.overlay(2)}


def _input_paths(tasks: Sequence[Task], settings: Settings) -> Iterator[str]:
    # A wildcard takes in the masks beside their inputs too, and those are there to be replaced.
    spared = (task for task in tasks if not (task.passed_over and _is_replaceable(task)))
    inputs = (path for task in spared for path in task.sources)
    paths = settings.roi, settings.files_from, *inputs
    return (STDIN_PATH if path == STDIO else path for path in paths if path)


def _is_replaceable(task: Task) -> bool:
    return task.is_found or MASK_MARK in os.path.basename(task.input)


def _input_identities(tasks: Sequence[Task], settings: Settings) -> set[Identity | None]:
    paths = set(_input_paths(tasks, settings))
    if settings.format == "zarr":  # It replaces a folder, and so any input within that.
        paths |= {os.fspath(above) for path in paths for above in Path(path).resolve().parents}
    return set(map(identity, paths)) - {None}


def protect_inputs(tasks: list[Task], output: str | None, settings: Settings) -> list[Task]:
    if output is not None and (is_special(output) or not os.path.exists(output)):
        return tasks
    inputs = None
    for index, task in enumerate(tasks):
        for path in task.possible_outputs(settings.format):
            if task.passed_over or (place := identity(path)) is None:
                continue
            inputs = inputs or _input_identities(tasks, settings)
            if place not in inputs or path != actual_output(task, settings):
                continue
            if output is not None:
                raise UsageError(f"the output {path} is an input, which is never overwritten")
            tasks[index] = task._replace(
                refusal=f"{path} is an input too, which not even --force replaces; choose -o"
            )
    return tasks


def protect_from_overlays(tasks: list[Task], settings: Settings, places: Places) -> list[Task]:
    """Fail each task whose overlay would take the place of an input, or of a mask."""
    if tasks and not tasks[0].chosen and is_special(tasks[0].target):
        raise UsageError("--overlay goes beside the mask, so -o must name a file or a folder")
    inputs = _input_identities(tasks, settings)
    masks = {
        places.key(output): task
        for task in tasks
        if not task.passed_over
        for output in task.possible_outputs(settings.format)
    }
    for index, task in enumerate(tasks):
        for path in _possible_overlays(task):
            other = masks.get(places.key(path))
            if identity(path) in inputs:
                taken = "an input"
            elif other and places.key(actual_output(other, settings)) == places.key(path):
                taken = f"the mask of {other.input}"
            else:
                continue
            if path == task.overlay(page_count(task, settings)):
                tasks[index] = task._replace(
                    refusal=f"its overlay would replace {path}, which is {taken}; rename one"
                )
    return tasks
