"""Netpbm's headers and plain rasters, read without taking a byte that belongs to the next frame.

Pillow reads ahead, knows no PAM, and cuts 16-bit colour to 8.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpuseg.errors import InputError
from gpuseg.images.source import cut_off

Read = Callable[[int], bytes]

_LONGEST_HEADER = 1 << 20
_PLAIN_PIECE_BYTES = 1 << 20
_COMMENT = re.compile(rb"#[^\r\n]*")
_WHITESPACE = b" \t\n\r\v\f"
_SAMPLES = {b"P1": 1, b"P2": 1, b"P3": 3, b"P4": 1, b"P5": 1, b"P6": 3, b"Pf": 1, b"PF": 3}

MAGICS = frozenset({*_SAMPLES, b"P7"})


@dataclass(frozen=True, slots=True)
class Header:
    magic: bytes
    width: int
    height: int
    samples: int
    maximum: int
    dtype: str
    """Of a raw raster's samples."""
    comment: bytes

    @property
    def is_plain(self) -> bool:
        return self.magic in (b"P1", b"P2", b"P3")

    @property
    def sample_count(self) -> int:
        return self.width * self.height * self.samples

    @property
    def raw_bytes(self) -> int:
        if self.magic == b"P4":
            return (self.width + 7) // 8 * self.height
        return self.sample_count * int(self.dtype[-1])


class _Words:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._allowance = _LONGEST_HEADER
        self.comments = bytearray()

    def _byte(self) -> bytes:
        self._allowance -= 1
        if self._allowance < 0:
            raise InputError("damaged Netpbm: its header never ends")
        if byte := self._read(1):
            return byte
        raise cut_off()

    def word(self) -> bytes:
        """Read the next word, and the one white-space byte that ends it."""
        word = bytearray()
        while True:
            byte = self._byte()
            if byte == b"#":
                while (byte := self._byte()) not in b"\r\n":
                    self.comments += byte
            if not byte.isspace():
                word += byte
            elif word:
                return bytes(word)

    def number(self) -> int:
        word = self.word()
        if not word.isdigit() or len(word) > 20:
            raise InputError("damaged Netpbm: its header has no number where one belongs")
        return int(word)


def read_header(magic: bytes, read: Read) -> Header:
    """Read the header that follows `magic`, which is one of MAGICS."""
    words = _Words(read)
    if magic == b"P7":
        fields = dict.fromkeys((b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"), 0)
        while (word := words.word()) != b"ENDHDR":
            if word in fields:
                fields[word] = words.number()
            elif word.startswith(b"CMYK"):
                raise InputError("CMYK PAM is not supported; convert it to RGB or TIFF")
        width, height, samples, maximum = fields.values()
        if not 1 <= samples <= 4:
            raise InputError(f"PAM of depth {samples} is not supported; convert it to TIFF")
    else:
        width, height, samples, maximum = words.number(), words.number(), _SAMPLES[magic], 1
        if magic in (b"Pf", b"PF"):
            dtype = "<f4" if words.word().startswith(b"-") else ">f4"
            return Header(magic, width, height, samples, maximum, dtype, b"")
        if magic not in (b"P1", b"P4"):
            maximum = words.number()
    if not 0 < maximum < 65536:
        raise InputError(f"damaged Netpbm: its largest value is given as {maximum}")
    dtype = "u1" if maximum < 256 else ">u2"
    return Header(magic, width, height, samples, maximum, dtype, bytes(words.comments.strip()))


def plain_raster(header: Header, read: Read) -> Iterator[bytes]:
    """Yield a plain raster in pieces of whole samples, without comments. P1 gives only digits."""
    remaining, unfinished = header.sample_count, b""
    while remaining > 0:
        # Every sample still needs a byte at least, so this cannot read too far.
        data = read(min(remaining, _PLAIN_PIECE_BYTES))
        if not data:
            # With nothing after it, the last number is whole only if no longer one would fit.
            if remaining == 1 and unfinished.isdigit() and int(unfinished) * 10 > header.maximum:
                yield unfinished
                return
            raise cut_off()
        text, unfinished = unfinished + data, b""
        if text.rfind(b"#") > max(text.rfind(b"\n"), text.rfind(b"\r")):
            unfinished = b"#"
        text = _COMMENT.sub(b"", text)
        if text.translate(None, _WHITESPACE + b"0123456789"):
            raise InputError("damaged Netpbm: its raster holds something other than numbers")
        if header.magic == b"P1":
            text = text.translate(None, _WHITESPACE)
            count = len(text)
        else:
            whole = text.rstrip(b"0123456789")
            if len(text) - len(whole) > 100:
                raise InputError("damaged Netpbm: a number never ends")
            text, unfinished = whole, text[len(whole) :] + unfinished
            count = len(text.split())
        remaining -= count
        if count:
            yield text


def next_magic(read: Read) -> bytes:
    """Read the first two bytes after any white space between frames, or fewer at the end."""
    while (byte := read(1)).isspace():
        pass
    return byte and byte + read(1)
