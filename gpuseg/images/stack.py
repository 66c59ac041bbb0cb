"""Several images as the pages of one: frames that came through a pipe, or a file for each slice."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gpuseg.images.decoder import Allocate, Decoder
from gpuseg.images.reader import ImageFile
from gpuseg.images.source import changed
from gpuseg.method.planes import Encoded


def open_stack(parts: Sequence[Callable[[], ImageFile]]) -> ImageFile:
    """Each of `parts` opens one image, as often as it is called. One is open at a time."""
    return ImageFile(_Stack(parts))


class _Stack(Decoder):
    format_name = "stack"

    def __init__(self, parts: Sequence[Callable[[], ImageFile]]) -> None:
        self._parts = parts
        self._held: tuple[int, ImageFile] | None = None
        self.read_header()

    def read_header(self) -> None:
        self._places: list[tuple[int, int]] = []
        self.pages = pages = []
        self.warnings: list[str] = []
        for number, part in enumerate(self._parts):
            with part() as image:
                self.warnings += [note for note in image.warnings if note not in self.warnings]
                for index, page in enumerate(image.pages):
                    resolution = page.resolution or image.metadata.resolution
                    pages.append(replace(page, resolution=resolution))
                    self._places.append((number, index))

    def _locate(self, index: int) -> tuple[ImageFile, int]:
        number, own_index = self._places[index]
        if self._held is None or self._held[0] != number:
            self.close()
            self._held = number, self._parts[number]()
        image, page = self._held[1], self.pages[index]
        if own_index >= len(image.pages) or image.pages[own_index].nbytes != page.nbytes:
            raise changed()
        return image, own_index

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        image, index = self._locate(index)
        return image.read(index, allocate, keep_colour=keep_colour)

    def read_rows(
        self, index: int, rows: range, allocate: Allocate, keep_colour: bool
    ) -> np.ndarray:
        image, index = self._locate(index)
        return image.read_rows(index, rows, allocate, keep_colour=keep_colour)

    def read_encoded(
        self, index: int, allocate: Allocate, keep_colour: bool, codecs: frozenset[str]
    ) -> np.ndarray | Encoded:
        image, index = self._locate(index)
        return image.read_encoded(index, allocate, keep_colour=keep_colour, codecs=codecs)

    def check_unchanged(self) -> None:
        """Each part has checked itself."""

    def close(self) -> None:
        held, self._held = self._held, None
        if held:
            held[1].close()
