"""A mask, and what the writer of each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from gpuseg.images.decoder import Jpeg
from gpuseg.images.metadata import Metadata, PageInfo, Resolution
from gpuseg.images.tag import SOFTWARE
from gpuseg.system.structs import struct


@struct()
class Mask:
    """One page of output."""

    rows: Any
    """uint8, C-contiguous. At 8 bits (H, W). At 1 bit (H, ceil(W / 8)), with the most significant
    bit first, 1 for white and 0 as padding. At 24 bits, for PNG and TIFF, (H, 3 W) of RGB; these
    may be anything with `shape`, `nbytes` and a length that gives such arrays when sliced.
    Labels of 16 or 32 bits are little-endian, (H, 2 W) or (H, 4 W). A kept page has None."""
    width: int
    bits: int
    palette: np.ndarray | None = None
    """(n, 3) uint8 colours that the values index; PNG and TIFF only."""
    coded: Any = None
    """What `Encoder.encode` has made of the rows."""

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def sample_bytes(self) -> int:
        return self.bits // 8 if self.bits in (16, 32) else 1

    def big_endian(self) -> "Mask":
        if self.bits != 16:
            return self
        return Mask(self.rows.view(np.uint16).byteswap().view(np.uint8), self.width, self.bits)

    def strips(self, nbytes: int) -> Iterator[np.ndarray]:
        step = self.rows_per_strip(nbytes)
        return (self.rows[top : top + step] for top in range(0, self.height, step))

    def as_bytes(self, nbytes: int) -> Iterator[memoryview]:
        """Yield the rows in strips, in which a mask of 1 bit has become 0 and 255."""
        for strip in self.strips(nbytes):
            if self.bits == 1:
                strip = np.unpackbits(strip, axis=1, count=self.width)
                strip *= 255
            yield strip.reshape(-1).data

    def rows_per_strip(self, nbytes: int) -> int:
        return max(1, min(self.height, nbytes // self.rows.shape[1]))


class Kept(Exception):
    """A page is to stay as it is. The text says why."""


class Encoder(ABC):
    """Writes the pages of one file, in order."""

    software = SOFTWARE.encode()
    """The tag, to which `MaskWriter` adds the digest."""

    def __init__(
        self, file: BinaryIO, metadata: Metadata, pages: Sequence[PageInfo], compression: str | None
    ) -> None:
        self.file = file
        self.metadata = metadata
        self.pages = pages
        self.compression = compression

    def encode(self, index: int, mask: Mask) -> Any:
        """Return what can be made of a page's mask before its turn. Threads call this at once."""
        return None

    @abstractmethod
    def write(self, index: int, mask: Mask) -> None:
        """Write one page's mask, and keep no reference to `mask.rows`."""

    def keep(self, picture: Jpeg | np.ndarray | None) -> Any:
        """Encode a page as it came, for a `Mask` without rows. Only a PDF can do so."""
        raise NotImplementedError

    def finish(self) -> None:  # noqa: B027 (only some formats end with something)
        """Write what follows the last page."""

    def release(self) -> None:  # noqa: B027
        """Free temporary files, whether or not the file was finished."""

    def resolution(self, index: int) -> Resolution | None:
        return self.pages[index].resolution or self.metadata.resolution
