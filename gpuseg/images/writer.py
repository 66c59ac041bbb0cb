"""Writing masks in any output format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO, Self

from gpuseg.errors import UsageError
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats import OUTPUT_FORMATS, TIFF_COMPRESSIONS, WRITERS, load
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.images.tag import SOFTWARE
from gpuseg.system.atomic import output_errors


class MaskWriter:
    """Writes one mask for each of `pages` to `file`, which need not be seekable, or to a folder.

    `compression` applies to TIFF only. Several pages of PNG, PBM or PGM are concatenated frames.
    """

    def __init__(
        self,
        file: BinaryIO | str,
        format: str,
        metadata: Metadata,
        pages: Sequence[PageInfo],
        *,
        compression: str | None = None,
        software: str = SOFTWARE,
    ) -> None:
        if format not in OUTPUT_FORMATS:
            raise UsageError(f"gpuseg does not write {format}; use {', '.join(OUTPUT_FORMATS)}")
        if compression is not None and compression not in TIFF_COMPRESSIONS:
            raise UsageError(f"compression must be one of {', '.join(TIFF_COMPRESSIONS)}")
        self._format = format
        metadata = metadata.without_needless_names()
        self._encoder: Encoder = load(WRITERS[format])(file, metadata, pages, compression)
        self._encoder.software = software.encode()
        self._written = 0
        self._closed = False

    def encoded(self, index: int, mask: Mask) -> Mask:
        """Do the slow part of writing a page, on any thread and in any order."""
        with output_errors("the mask"):
            return replace(mask, coded=self._encoder.encode(index, mask))

    def write(self, mask: Mask) -> None:
        """Write the next page. `mask.rows` may be reused as soon as this returns."""
        pages = self._encoder.pages
        if self._written == len(pages):
            raise ValueError(f"all {len(pages)} pages have been written")
        page = pages[self._written]
        shape = (page.height, (page.width * mask.bits + 7) // 8)
        if mask.rows is not None and (
            mask.bits not in (1, 8, 16, 24, 32)
            or mask.width != page.width
            or mask.rows.shape != shape
        ):
            raise ValueError(f"rows of shape {mask.rows.shape} at {mask.bits} bits are not {page}")
        if (mask.palette is not None or mask.bits == 24) and self._format not in ("png", "tif"):
            raise UsageError(f"{self._format} cannot hold colours; use png or tif")
        with output_errors("the mask"):
            self._encoder.write(self._written, mask)
        self._written += 1

    def kept(self, picture: Any) -> Mask:
        """Encode a page as it came, to be written in the place of its mask."""
        return Mask(None, 0, 1, coded=self._encoder.keep(picture))

    def close(self) -> None:
        """Complete and flush the file, which stays open."""
        if self._closed:
            return
        try:
            if self._written != len(self._encoder.pages):
                raise ValueError(f"only {self._written} of {len(self._encoder.pages)} pages came")
            with output_errors("the mask"):
                self._encoder.finish()
                if self._format != "zarr":
                    self._encoder.file.flush()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Give up on the file, and write nothing more."""
        self._closed = True
        self._encoder.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *exception: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self.abandon()
