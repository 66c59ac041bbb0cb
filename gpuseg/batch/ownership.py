"""Which files are gpuseg's own: only those may be replaced, and they are no inputs among others."""

import logging
import os
import re
from collections.abc import Sequence

from gpuseg.batch.inputs import MASK_MARK, Input, series_of
from gpuseg.batch.settings import OVERLAY_MARK, STDIO
from gpuseg.images.formats import picture_format
from gpuseg.images.tag import picture_kind
from gpuseg.method.notes import Code, Note
from gpuseg.reports.console import one_line
from gpuseg.reports.headers import header_kind
from gpuseg.system.special import is_special

# What a picture may be, from the most likely input to the least.
_FOREIGN, _MASK, _NAMED_AS_MASK, _BOOK, _ILLUSTRATION = range(5)
_MASKS_NAME = re.compile(rf"{MASK_MARK}[./\\]")  # Of a file or a folder.
# Hidden files are a Zarr's descriptions, or a file manager's.
_ZARR_PART = re.compile(r"\d+|OME|METADATA\.ome\.xml|\..*")


def objection(path: str, kind: str, force: bool) -> str:
    """Return why this kind of output may not replace `path`, worded to follow its name, or ''."""
    if force or not os.path.exists(path):
        return ""
    try:
        found = "" if is_special(path) else picture_kind(path) or header_kind(path)
        if found in (kind, "any") or (not found and _is_blank(path)):
            return ""
    except OSError:
        found = ""
    fault = "exists and gpuseg did not write it"
    if found:
        fault = f"is an earlier {found}, which a {kind} does not replace"
    elif kind not in ("mask", "plot"):
        fault += ", or another program has changed its header"
    return f"{fault}; --force replaces it"


def zarr_objection(path: str, force: bool) -> str:
    """Return why a Zarr mask may not replace `path`, or ''. It would remove all that is in it."""
    if not os.path.lexists(path) or (os.path.isdir(path) and not os.listdir(path)):
        return ""
    if not (os.path.isdir(path) and picture_format(path)):
        return "exists and is no Zarr, which not even --force replaces"
    if (fault := objection(path, "mask", force)) or force:
        return fault
    for _, folders, files in os.walk(path):
        for name in folders + files:
            if not _ZARR_PART.fullmatch(name):
                return f"holds {name}, which gpuseg did not put there; --force removes it"
    return ""


def _is_blank(path: str) -> bool:
    """Return whether a file is empty, or has only the zeros that a power cut leaves."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return not any(data.strip(b"\0") for data in iter(lambda: file.read(1 << 16), b""))


def is_own_picture(path: str) -> bool:
    return _rank(Input(path, "")) not in (None, _FOREIGN)


def is_earlier_overlay(path: str) -> bool:
    return _is_named_as_overlay(path) and is_own_picture(path)


def _is_named_as_overlay(path: str) -> bool:
    return f"{OVERLAY_MARK}." in path[-len(OVERLAY_MARK) - 4 :]


def without_earlier_outputs(found: Sequence[Input]) -> list[Input]:
    """Leave out gpuseg's pictures from each folder that has others, and skip those that are named.

    Where there are only masks, they are wanted. So are masks in one numbered series with all the
    other pictures, which are then masks too, saved again by another program.
    """
    if len(found) == 1 and not found[0].folder:
        return list(found)
    ranks = [*map(_rank, found)]
    if all(rank in (None, _FOREIGN) for rank in ranks):
        return list(found)
    homes = [each.folder or os.path.dirname(os.path.abspath(each.path)) for each in found]
    wanted = dict.fromkeys(homes, _BOOK)
    series: dict[str, set[str]] = {home: set() for home in homes}
    for each, rank, home in zip(found, ranks, homes, strict=True):
        if rank is not None and not each.passed_over:
            wanted[home] = min(wanted[home], rank)
            if rank == _FOREIGN:
                series[home].add(series_of(each.path))
    kept, unexpected = [], []
    for each, rank, home in zip(found, ranks, homes, strict=True):
        if rank is None or rank <= wanted[home] or series[home] == {series_of(each.path)}:
            kept.append(each)
        elif not each.folder:
            kind = "overlay" if _is_named_as_overlay(each.path) else "mask"
            kept.append(each._replace(passed_over=Note(Code.ROUTINE, f"an earlier {kind}")))
        elif rank in (_MASK, _BOOK):
            unexpected.append(each.path)
    if unexpected:
        more = f" and {len(unexpected) - 1} more" if len(unexpected) > 1 else ""
        message = "%s%s: left out, as gpuseg's own output among other pictures"
        logging.getLogger("gpuseg").warning(message, one_line(unexpected[0]), more)
    return kept


def _rank(found: Input) -> int | None:
    """Rank a picture by how likely it is an input, from 0. Return None if it is unreadable."""
    path = found.path
    if (found.passed_over or not found.folder) and (path == STDIO or is_special(path)):
        return _FOREIGN
    try:
        kind = None if found.refusal else picture_kind(path)
    except (OSError, ValueError):
        return None
    if not kind:
        return None if kind is None else _FOREIGN
    if kind == "plot" or _is_named_as_overlay(path):
        return _ILLUSTRATION
    if path.lower().endswith(".pdf"):
        return _BOOK
    return _NAMED_AS_MASK if _MASKS_NAME.search(path, len(found.folder)) else _MASK
