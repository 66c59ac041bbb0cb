"""The uncompressed outputs: PBM, PGM and .npy."""

from typing import BinaryIO

import numpy as np

from gpuseg.errors import OutputError, UsageError
from gpuseg.images.encoder import Encoder, Mask

_STRIP_BYTES = 1 << 20
_NPY_ALIGNMENT = 64


class PbmEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        if mask.bits != 1:
            raise UsageError("pbm holds only two classes at 1 bit per pixel; use pgm, png or tif")
        self.file.write(b"P4\n# %s\n%d %d\n" % (self.software, mask.width, mask.height))
        pixel_bits = np.packbits(np.ones(mask.width, np.uint8))
        for strip in mask.strips(_STRIP_BYTES):
            self.file.write((strip ^ pixel_bits).reshape(-1).data)  # in PBM 1 is black


class PgmEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        white = 256**mask.sample_bytes - 1
        self.file.write(b"P5\n# %s\n%d %d\n%d\n" % (self.software, mask.width, mask.height, white))
        _write_bytes(self.file, mask.big_endian())


class NpyEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        if index == 0:
            self.file.write(self._header(np.dtype(f"<u{mask.sample_bytes}")))
        _write_bytes(self.file, mask)

    def _header(self, dtype: np.dtype) -> bytes:
        sizes = {(page.height, page.width) for page in self.pages}
        if len(sizes) > 1:
            raise OutputError("pages of different sizes do not form one .npy array; use tif")
        stack = self.metadata.only_series(len(self.pages)).shape
        fields = {"descr": dtype.str, "fortran_order": False, "shape": stack + sizes.pop()}
        text = repr(fields).encode() + b" # " + self.software
        text += b" " * (-(len(text) + 11) % _NPY_ALIGNMENT) + b"\n"
        return np.lib.format.magic(1, 0) + len(text).to_bytes(2, "little") + text


def _write_bytes(file: BinaryIO, mask: Mask) -> None:
    for data in mask.as_bytes(_STRIP_BYTES):
        file.write(data)
