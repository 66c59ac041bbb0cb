"""`gpuseg score`: pairs masks with their ground truth, and measures each page."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from gpuseg.batch.inputs import MASK_MARK
from gpuseg.batch.pairing import TRUTH_MARK, by_stem
from gpuseg.comparison.pictures import Picture, plane_of
from gpuseg.cpu.pixels.decode import decoded
from gpuseg.errors import InputError, UsageError
from gpuseg.images.masks import is_picture, labels_in, white_pixels
from gpuseg.images.reader import open_image
from gpuseg.images.tag import OBJECT_WORDS
from gpuseg.method.planes import Plane
from gpuseg.reports.records import Record
from gpuseg.scoring.dibco import Measures, compare
from gpuseg.scoring.instances import Matches, match_slices
from gpuseg.scoring.source import against_source

_CODECS = frozenset(["png"])
_HALF_WRONG_PSNR = 3.01
_OPPOSITE = 0.75  # The share of pixels that differ.
_LARGEST_LIKELY_OBJECT = 0.75  # As a share of the page.
_ONE_LABEL = "one side has a single label: if it is a mask, number it with --render objects"


class Match(NamedTuple):
    predicted: str | None
    truth: str | None
    refusal: str = ""


def match(predicted: str, truth: str, recursive: bool) -> list[Match]:
    if os.path.isdir(predicted) != os.path.isdir(truth):
        other = truth if os.path.isdir(predicted) else predicted
        fault = "is not a folder" if os.path.exists(other) else "does not exist"
        raise UsageError(f"give two masks or two folders: {other} {fault}")
    if not os.path.isdir(predicted):
        return [Match(predicted, truth)]
    masks = by_stem(predicted, [MASK_MARK], recursive)
    truths = by_stem(truth, [TRUTH_MARK], recursive)
    matches = []
    for stem in sorted(masks.keys() | truths.keys()):
        ours, theirs = masks.get(stem, []), truths.get(stem, [])
        refusal = ""
        if not ours:
            refusal = f"no mask in {predicted} matches it"
        elif not theirs:
            refusal = f"no ground truth in {truth} matches it"
        elif len(rivals := max(ours, theirs, key=len)) > 1:
            refusal = f"{' and '.join(rivals)} have the same stem; keep one"
        matches.append(Match(ours[0] if ours else None, theirs[0] if theirs else None, refusal))
    return matches


def score_masks(
    pair: Match, object: str | None, truth_object: str | None, is_source: bool = False
) -> list[Record]:
    """Score a mask against the truth, or against its source if that is a picture.

    Return a record for each page, or one for a failure that names the file.
    """

    def measured() -> Iterator[tuple[str, Any]]:
        with _Side(pair.predicted) as ours, _Side(pair.truth) as theirs:
            tags = ours.tagged_object, theirs.tagged_object
            for found, wanted in _pages(ours, theirs, np.asarray):
                if is_source or is_picture(wanted):
                    levels = theirs.blamed(Picture, plane_of(wanted), 1).levels
                    yield "", ours.blamed(against_source, found, levels)
                    continue
                found, wanted = ours.blamed(_as_mask, found), theirs.blamed(white_pixels, wanted)
                dark = _polarities(pair, found, wanted, tags, object, truth_object)
                for mask in compress((found, wanted), dark):
                    np.logical_not(mask, out=mask)
                measures = compare(found, wanted)
                share = np.count_nonzero(wanted) / wanted.size
                yield _mix_up(measures, share, *dark), measures

    return _records(pair, measured(), (*Measures._fields, "ssim"))


def _as_mask(pixels: np.ndarray) -> np.ndarray:
    mask = white_pixels(pixels)
    may_be_chances = pixels.dtype.kind == "f" and np.nanmax(pixels, initial=0) <= 1
    if not may_be_chances and is_picture(pixels):
        raise InputError("it is a picture, not a mask: give the result first, and then its source")
    return mask


def _polarities(
    pair: Match,
    found: np.ndarray,
    wanted: np.ndarray,
    tags: Sequence[str | None],
    object: str | None,
    truth_object: str | None,
) -> tuple[bool, bool]:
    """Tell of each mask whether its objects are black. Raise if one seems the other's negative."""
    plain, tagged = (object, truth_object or object), [tags[0], truth_object or tags[1]]
    for at, mask in enumerate((found, wanted)):
        # Beside black objects, a mask that is mostly white is drawn alike.
        is_alike = tags[1 - at] == "dark" and 2 * np.count_nonzero(mask) > mask.size
        tagged[at] = tagged[at] or object or ("dark" if is_alike else None)
    differing = np.count_nonzero(found != wanted) / found.size
    for ours, theirs in [plain, tagged] if object else [tagged, plain]:
        dark = ours == "dark", theirs == "dark"
        share = differing if dark[0] == dark[1] else 1 - differing
        if share < _OPPOSITE or (object and truth_object):
            return dark
    raise InputError(
        f"{pair.predicted}: it is nearly the negative of {pair.truth}; say how each draws its "
        "objects with both --object and --truth-object (bright or dark)"
    )


def score_instances(pair: Match, as_volume: bool) -> list[Record]:
    """Score two label images as `score_masks` does masks, but with one record for a volume."""

    def measured() -> Iterator[tuple[str, Matches]]:
        with _Side(pair.predicted) as ours, _Side(pair.truth) as theirs:
            pages = _pages(ours, theirs, lambda pixels: labels_in(np.atleast_3d(pixels)))
            for slices in [pages] if as_volume else ([page] for page in pages):
                matches = match_slices(slices)
                fewer, more = sorted([matches.predicted_objects, matches.true_objects])
                yield _ONE_LABEL if fewer == 1 and more > 2 else "", matches

    return _records(pair, measured(), Matches._fields)


def _records(pair: Match, pages: Iterator[tuple[str, Any]], fields: Sequence[str]) -> list[Record]:
    """Make a record of each page's warning, if any, and measures, or one record of a failure."""

    def record(page: int, message: str, measures: Any) -> Record:
        return {
            "predicted": pair.predicted,
            "truth": pair.truth,
            "page": page,
            "status": "ok" if measures else "error",
            "message": message,
            **dict.fromkeys(fields),
            **(measures._asdict() if measures else {}),
        }

    try:
        if pair.refusal:
            raise InputError(f"{pair.predicted or pair.truth}: {pair.refusal}")
        return [record(page, *outcome) for page, outcome in enumerate(pages)]
    except InputError as error:
        return [record(0, str(error), None)]


class _Side:
    """One file of a pair. Its errors name it."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self._image = image = self.blamed(open_image, path)
        self.pages, word = len(image.pages), image.software.rpartition(b" ")[2]
        sides = {own.encode(): side for side, own in OBJECT_WORDS.items()}
        self.tagged_object = sides.get(word) if image.is_by_gpuseg else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._image.close()

    def blamed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error

    def read(self, index: int, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        plane = Plane(self.blamed(partial(self._image.read_encoded, codecs=_CODECS), index))
        return self.blamed(lambda: convert(np.asarray(decoded(plane).pixels)))


def _pages(
    ours: _Side, theirs: _Side, convert: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if (count := ours.pages) != theirs.pages:
        pages = "1 page" if count == 1 else f"{count} pages"
        raise InputError(f"{ours.path}: it has {pages}, but {theirs.path} has {theirs.pages}")
    for index in range(count):
        found, wanted = ours.read(index, convert), theirs.read(index, convert)
        if found.shape[:2] != wanted.shape[:2]:
            own, other = (f"{mask.shape[1]} x {mask.shape[0]}" for mask in (found, wanted))
            which = "it" if count == 1 else f"page {index}"
            raise InputError(f"{ours.path}: {which} is {own} pixels, but {theirs.path} is {other}")
        yield found, wanted


def _mix_up(measures: Measures, true_share: float, dark: bool, dark_truth: bool) -> str:
    """Return a warning if either mask's object seems to be taken for the background, or ''."""
    opposed = measures.psnr is not None and measures.psnr < _HALF_WRONG_PSNR
    swapped = true_share > _LARGEST_LIKELY_OBJECT
    if not (opposed or swapped):
        return ""
    ours, theirs = (
        "dark" if is_dark else "bright"
        for is_dark in (dark ^ swapped ^ opposed, dark_truth ^ swapped)
    )
    cause = "most pixels differ" if opposed else "the object fills most of the truth"
    options = f"--object {ours}" + ("" if ours == theirs else f" --truth-object {theirs}")
    return f"{cause}; should it be {options}?"
