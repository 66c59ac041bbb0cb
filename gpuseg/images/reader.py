"""Opening an image of any format, with every failure turned into one line."""

import functools
import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from gpuseg.errors import GpusegError, InputError
from gpuseg.images.axes import Rearranged, with_likely_axes
from gpuseg.images.decoder import WHOLE, Allocate, Decoder, Jpeg, Part, Request, check_choice
from gpuseg.images.formats import input_format, load
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.images.size_check import DEFAULT_MAX_PIXELS, NEEDED_WHOLE, NO_PIXEL_LIMIT, check_memory
from gpuseg.images.source import Source, cut_off
from gpuseg.method.planes import CODECS, Encoded

_Page = TypeVar("_Page")
_SAMPLE_BYTES = 8 << 10  # Every file pays for its fingerprint.


class ImageFile:
    """An open image, whose pages can be read in any order by one thread at a time."""

    has_guessed_axes = False  # They were named only so that its mask can state a pixel size.

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self.pages: Sequence[PageInfo] = decoder.pages
        self.metadata: Metadata = decoder.metadata
        self.warnings = decoder.warnings
        self.software = decoder.software
        self.is_rearranged = isinstance(decoder, Rearranged)
        self.is_by_gpuseg = decoder.software.startswith(b"gpuseg ")
        self.is_sequential, self.is_thread_safe = decoder.is_sequential, decoder.is_thread_safe
        self.version, self.reads_reduced = decoder.source.version, decoder.reads_reduced

    @functools.cached_property
    def is_compressed(self) -> bool:
        return self._decoder.is_compressed()

    def read(
        self, index: int, allocate: Allocate = np.empty, *, keep_colour: bool = False
    ) -> np.ndarray:
        """Return a page as (H, W) or (H, W, 2 | 3 | 4): upright, at full depth, in native order.

        `allocate` is called at most once and must give a C-contiguous array. The result is that
        array, a view of it, or another array; it is the caller's to change. A colour JPEG gives
        its stored luma unless `keep_colour`.
        """
        return self.fetch(index, Request(allocate, keep_colour))

    def read_rows(
        self, index: int, rows: range, allocate: Allocate = np.empty, *, keep_colour: bool = False
    ) -> np.ndarray:
        """Read a run of the page's rows, as `read` does a page. See `PageInfo.strip_rows`."""
        if rows.step != 1 or not 0 <= rows.start < rows.stop <= self.pages[index].height:
            raise ValueError(f"{rows} is not a run of the page's rows")
        span = slice(rows.start, rows.stop)
        if not self.pages[index].strip_rows:
            return self.read(index, allocate, keep_colour=keep_colour)[span]
        return self.fetch(index, Request(allocate, keep_colour, rows=span))

    def read_encoded(
        self,
        index: int,
        allocate: Allocate = np.empty,
        *,
        keep_colour: bool = False,
        codecs: frozenset[str] = CODECS,
    ) -> np.ndarray | Encoded:
        """Read a page as `read` does, but leave encoded what one of `codecs` can decode.

        `allocate` may be asked for more or fewer bytes than the pixels take.
        """
        return self.fetch(index, Request(allocate, keep_colour, codecs))

    def fetch(self, index: int, request: Request) -> Any:
        """Read what is requested. `read`, `read_rows` and `read_encoded` all come here."""
        if self.pages[index].strip_rows and request.rows.stop is None:
            check_memory(self.pages[index].nbytes, NEEDED_WHOLE)  # Only its strips were admitted.
        return self._guarded(self._decoder.read, index, request)

    def as_jpeg(self, index: int) -> Jpeg | None:
        return self._guarded(self._decoder.as_jpeg, index)

    def read_reduced(self, index: int, side: int) -> np.ndarray:
        """Read a page for a picture whose longer side is `side`. See `reads_reduced`."""
        return self._guarded(self._decoder.read_reduced, index, side)

    def fingerprint(self) -> int:
        """Return a checksum of the file's size, start and middle, which tells pictures apart."""
        source = self._decoder.source
        checksum = zlib.crc32(source.head[:_SAMPLE_BYTES], source.size & 0xFFFFFFFF)
        return zlib.crc32(source.read_up_to(source.size // 2, _SAMPLE_BYTES), checksum)

    def _guarded(self, read: Callable[..., _Page], index: int, *arguments: object) -> _Page:
        index = range(len(self.pages))[index]
        try:
            page = read(index, *arguments)
            self._decoder.check_unchanged()
            return page
        except GpusegError:
            raise
        except Exception as error:
            raise _input_error(error, self._decoder.format_name) from error

    def let_go(self) -> bool:
        """Stay readable with no open file and little memory, if possible. Tell whether it is."""
        source = self._decoder.source
        if is_possible := self._decoder.is_light and bool(source.path):
            source.let_go()
        return is_possible

    def close(self) -> None:
        self._decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_image(
    source: str | os.PathLike[str] | bytes,
    *,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    axes: str | None = None,
    part: Part = WHOLE,
    channel: int | str | None = None,
) -> ImageFile:
    """Read the header of a file, or of a file's bytes, and check each page against the limits.

    `axes` names the file's axes, in place of what it says itself. If neither does, the `channel`
    that is wanted helps to tell them.
    """
    data, format_name = None, "image"
    try:
        try:
            data = Source(source) if isinstance(source, bytes) else Source.open(source)
            decoder_class = load(input_format(data.head, data.path).reader)
            format_name = decoder_class.format_name
            if not decoder_class.picks_level:
                check_choice("level", part.level, 1)
            if not decoder_class.picks_series:
                check_choice("series", part.series or 0, 1)
            decoder = decoder_class(data, max_pixels, part)
            return ImageFile(
                Rearranged(decoder, axes) if axes else with_likely_axes(decoder, channel)
            )
        except BaseException:
            if data is not None:
                data.close()
            raise
    except (GpusegError, ImportError):
        raise
    except Exception as error:
        raise _input_error(error, format_name) from error


def whole_image(path: str | os.PathLike[str]) -> ImageFile | None:
    """Return the closed header of a regular file or Zarr if it holds all that it declares.

    No pixel is decoded, so a JPEG that is cut short passes.
    """
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return None
    try:
        with open_image(path, max_pixels=NO_PIXEL_LIMIT) as image:
            return image
    except InputError:
        return None


def _input_error(error: Exception, format_name: str) -> InputError:
    if isinstance(error, MemoryError):
        return InputError("not enough memory to decode it; lower --jobs or use a larger machine")
    if isinstance(error, EOFError):
        return cut_off()
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"cannot be read: {error.strerror.lower()}")
    printable = "".join(letter if letter.isprintable() else " " for letter in str(error)[:200])
    cause = " ".join(printable.split()) or type(error).__name__
    return InputError(f"damaged or unsupported {format_name}: {cause}")
