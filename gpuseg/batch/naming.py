"""Settles the name of every mask before anything is written."""

import functools
import os
from collections import Counter
from collections.abc import Sequence

from gpuseg.batch.guards import (
    check_output_folder,
    check_reachable,
    protect_from_overlays,
    protect_inputs,
)
from gpuseg.batch.inputs import MASK_MARK, Input
from gpuseg.batch.places import Places, actual_output
from gpuseg.batch.settings import PAGE_MARK, STDIO, Settings, Task
from gpuseg.errors import UsageError
from gpuseg.images.formats import output_format, picture_format, without_suffix
from gpuseg.system.portable import SEPARATORS
from gpuseg.system.special import is_special


def named_format(output: str | None, format: str | None) -> str | None:
    """Return the format that `-o` or `--format` asks for, and raise if they disagree."""
    by_suffix = None if output is None else _format_of(output)
    if by_suffix and format and by_suffix != format:
        raise UsageError(f"--format {format} contradicts the suffix of {output}")
    return by_suffix or format


def _format_of(output: str) -> str | None:
    """Return the format that `-o` names, or None for a folder of masks. A Zarr is one mask."""
    is_zarr = output.rstrip(SEPARATORS).lower().endswith(".zarr")
    if is_zarr and os.path.isdir(output):
        is_zarr = bool(picture_format(output)) or not os.listdir(output)
    if is_zarr:
        return output_format("zarr")
    suffix = ".nii" if output.lower().endswith(".nii.gz") else os.path.splitext(output)[1]
    return None if os.path.isdir(output) else output_format(suffix)


def plan(found: Sequence[Input], output: str | None, settings: Settings) -> list[Task]:
    check_reachable(output or "")
    places = Places()
    found = list({places.key(each.path): each for each in reversed(found)}.values())[::-1]
    if output is None and any(each.path == STDIO for each in found):
        output = STDIO
    if output is not None and (is_special(output) or _format_of(output)):
        output = output.rstrip(SEPARATORS)
        if settings.format == "zarr" and is_special(output):
            raise UsageError("a Zarr is a folder, which cannot go through a pipe: name it with -o")
        # With --volume, a folder may be one input.
        has_files = not settings.options.volume and any(each.folder for each in found)
        if settings.format == "pdf":
            from gpuseg.batch.joining import as_pages

            found = as_pages(found, output)
        elif not is_special(output) and (len(found) > 1 or has_files):
            raise UsageError(f"-o {output} names one file: for several inputs, name a folder")
        tasks = [_task(each, output, chosen=False) for each in found]
    else:
        check_output_folder(output, found)
        tasks = _choose_names(found, output, settings, places)
    tasks = protect_inputs(tasks, output, settings)
    return protect_from_overlays(tasks, settings, places) if settings.overlay else tasks


def joins(tasks: Sequence[Task], settings: Settings) -> bool:
    """Return whether several inputs go into one PDF."""
    named = [task for task in tasks if task.target and not task.chosen]
    return settings.format == "pdf" and len(named) > 1


def _task(found: Input, target: str, *, chosen: bool) -> Task:
    return Task(
        found.path,
        target,
        chosen,
        share_key=found.relative,
        refusal=found.refusal,
        passed_over=found.passed_over,
        slices=found.slices,
        is_found=bool(found.folder),
        grid=found.grid,
        paired=found.paired,
    )


def _choose_names(
    found: Sequence[Input], output: str | None, settings: Settings, places: Places
) -> list[Task]:
    @functools.cache
    def folder_beside(folder: str) -> str:
        tidy = os.path.normpath(folder)
        dots = os.path.basename(tidy) in (os.curdir, os.pardir)
        above, name = os.path.split(os.path.abspath(tidy) if dots else tidy)
        return os.path.join(above, name + MASK_MARK)  # Nothing lies beside a drive or a share.

    within_output = os.path.join(output or "", "")

    def task_for(each: Input, keep_suffix: bool) -> Task:
        mark = ""
        if output is not None:
            target = within_output + each.relative
        elif each.folder:
            target = os.path.join(
                folder_beside(each.folder), each.path[len(each.folder) :].lstrip(SEPARATORS)
            )
        elif each.slices:
            target = folder_beside(each.path)
        else:
            target, mark = each.path, MASK_MARK
        if each.passed_over:
            return _task(each, "", chosen=False)
        stem = target if keep_suffix or each.slices else without_suffix(target)
        return _task(each, stem + mark, chosen=True)

    tasks = [task_for(each, keep_suffix=False) for each in found]
    kept: set[int] = set()
    while clashes := _clashes(tasks, settings, places):
        for indices in clashes:
            if kept.issuperset(indices):
                first, second = (tasks[index].input for index in indices[:2])
                raise UsageError(
                    f"{first} and {second} would get the same output: segment them separately, "
                    "or keep their folders with -r or --files-from"
                )
            # A picture keeps its mask's name beside the file that it was exported from.
            yielding = [at for at in indices if at not in kept and _is_original(found[at].path)]
            kept.update(yielding or indices)
            for index in yielding or indices:
                tasks[index] = task_for(found[index], keep_suffix=True)
    _check_pages_are_free(tasks, settings, places)
    return tasks


def _check_pages_are_free(tasks: Sequence[Task], settings: Settings, places: Places) -> None:
    """Raise if an input's mask is named like that of a PDF's page."""
    books = {places.key(own.target): own for own in tasks if own.page_outputs(settings.format, 2)}
    for task in tasks if books else ():
        stem, _, number = task.target.rpartition(PAGE_MARK)
        if number.isdigit() and (book := books.get(places.key(stem))):
            raise UsageError(
                f"{task.input} and a page of {book.input} could get the same output: rename one"
            )


def _is_original(path: str) -> bool:
    format = picture_format(path)
    return bool(format and (format.library or format.name == "AVIF"))


def _clashes(tasks: Sequence[Task], settings: Settings, places: Places) -> list[list[int]]:
    """Group the tasks that would get the same output. Only inputs that share a stem are opened."""
    stems = [places.key(task.target) if task.chosen and not task.refusal else "" for task in tasks]
    uses = Counter(stems)
    groups: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        if stem and uses[stem] > 1:
            groups.setdefault(places.key(actual_output(tasks[index], settings)), []).append(index)
    return [indices for indices in groups.values() if len(indices) > 1]
