"""How one TIFF directory stores its samples, and what they mean."""

import operator
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.colour import palette_table
from gpuseg.images.decoder import UINT8, working_dtype
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.instruments import no_data_value
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.source import Source, cut_off

MIN_IS_WHITE, MIN_IS_BLACK, RGB, PALETTE, CMYK, YCBCR, CIELAB, ICCLAB = 0, 1, 2, 3, 5, 6, 8, 9
LZW = 5
FAX_COMPRESSIONS = (2, 3, 4)
JPEG_COMPRESSIONS = (7, 33007, 34892)

_COLOUR_SAMPLES = {
    MIN_IS_WHITE: 1, MIN_IS_BLACK: 1, PALETTE: 1, RGB: 3, YCBCR: 3, CIELAB: 3, ICCLAB: 3, CMYK: 4,
}  # fmt: skip
_REFUSED_PHOTOMETRICS = {
    10: "ITU Lab", 32803: "camera raw", 32844: "LogL", 32845: "LogLuv", 34892: "camera raw",
}  # fmt: skip
_PREMULTIPLIED, _STRAIGHT = 1, 2
_KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}
_OLD_JPEG = 6


def _unsupported(what: str) -> InputError:
    return InputError(f"{what} TIFF is not supported; convert it to an ordinary TIFF or PNG")


class Meaning(NamedTuple):
    """What a layout must know beyond its directory's own tags."""

    measured: bool = False
    """The values are measurements, so a look-up table is only for display."""
    has_channels: bool = False
    """The samples are channels, even if the directory calls them RGB."""
    values: np.ndarray | None = None
    """What each stored bit pattern of a grey page stands for."""
    corrected: dict[int, tuple[Any, ...]] = {}  # noqa: RUF012
    """See `Directory.corrected`."""


class Layout:
    def __init__(self, directory: Directory, meaning: Meaning) -> None:
        measured, has_channels, values, directory.corrected = meaning
        value = directory.value
        self.directory = directory
        self.width: int = value(tags.WIDTH)
        self.height: int = value(tags.HEIGHT)
        self.depth: int = value(tags.DEPTH, 1)
        self.orientation = directory.orientation()
        self.compression: int = value(tags.COMPRESSION, 1)
        self.stored_samples: int = value(tags.SAMPLES_PER_PIXEL, 1)
        self.is_planar = self.stored_samples > 1 and value(tags.PLANAR_CONFIGURATION, 1) == 2
        if self.depth < 1 or not 1 <= self.stored_samples < 65536:
            raise ValueError("a page has no valid number of samples")
        self._read_type()
        self._read_meaning(measured, has_channels)
        is_plain_grey = self.photometric == MIN_IS_BLACK and not self.has_alpha
        self.values = None
        if values is not None and is_plain_grey and len(values) == 1 << self.bits:
            self.values, self.page_dtype = values, values.dtype

    def _read_type(self) -> None:
        depths = self.directory.values(tags.BITS_PER_SAMPLE)[: self.stored_samples] or (1,)
        # tifffile widens unequal depths such as 5-6-5 to 8 bits.
        self._is_uniform = min(depths) == max(depths)
        self.bits: int = depths[0] if self._is_uniform else 8
        self.pixel_bits: int = self.bits * (1 if self.is_planar else self.stored_samples)
        if not self._is_uniform:
            self.pixel_bits = sum(depths)
        kind = _KINDS.get(self.directory.value(tags.SAMPLE_FORMAT, 1))
        if kind is None:
            raise _unsupported("complex-valued")
        if not 1 <= self.bits <= 64 or (kind == "f" and self.bits not in (16, 24, 32, 64)):
            raise _unsupported(f"{self.bits}-bit")
        size = 1 if self.bits <= 8 else 2 if self.bits <= 16 else 4 if self.bits <= 32 else 8
        self.stored_dtype = np.dtype(f"{self.directory.dialect.order}{kind}{size}")
        self.dtype = working_dtype(self.stored_dtype)

    def _read_meaning(self, measured: bool, has_channels: bool) -> None:
        directory, stored = self.directory, self.stored_samples
        usual = MIN_IS_WHITE if self.compression in FAX_COMPRESSIONS else MIN_IS_BLACK
        photometric = directory.value(tags.PHOTOMETRIC, RGB if stored in (3, 4) else usual)
        if self.compression == _OLD_JPEG:
            raise _unsupported("old-style JPEG")
        if photometric not in _COLOUR_SAMPLES:
            raise _unsupported(_REFUSED_PHOTOMETRICS.get(photometric, f"colour-type {photometric}"))
        if (
            (has_channels and stored > 1)
            or (measured and photometric in (MIN_IS_WHITE, PALETTE))
            or stored < _COLOUR_SAMPLES[photometric]
            or (photometric == CMYK and directory.value(tags.INK_SET, 1) != 1)
        ):
            photometric = MIN_IS_BLACK
        self.photometric: int = photometric

        colours = _COLOUR_SAMPLES[photometric]
        usual_extra = _STRAIGHT if (colours, stored) == (3, 4) else None
        extra = directory.value(tags.EXTRA_SAMPLES, usual_extra)
        self.has_alpha = stored > colours and extra in (_PREMULTIPLIED, _STRAIGHT)
        self.channels = 1
        if photometric <= MIN_IS_BLACK and (
            stored > 2 or measured or has_channels or not self.has_alpha
        ):
            self.channels, self.has_alpha = stored, False
        self.is_premultiplied = self.has_alpha and extra == _PREMULTIPLIED
        self.used_samples = colours + self.has_alpha
        self.page_samples = min(colours, 3) + self.has_alpha
        self.page_dtype = self.dtype
        if photometric == PALETTE:
            self.table = self._palette()
            self.page_samples = self.table.shape[1] + self.has_alpha
            self.page_dtype = self.table.dtype

    def _palette(self) -> np.ndarray:
        values = self.directory.values(tags.COLOUR_MAP)
        if not values or self.dtype.kind != "u" or self.bits > 16:
            raise ValueError("a page has no valid palette")
        colours = np.array(values, np.uint16).reshape(3, -1).T[: 1 << self.bits]
        if self.bits <= 8:
            # Some writers forget that the entries have 16 bits.
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(UINT8)
            index = no_data_value(self.directory, self.dtype)
            if index is not None and not self.has_alpha:
                # Other entries may have its colour, so it is told from them by being clear.
                return palette_table(colours, b"\xff" * index.item() + b"\0")
        return palette_table(np.ascontiguousarray(colours))

    @property
    def plane_bytes(self) -> int:
        """Return the size of one uncompressed plane, with all its interleaved samples."""
        samples = 1 if self.is_planar else self.stored_samples
        return self.height * self.width * samples * self.stored_dtype.itemsize

    @property
    def is_tiled(self) -> bool:
        return tags.TILE_WIDTH in self.directory.entries

    @property
    def strip_rows(self) -> int:
        """Return how many rows are decoded together."""
        value = self.directory.value
        if self.is_tiled:
            return value(tags.TILE_HEIGHT)
        return 1 if self.compression == 1 else value(tags.ROWS_PER_STRIP) or self.height

    @property
    def is_subsampled(self) -> bool:
        return (
            self.photometric == YCBCR
            and self.compression not in JPEG_COMPRESSIONS
            and self.directory.values(tags.YCBCR_SUBSAMPLING) != (1, 1)
        )

    @property
    def codec_gives_rgb(self) -> bool:
        """Tell whether YCbCr is converted to RGB as its segments are decoded."""
        return self.is_subsampled or (self.compression in JPEG_COMPRESSIONS and not self.is_planar)

    def locate_segments(self, source: Source) -> None:
        """Find the strips or tiles, and check that the file holds every one."""
        directory, value = self.directory, self.directory.value
        if self.is_tiled:
            self.segment_shape = (
                value(tags.TILE_DEPTH, 1),
                value(tags.TILE_HEIGHT),
                value(tags.TILE_WIDTH),
            )
        else:
            rows = min(value(tags.ROWS_PER_STRIP) or self.height, self.height)
            self.segment_shape = (1, rows, self.width)
        layers, rows, columns = self.segment_shape
        if min(self.segment_shape) < 1:
            raise ValueError("a page's tiles have no size")
        self.segments_per_plane: int = -(-self.height // rows) * -(-self.width // columns)
        self.layers_per_sample: int = -(-self.depth // layers)
        planes = self.stored_samples if self.is_planar else 1
        needed = self.segments_per_plane * self.layers_per_sample * planes

        offsets = directory.values(tags.TILE_OFFSETS) or directory.values(tags.STRIP_OFFSETS)
        counts = directory.values(tags.TILE_BYTE_COUNTS) or directory.values(tags.STRIP_BYTE_COUNTS)
        if needed == 1 and offsets and offsets[0] and not any(counts):
            counts = (source.size - offsets[0],)  # old writers leave it out
        if len(offsets) < needed or len(counts) < needed:
            raise ValueError("a page lists too few strips or tiles")
        self.offsets, self.counts = offsets, counts = offsets[:needed], counts[:needed]
        ends = tuple(map(operator.add, offsets, counts))
        self.end: int = max(ends)
        source.require(self.end)
        if 0 in counts and (not any(counts) or ends.count(0) != counts.count(0)):
            raise cut_off()  # a sparse file's gaps have neither a place nor a length

        spare = ends[-1] - offsets[0] - self.plane_bytes * planes * self.depth
        self.is_raw = (
            self.compression == 1
            and not self.is_tiled
            and self._is_uniform
            and self.bits == 8 * self.stored_dtype.itemsize
            and offsets[1:] == ends[:-1]
            and offsets[0] > 0
            and value(tags.FILL_ORDER, 1) == 1
            and value(tags.PREDICTOR, 1) == 1
            and not self.is_subsampled
            and (spare == 0 or (spare > 0 and needed == 1))
        )
        if self.is_raw:  # It is read in one piece.
            self.offsets, self.counts = offsets[:1], ()
