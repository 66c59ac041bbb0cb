"""Files that are one image along several axes: by `--channels`, or by numbers in their names."""

import math
import os
import re
from collections.abc import Iterator, Sequence

from gpuseg.batch.inputs import Input, by_number
from gpuseg.batch.settings import Grid
from gpuseg.errors import InputError, UsageError
from gpuseg.method.notes import Code, Note

_AXES = {"Z": "z|slice|plane", "C": "c|ch|chan|channel|w", "T": "t|time"}  # Before their numbers.
_NO_CHANNEL = Note(Code.ROUTINE, "its name has no word of --channels")


def as_channels(found: Sequence[Input], words: Sequence[str]) -> list[Input]:
    """Make one input, named as its first, of the files whose names differ only by these words."""
    groups: dict[tuple[str, str], dict[str, Input]] = {}
    places = [[] if each.passed_over else [*_places(each.path, words)] for each in found]
    for each, own in zip(found, places, strict=True):
        for around, word in own:
            groups.setdefault(around, {})[word] = each
    if not groups:
        raise UsageError(f"no input has any of {', '.join(words)} in its name, for --channels")
    joined: dict[object, Input] = {}
    for each, own in zip(found, places, strict=True):
        if not own:
            lone = each._replace(passed_over=each.passed_over or _NO_CHANNEL)
            joined[each] = each if each.refusal else lone
            continue
        before, after = around = max((around for around, _ in own), key=lambda at: len(groups[at]))
        files = groups[around]
        first = next(files[word] for word in words if word in files)
        if lacking := [word for word in words if word not in files]:
            name = os.path.basename(before + lacking[0] + after)
            first = first._replace(
                refusal=f"its channel {lacking[0]} is lacking: there is no {name}"
            )
        # Files are listed even of an image that fails, so that no output replaces one.
        paths = tuple(files[word].path for word in words if word in files)
        shared = before.rstrip("_-. ") + after if os.path.basename(before) else after.lstrip("_- ")
        joined[around] = first._replace(grid=Grid(paths, "C", (len(words),), tuple(words), shared))
    return [*joined.values()]


def _places(path: str, words: Sequence[str]) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield what stands around each word in a file's name, and the word. w1 is not in w10."""
    start = len(path) - len(os.path.basename(path))
    for word in words:
        pattern = r"(?<!\d)" * word[0].isdigit() + re.escape(word) + r"(?!\d)" * word[-1].isdigit()
        for found in re.compile(pattern).finditer(path, start):
            yield (path[: found.start()], path[found.end() :]), word


def by_numbers(paths: Sequence[str]) -> Grid | None:
    """Return the axes of sorted slices whose names have several numbers that change apart."""
    keys = [by_number(os.path.basename(path)) for path in paths]
    if any(key[::2] != keys[0][::2] for key in keys):
        return None
    counts = {at: len({key[at] for key in keys}) for at in range(1, len(keys[0]), 2)}
    changing = [at for at, count in counts.items() if count > 1]
    axes, shape = [_axis(str(keys[0][at - 1])) for at in changing], [counts[at] for at in changing]
    if len(changing) < 2 or max(shape) == len(paths):
        return None
    names = f"{os.path.basename(paths[0])} to {os.path.basename(paths[-1])}"
    if math.prod(shape) != len(paths):
        if "C" in axes or "Z" in axes:
            raise InputError(f"{names} lie along several axes, but some files are lacking")
        return None  # Such as a date and a time.
    if "Z" not in axes:
        lengths = [length * (axis == "Q") for axis, length in zip(axes, shape, strict=True)]
        if lengths.count(max(lengths)) > 1:
            raise InputError(
                f"{names} do not say which number counts the slices: put a z before it, or "
                "name the channels with --channels"
            )
        axes[lengths.index(max(lengths))] = "Z"
    named = "".join("Q" if axis in axes[:at] else axis for at, axis in enumerate(axes))
    return Grid(tuple(paths), named, tuple(shape))


def _axis(text: str) -> str:
    ends = {axis: rf"(?<![a-z])({words})[_=-]?$" for axis, words in _AXES.items()}
    return next((axis for axis, pattern in ends.items() if re.search(pattern, text)), "Q")
