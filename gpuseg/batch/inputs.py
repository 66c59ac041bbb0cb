"""Finding the images that arguments, folders and lists name."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from gpuseg.batch.settings import STDIO, Grid, Paired
from gpuseg.errors import UsageError
from gpuseg.images.formats import IMAGE_SUFFIXES, is_folder, picture_format
from gpuseg.method.notes import Code, Note
from gpuseg.system.portable import SEPARATORS, decode_listed_path, is_hidden

MASK_MARK = "_seg"
STDIN_PATH = "/dev/stdin"
_NUMBER = re.compile(r"([0-9]+)")

Identity = tuple[int, int | str]


class Input(NamedTuple):
    path: str
    relative: str  # Its place below the output folder.
    folder: str = ""  # The argument that it was found in, if that is a folder.
    refusal: str = ""
    passed_over: Note | None = None  # Why it is skipped.
    slices: tuple[str, ...] = ()  # The files of a volume, whose `path` is then their folder.
    grid: Grid | None = None
    paired: Paired = ()

    @property
    def is_routine_skip(self) -> bool:
        return self.passed_over is not None and self.passed_over.code == Code.ROUTINE


def find_inputs(
    arguments: Sequence[str], listed: Sequence[str], recursive: bool, output: str | None
) -> Iterator[Input]:
    """Yield the inputs that the arguments and the listed paths name.

    Below the output folder, an argument keeps only its name, and a listed path keeps its folders.
    """
    for paths, mirrored in (arguments, False), (listed, True):
        for path in paths:
            if path != STDIO and is_folder(path):
                prefix = _mirror(path) if mirrored else ""
                yield from _pictures(walk(path, recursive, prefix=prefix, avoided=output))
            elif path == STDIO:
                yield Input(path, "stdin")
            else:
                path = path.rstrip(SEPARATORS) if os.path.isdir(path) else path
                yield Input(path, _mirror(path) if mirrored else os.path.basename(path))


def identity(path: str) -> Identity | None:
    """Return a key that is the same for all names of one file, or None if there is no file."""
    try:
        status = os.stat(0 if path == STDIN_PATH else path)  # Windows has no such name.
    except (OSError, ValueError):
        return None
    # Some network and cloud drives give every file the number 0.
    return status.st_dev, status.st_ino or os.path.normcase(os.path.realpath(path))


def by_number(path: str) -> list[int | str]:
    """Return a sort key of text and numbers by turns, which puts s2 before s10."""
    parts = _NUMBER.split(path)
    return [int(part) if place % 2 else part.casefold() for place, part in enumerate(parts)]


def series_of(path: str) -> str:
    """Return a file's name without its numbers, which is the same for s2.png and s10.png."""
    return _NUMBER.sub("0", os.path.basename(path)).casefold()


def _mirror(path: str) -> str:
    parts = os.path.splitdrive(os.path.normpath(path))[1].split(os.sep)
    return os.sep.join(part for part in parts if part not in ("", os.curdir, os.pardir))


def _pictures(entries: Iterable[Input]) -> Iterator[Input]:
    """Yield the entries that look like pictures, whether or not gpuseg can read them."""
    for found in entries:
        path = found.path
        has_suffix = path[path.rfind(".") :].lower() in IMAGE_SUFFIXES
        if found.refusal or has_suffix or ((format := picture_format(path)) and not format.refusal):
            yield found
        elif format:
            yield found._replace(passed_over=Note(Code.CAUSE, format.refusal))


def walk(
    top: str, recursive: bool, *, prefix: str = "", avoided: str | None = None
) -> Iterator[Input]:
    """Yield all that is not hidden, by name. Yield a folder only if a picture or unreadable."""
    visited = {identity(top), identity(avoided or top)}

    def scan(folder: str, prefix: str) -> Iterator[Input]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield Input(folder, prefix, top, f"cannot be read: {str(error.strerror).lower()}")
            return
        start = os.path.join(prefix, "")
        for entry in filterfalse(is_hidden, entries):
            path, relative = entry.path, start + entry.name
            if os.path.isfile(path) if entry.is_symlink() else entry.is_file():
                yield Input(path, relative, top)
            elif not os.path.isdir(path):
                kind = "no regular file" if os.path.exists(path) else "a broken link"
                yield Input(path, relative, top, passed_over=Note(Code.CAUSE, f"it is {kind}"))
            elif picture_format(path):
                yield Input(path, relative, top)
            elif recursive and (place := identity(path)) not in visited:
                visited.add(place)
                yield from scan(path, relative)

    return scan(top, prefix)


def read_list(source: str, null_separated: bool) -> list[str]:
    """Return the paths in a `--files-from` list."""
    try:
        if source == STDIO:
            data = sys.stdin.buffer.read()
        else:
            with open(source, "rb") as file:
                data = file.read()
    except OSError as error:
        raise UsageError(f"cannot read the list {source}: {str(error.strerror).lower()}") from None
    if null_separated:
        paths = [decode_listed_path(path) for path in data.split(b"\0")]
    else:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell writes.
            data = data.decode("utf-16", "replace").encode()
        if b"\0" in data:
            raise UsageError("the list has NUL bytes: pass -0 if they separate its paths")
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
        paths = [_as_meant(decode_listed_path(line)) for line in lines]
    return [os.path.join(os.curdir, path) if path == "-" else path for path in paths if path]


def _as_meant(line: str) -> str:
    """Strip spaces and quotes from around a path, unless a file really has that name."""
    bare = line.strip()
    if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "\"'":
        bare = bare[1:-1]
    return line if bare == line or os.path.lexists(line) else bare
