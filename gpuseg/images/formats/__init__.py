"""Which formats gpuseg reads and writes, by name and by content. Imports no NumPy."""

import functools
import os
import re
from importlib import import_module
from typing import Any, NamedTuple

from gpuseg.errors import InputError, UsageError
from gpuseg.system.special import is_regular_file


class Format(NamedTuple):
    """Readers and writers are named as "module:Class" in this package, and loaded on first use."""

    name: str
    magic: bytes
    """A pattern for the start of a file."""
    suffixes: str
    reader: str | None = None
    writers: dict[str, str] = {}  # noqa: RUF012
    """By the names that `--format` takes."""
    lossy: bool = False


FORMATS = (
    Format("PNG", rb"\x89PNG\r\n\x1a\n", "png apng",
           "png.read:PngDecoder", {"png": "png.write:PngEncoder"}),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", "tif tiff btf tf8",
           "tiff.read:TiffDecoder", {"tif": "tiff.write:TiffEncoder"}),
    Format("JPEG", rb"\xff\xd8\xff", "jpg jpeg jpe jfif", "jpeg:JpegDecoder", lossy=True),
    Format("JPEG 2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", "jp2 j2k j2c jpc jpf jpx",
           "jpeg2000:Jpeg2000Decoder", lossy=True),
    Format("BMP", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp dib", "bmp:BmpDecoder"),
    Format("WebP", rb"RIFF....WEBP", "webp", "webp:WebpDecoder", lossy=True),
    Format("GIF", rb"GIF8[79]a", "gif", "gif:GifDecoder"),
    Format("Netpbm", rb"P[1-6fF]\s*[\s#](?:(?<=#)|\d|\Z)|P7\s+[#A-Z]", "pbm pgm ppm pnm pam pfm",
           "netpbm.read:NetpbmDecoder", {"pbm": "raw:PbmEncoder", "pgm": "raw:PgmEncoder"}),
    Format(".npy", rb"\x93NUMPY", "npy", "npy:NpyDecoder", {"npy": "raw:NpyEncoder"}),
    Format("PDF", rb"%PDF", "pdf"),
    Format("HEIF or AVIF", rb"....ftyp(?:hei|mif|avi)", "avif heic heif", lossy=True),
    Format("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", "jxl", lossy=True),
    Format("Photoshop", rb"8BPS", "psd"),
    Format("DICOM", rb".{128}DICM", "dcm"),
    Format("HDF5", rb"\x89HDF", ""),
    Format("ZIP or .npz", rb"PK\x03\x04", ""),
)  # fmt: skip

_READ = [format for format in FORMATS if format.reader]
_OTHER_SUFFIXES = ("exr", "ico", "qoi", "svg", "tga")
WRITERS = {name: writer for format in FORMATS for name, writer in format.writers.items()}
OUTPUT_FORMATS = tuple(WRITERS)
TIFF_COMPRESSIONS = ("deflate", "group4", "none")
IMAGE_SUFFIXES = frozenset(f".{suffix}" for format in _READ for suffix in format.suffixes.split())
_MAGIC_BYTES = 32


@functools.cache
def load(name: str) -> Any:
    """The reader or writer that a row names."""
    module, _, attribute = name.partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def output_format(name_or_suffix: str) -> str | None:
    """The output format that a name or suffix means, or None if it is not an image's."""
    name = name_or_suffix.lower().removeprefix(".")
    if name == "tiff":
        return "tif"
    if name in OUTPUT_FORMATS:
        return name
    choices = f"use one of {', '.join(OUTPUT_FORMATS)}"
    known = [format for format in FORMATS if name in format.suffixes.split()]
    if known and known[0].lossy:
        raise UsageError(f"{name} is a lossy format, which would alter the mask; {choices}")
    if known or name in _OTHER_SUFFIXES:
        raise UsageError(f"gpuseg does not write {name}; {choices}")
    return None


def input_format(head: bytes) -> Format:
    """The format, which has a reader, of a file that starts with `head`."""
    for format in FORMATS:
        if re.match(format.magic, head, re.DOTALL):
            if format.reader:
                return format
            raise InputError(f"{format.name} files are not supported; convert it to TIFF or PNG")
    if not head:
        raise InputError("the file is empty")
    raise InputError(f"not an image in a known format ({', '.join(one.name for one in _READ)})")


def looks_like_image(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a regular file that starts as a readable format does."""
    if not is_regular_file(path):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return bool(input_format(file.read(_MAGIC_BYTES)))
    except (OSError, InputError):
        return False
