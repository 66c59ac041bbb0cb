"""Settles every output's name before anything is written, so that no file is harmed."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpuseg.batch.inputs import MASK_MARK, STDIN_PATH, Identity, Input, identity
from gpuseg.batch.ownership import objection
from gpuseg.batch.settings import STDIO, Settings, Task
from gpuseg.errors import InputError, UsageError
from gpuseg.images.formats import output_format, picture_format, without_suffix
from gpuseg.system.portable import IS_CASE_BLIND, SEPARATORS
from gpuseg.system.special import is_special


def named_format(output: str | None, format: str | None) -> str | None:
    """The format that `-o` and `--format` ask for between them."""
    by_suffix = None if output is None else _format_of(output)
    if by_suffix and format and by_suffix != format:
        raise UsageError(f"--format {format} contradicts the suffix of {output}")
    return by_suffix or format


def _format_of(output: str) -> str | None:
    """None if it names a folder for masks. A Zarr is a folder too, but is one mask."""
    is_zarr = output.rstrip(SEPARATORS).lower().endswith(".zarr")
    if is_zarr and os.path.isdir(output):
        is_zarr = bool(picture_format(output)) or not os.listdir(output)
    if is_zarr:
        return output_format("zarr")
    return None if os.path.isdir(output) else output_format(os.path.splitext(output)[1])


def _check_reachable(path: str) -> None:
    """`new/../x.png` is no file until `new` is made, so it would slip past every other check."""
    parts = path.replace("/", os.sep).split(os.sep)
    for index, part in enumerate(parts):
        if part == os.pardir and not os.path.isdir(folder := os.sep.join([*parts[:index], "."])):
            raise UsageError(f"{path} cannot be written: there is no folder {folder[:-2]}")


def plan(found: Sequence[Input], output: str | None, settings: Settings) -> list[Task]:
    _check_reachable(output or "")
    places = _Places()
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
        _check_output_folder(output, found)
        tasks = _choose_names(found, output, settings, places)
    tasks = _protect_inputs(tasks, output, settings)
    return _protect_from_overlays(tasks, settings, places) if settings.overlay else tasks


def joins(tasks: Sequence[Task], settings: Settings) -> bool:
    """Whether several inputs go into one PDF."""
    named = [task for task in tasks if task.target and not task.chosen]
    return settings.format == "pdf" and len(named) > 1


def shard(tasks: Sequence[Task], index: int, count: int) -> list[Task]:
    """A share that depends on each input's own name alone, so added files move no others."""
    import hashlib

    def number(task: Task) -> int:
        key = task.share_key.replace(os.sep, "/")  # Every system deals the same shares.
        return int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:8])

    return [task for task in tasks if number(task) % count == index % count]


def check_output(path: str, what: str, inputs: Iterable[str | None], force: bool) -> None:
    """Refuse a report or a picture that cannot be written, or would take another file's place."""
    if path == STDIO:
        return
    _check_reachable(path)
    if os.path.isdir(path):
        raise UsageError(f"the {what} {path} is a folder")
    if os.path.isfile(path) and identity(path) in map(identity, filter(None, inputs)):
        raise UsageError(f"the {what} {path} would overwrite an input")
    if not is_special(path) and (fault := objection(path, what, force)):
        raise UsageError(f"{path} {fault}")


def check_side_output(path: str, what: str, tasks: Sequence[Task], settings: Settings) -> None:
    """The same in a run of `segment`, which has masks and overlays to spare too."""
    if not is_special(path):
        _check_spares_masks(path, what, tasks, settings)
    check_output(path, what, _input_paths(tasks, settings), settings.force)


def _check_spares_masks(path: str, what: str, tasks: Sequence[Task], settings: Settings) -> None:
    real = Path(os.path.realpath(path))
    names, places = (os.path.basename(path).lower(), real.name.lower()), _Places()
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


class _Places:
    """One key for all spellings of a path, whether or not the file exists yet."""

    def __init__(self) -> None:
        self._real_folder = functools.cache(os.path.realpath)

    def key(self, path: str) -> str:
        folder, name = os.path.split(path)
        key = self._real_folder(folder) + os.sep + name
        return key.casefold() if IS_CASE_BLIND else key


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
    )


def _check_output_folder(output: str | None, found: Sequence[Input]) -> None:
    if output is None or not os.path.exists(output):
        return
    if not os.path.isdir(output):
        raise UsageError(f"-o {output} is a file with no image suffix: name a folder, or add one")
    if identity(output) in map(identity, {each.folder for each in found if each.folder}):
        raise UsageError(f"-o {output} is an input folder: masks would replace or mix with inputs")


def _choose_names(
    found: Sequence[Input], output: str | None, settings: Settings, places: _Places
) -> list[Task]:
    @functools.cache
    def folder_beside(folder: str) -> str:
        tidy = os.path.normpath(folder)
        dots = os.path.basename(tidy) in (os.curdir, os.pardir)
        above, name = os.path.split(os.path.abspath(tidy) if dots else tidy)
        return os.path.join(above, name + MASK_MARK)  # Nothing lies beside a drive or a share.

    def task_for(each: Input, keep_suffix: bool) -> Task:
        mark = ""
        if output is not None:
            target = os.path.join(output, each.relative)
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
    return tasks


def _is_original(path: str) -> bool:
    format = picture_format(path)
    return bool(format and (format.library or format.name == "AVIF"))


def _clashes(tasks: Sequence[Task], settings: Settings, places: _Places) -> list[list[int]]:
    """Groups of tasks with one output. Only inputs that share a stem are opened for this."""
    stems = [places.key(task.target) if task.chosen and not task.refusal else "" for task in tasks]
    uses = Counter(stems)
    groups: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        if stem and uses[stem] > 1:
            groups.setdefault(places.key(_actual_output(tasks[index], settings)), []).append(index)
    return [indices for indices in groups.values() if len(indices) > 1]


def _actual_output(task: Task, settings: Settings) -> str:
    return task.output(settings.format, _page_count(task, settings) if task.chosen else 1)


def _page_count(task: Task, settings: Settings) -> int:
    if task.slices:
        return len(task.slices)
    if not is_special(task.input):
        try:
            with settings.open(task.input) as image:
                return len(image.pages)
        except InputError:
            pass  # It is reported when its turn comes.
    return 1


def _possible_overlays(task: Task) -> set[str]:
    return set() if task.passed_over else {task.overlay(1), task.overlay(2)}


def _input_paths(tasks: Sequence[Task], settings: Settings) -> Iterator[str]:
    inputs = (path for task in tasks if not task.passed_over for path in task.files)
    paths = settings.roi, settings.files_from, *inputs
    return (STDIN_PATH if path == STDIO else path for path in paths if path)


def _input_identities(tasks: Sequence[Task], settings: Settings) -> set[Identity | None]:
    paths = set(_input_paths(tasks, settings))
    if settings.format == "zarr":  # It replaces a folder, and so any input within that.
        paths |= {os.fspath(above) for path in paths for above in Path(path).resolve().parents}
    return set(map(identity, paths)) - {None}


def _protect_inputs(tasks: list[Task], output: str | None, settings: Settings) -> list[Task]:
    if output is not None and (is_special(output) or not os.path.exists(output)):
        return tasks
    inputs = None
    for index, task in enumerate(tasks):
        for path in task.possible_outputs(settings.format):
            if task.passed_over or (place := identity(path)) is None:
                continue
            inputs = inputs or _input_identities(tasks, settings)
            if place not in inputs or path != _actual_output(task, settings):
                continue
            if output is not None:
                raise UsageError(f"the output {path} is an input, which is never overwritten")
            tasks[index] = task._replace(
                refusal=f"{path} is an input too, which not even --force replaces; choose -o"
            )
    return tasks


def _protect_from_overlays(tasks: list[Task], settings: Settings, places: _Places) -> list[Task]:
    """An input fails if its overlay would take the place of another input, or of a mask."""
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
            elif other and places.key(_actual_output(other, settings)) == places.key(path):
                taken = f"the mask of {other.input}"
            else:
                continue
            if path == task.overlay(_page_count(task, settings)):
                tasks[index] = task._replace(
                    refusal=f"its overlay would replace {path}, which is {taken}; rename one"
                )
    return tasks
