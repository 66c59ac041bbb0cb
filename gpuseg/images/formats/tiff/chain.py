"""A TIFF's chain of directories: which are full pictures, and whether all of them are there."""

from collections.abc import Iterator

from gpuseg.images.decoder import more_images, too_few_planes
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.source import Source

_REDUCED_OR_MASK, _MASK = 0b101, 0b100
_SLACK_BYTES = 40  # Writers leave a few unused at the end.


class Chain:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.first = self._last = Directory(source)
        self.numbers: dict[int, int] = {}
        """Of each directory so far, by its offset."""
        self.masks: dict[int, Directory] = {}
        """By a picture's offset: the directory that says which of its pixels hold data."""
        self.reduced: dict[int, list[Directory]] = {}
        """By a picture's offset: the levels, previews and masks that follow it."""

    def full_pictures(self, *, find_levels: bool) -> Iterator[Directory]:
        """Yield every full picture's directory. `find_levels` skips unmarked pyramid levels too."""
        self.numbers, self.reduced, directory = {}, {}, self.first
        picture = None
        while True:
            is_level = find_levels and _is_level(directory, self._last)
            self.numbers[directory.offset], self._last = len(self.numbers), directory
            if not (is_level or _is_preview(directory)):
                yield (picture := directory)
            elif picture and _is_full_mask(directory, picture):
                self.masks[picture.offset] = directory
            elif picture:
                self.reduced.setdefault(picture.offset, []).append(directory)
            if not directory.next_offset:
                break
            if directory.next_offset in self.numbers:
                raise ValueError("its pages form a loop")
            directory = Directory(self._source, directory.next_offset)
        place, total, *_ = (*self.first.values(tags.PAGE_NUMBER), 0, 0)
        # One page may have been split off on purpose, with its number.
        if place <= 1 and 1 < len(self.numbers) < total:
            raise too_few_planes(len(self.numbers), total)

    def check_end(self, pixels_end: int) -> None:
        if pixels_end == self._source.size:
            return
        end = max(pixels_end, *(directory.end() for directory in {self.first, self._last}))
        if end > self._source.size and self.first.text(tags.SOFTWARE).startswith(b"gpuseg "):
            self._source.require(end)  # Other writers leave stray tags that point nowhere.
        # Only another TIFF counts: a JPEG there may well be a preview's tile.
        following = self._source.read_up_to(end, _SLACK_BYTES)
        if following and any(magic in following for magic in tags.DIALECTS):
            raise more_images()


def _is_preview(directory: Directory) -> bool:
    return bool(
        directory.value(tags.NEW_SUBFILE_TYPE) & _REDUCED_OR_MASK
        or directory.value(tags.SUBFILE_TYPE) == 2
    )


def is_mask(directory: Directory) -> bool:
    return bool(directory.value(tags.NEW_SUBFILE_TYPE) & _MASK)


def _is_full_mask(directory: Directory, picture: Directory) -> bool:
    return directory.value(tags.NEW_SUBFILE_TYPE) & _REDUCED_OR_MASK == _MASK and all(
        directory.value(side) == picture.value(side) for side in (tags.WIDTH, tags.HEIGHT)
    )


def _is_level(directory: Directory, larger: Directory) -> bool:
    """Tell whether a directory is a pyramid level. Pages may halve in size too, but are untiled."""
    if tags.TILE_WIDTH not in directory.entries or tags.TILE_WIDTH not in larger.entries:
        return False
    sides = [(larger.value(side), directory.value(side)) for side in (tags.WIDTH, tags.HEIGHT)]
    return any(
        all(small < large and abs(large / factor - small) < 1 for large, small in sides)
        for factor in (2, 3, 4)
    )
