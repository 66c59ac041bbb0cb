"""Pairs pictures with the masks and label images of another folder, by their names."""

import os
from collections.abc import Iterator, Sequence

from gpuseg.batch.inputs import MASK_MARK, Input, identity, walk
from gpuseg.batch.ownership import is_earlier_overlay
from gpuseg.batch.settings import Settings
from gpuseg.errors import InputError, UsageError
from gpuseg.images.formats import IMAGE_SUFFIXES, is_folder, without_suffix
from gpuseg.method.notes import Code, Note

TRUTH_MARK = "_gt"
_MARKS = MASK_MARK, TRUTH_MARK, "_cp_masks"  # The last is Cellpose's.
_SUFFIXES = IMAGE_SUFFIXES | {".nii", ".nii.gz"}
_OWN_MARK, _NO_MARK, _OTHER_MARK = range(3)  # Of the names with one stem, the lowest is taken.


def by_stem(folder: str, own_marks: Sequence[str], recursive: bool) -> dict[str, list[str]]:
    """Group images by stem. One with one of `own_marks` hides the others, such as its source."""
    ranked: dict[str, dict[int, list[str]]] = {}
    for found in walk(folder, recursive):
        path, suffix = found.path, found.relative[len(without_suffix(found.relative)) :]
        if found.refusal:
            raise InputError(f"{path} {found.refusal}")
        if suffix.lower() not in _SUFFIXES or found.passed_over or is_earlier_overlay(path):
            continue
        stem, marks = _unmarked(without_suffix(found.relative))
        rank = _OWN_MARK if marks.intersection(own_marks) else _OTHER_MARK if marks else _NO_MARK
        ranked.setdefault(stem, {}).setdefault(rank, []).append(path)
    if not ranked:
        hint = "" if recursive else "; -r looks in subfolders"
        raise UsageError(f"no images were found in {folder}{hint}")
    return {stem: paths[min(paths)] for stem, paths in ranked.items()}


def _unmarked(stem: str) -> tuple[str, set[str]]:
    marks = set()
    for mark in _MARKS:
        if stem.lower().endswith(mark):
            stem = stem[: -len(mark)]
            marks.add(mark)
    return os.path.normcase(stem), marks


def with_companions(found: Sequence[Input], settings: Settings, recursive: bool) -> Sequence[Input]:
    """Give each input its own files for `--objects`, `--within` and a folder for `--roi`."""
    for option in "roi", "objects", "within":
        if (path := getattr(settings, option)) is None:
            continue
        if is_folder(path):
            stems = by_stem(path, _MARKS, recursive)
            found = _apart([_paired(each, option, path, stems) for each in found], option)
        elif option != "roi":  # That one is read once for all inputs.
            if not os.path.exists(path):
                raise UsageError(f"--{option} {path}: there is no such file or folder")
            found = [each._replace(paired=(*each.paired, (option, (path,)))) for each in found]
    return found


def _apart(found: Sequence[Input], option: str) -> list[Input]:
    """Skip the companions that lie among their images, and let no image there pass for its own."""
    given = [dict(each.paired).get(option, ()) for each in found]
    places = [{*map(identity, paths)} for paths in given]
    own = [identity(each.path) for each in found]
    taken = {at for place, others in zip(own, places, strict=True) for at in others - {place}}
    if taken.isdisjoint(own):
        return list(found)
    skip, refusal = Note(Code.ROUTINE, f"it is for --{option}"), f"it has no file for --{option}"
    return [
        each._replace(passed_over=skip) if place in taken
        else each._replace(refusal=refusal) if place in others
        else each
        for each, place, others in zip(found, own, places, strict=True)
    ]  # fmt: skip


def _paired(found: Input, option: str, folder: str, stems: dict[str, list[str]]) -> Input:
    if found.refusal or found.passed_over:
        return found
    for names in _names(found):
        matches = [stems.get(_unmarked(name)[0], []) for name in names]
        if not all(matches):
            continue
        if len(rivals := max(matches, key=len)) > 1:
            return found._replace(refusal=f"{' and '.join(rivals)} have the same stem; keep one")
        return found._replace(paired=(*found.paired, (option, tuple(own for (own,) in matches))))
    return found._replace(refusal=f"no file in {folder} matches it, for --{option}")


def _names(found: Input) -> Iterator[list[str]]:
    """Yield the names that an input's companion may have: one, or one for each slice."""

    def within(folder: str, paths: Sequence[str]) -> list[str]:
        return [os.path.join(folder, without_suffix(os.path.basename(path))) for path in paths]

    if found.slices:
        yield from (
            [found.relative],
            within(found.relative, found.slices),
            within("", found.slices),
        )
        return
    folder, grid = os.path.dirname(found.relative), found.grid
    for name in within(folder, [*grid.paths, grid.shared_name] if grid else [found.relative]):
        yield [name]
