"""PBM, PGM, PPM, PAM and PFM, plain or raw, one frame or many."""

import numpy as np

from gpuseg.images.colour import row_strips, stretch_to_8_bits
from gpuseg.images.decoder import (
    UINT8,
    Decoder,
    Request,
    pixel_shape,
    read_raw,
    working_dtype,
)
from gpuseg.images.formats.netpbm.syntax import (
    MAGICS,
    Header,
    next_magic,
    plain_raster,
    read_header,
)
from gpuseg.images.source import cut_off


class NetpbmDecoder(Decoder):
    format_name = "Netpbm"

    def read_header(self) -> None:
        self._frames: list[tuple[Header, int]] = []
        pages = []
        file = self.source.file()
        while (magic := next_magic(file.read)) in MAGICS:
            header = read_header(magic, file.read)
            dtype = working_dtype(np.dtype(header.dtype))
            pages.append(self.admit(header.width, header.height, dtype, header.samples))
            start = file.tell()
            self._frames.append((header, start))
            if header.is_plain:
                for _ in plain_raster(header, file.read):
                    pass  # only reading it tells where it ends
            else:
                self.source.require(start + header.raw_bytes)
                file.seek(start + header.raw_bytes)
        if magic == b"P":
            raise cut_off()
        if magic and not header.is_plain and magic.strip(b"\0"):
            raise ValueError("it holds more data than its header describes")
        self.pages = pages
        self.software = self._frames[0][0].comment

    def read(self, index: int, request: Request) -> np.ndarray:
        (header, start), allocate = self._frames[index], request.allocate
        shape = pixel_shape(header.height, header.width, header.samples)
        if header.magic == b"P4":
            pixels = allocate(shape, UINT8)
            self._read_bits(start, pixels)
        elif header.is_plain:
            pixels = allocate(shape, self.pages[index].dtype)
            self._read_plain(header, start, pixels.reshape(-1))
        else:
            pixels = read_raw(self.source, start, shape, np.dtype(header.dtype), allocate)
        if pixels.dtype.kind == "f":
            return pixels[::-1]  # PFM stores its bottom row first
        if header.maximum < 255:
            if pixels.max() > header.maximum:
                raise ValueError(f"a sample is above the stated maximum of {header.maximum}")
            stretch_to_8_bits(pixels, header.maximum)
        return pixels

    def _read_bits(self, start: int, pixels: np.ndarray) -> None:
        height, width = pixels.shape
        stride = (width + 7) // 8
        for rows in row_strips(height, width):
            data = self.source.read(start + rows.start * stride, (rows.stop - rows.start) * stride)
            ink = np.frombuffer(data, np.uint8).reshape(-1, stride)
            pixels[rows] = np.unpackbits(~ink, axis=1, count=width)

    def _read_plain(self, header: Header, start: int, samples: np.ndarray) -> None:
        done = 0
        values: np.ndarray
        for text in plain_raster(header, self.source.file(start).read):
            if header.magic == b"P1":
                values = np.frombuffer(text, np.uint8) ^ ord("1")  # 1 is black
            else:
                values = np.fromstring(text, np.float64, sep=" ")
            if values.max() > header.maximum:
                raise ValueError(f"a sample is above the stated maximum of {header.maximum}")
            samples[done : done + len(values)] = values
            done += len(values)
