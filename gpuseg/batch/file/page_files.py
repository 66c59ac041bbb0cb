"""Writes each page of a PDF as a PNG of its own."""

import io
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import BinaryIO, Self

from gpuseg.images.encoder import Mask
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.images.writer import MaskWriter
from gpuseg.system.atomic import output_errors
from gpuseg.system.special import spool


class PageFiles:
    """Stands in for a `MaskWriter`. Its pages wait in a temporary file until all are there."""

    def __init__(
        self,
        create: Callable[[int], AbstractContextManager[BinaryIO]],
        pages: Sequence[PageInfo],
        software: str,
    ) -> None:
        self._create, self._pages, self._software = create, pages, software
        self._spool, self._sizes = spool(), list[int]()

    def encoded(self, index: int, mask: Mask) -> Mask:
        file, pages = io.BytesIO(), [self._pages[index]]
        with MaskWriter(file, "png", Metadata(), pages, software=self._software) as writer:
            writer.write(mask)
        return replace(mask, coded=file.getvalue())

    def write(self, mask: Mask) -> None:
        coded = mask.coded or self.encoded(len(self._sizes), mask).coded
        with output_errors("a temporary file"):
            self._sizes.append(self._spool.write(coded))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        with self._spool:
            self._spool.seek(0)
            for index, size in enumerate(() if kind else self._sizes):
                with self._create(index) as file:
                    file.write(self._spool.read(size))
