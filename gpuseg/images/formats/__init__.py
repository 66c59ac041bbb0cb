"""Which formats gpuseg reads and writes, by name and by content. Imports no NumPy."""

import os
import re

from gpuseg.errors import InputError, UsageError
from gpuseg.system.special import is_regular_file

OUTPUT_FORMATS = ("png", "tif", "pbm", "pgm", "npy")
TIFF_COMPRESSIONS = ("deflate", "group4", "none")

_LOSSY = {"jpg", "jpeg", "jpe", "jfif", "webp", "jp2", "j2k", "j2c", "jpc", "jpf", "jpx"}
_LOSSY_UNREAD = {"avif", "heic", "heif", "jxl"}
_READ_ONLY = {"apng", "bmp", "dib", "gif", "ppm", "pnm", "pam", "pfm", "btf", "tf8"}
_UNREAD = {"dcm", "exr", "ico", "pdf", "psd", "qoi", "svg", "tga"}

IMAGE_SUFFIXES = frozenset(f".{name}" for name in (*OUTPUT_FORMATS, "tiff", *_LOSSY, *_READ_ONLY))

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
NPY_SIGNATURE = b"\x93NUMPY"
MAGIC_BYTES = 32

_MAGIC = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<netpbm>P[1-6fF]\s*[\s#](?:(?<=#)|\d|\Z)|P7\s+[#A-Z])"
    rb"|(?P<npy>\x93NUMPY)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<jpeg2000>\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51)",
    re.DOTALL,
)
_FOREIGN_MAGIC = {
    "PDF": rb"%PDF",
    "HEIF or AVIF": rb"....ftyp(?:hei|mif|avi)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "Photoshop": rb"8BPS",
    "DICOM": rb".{128}DICM",
    "HDF5": rb"\x89HDF",
    "ZIP or .npz": rb"PK\x03\x04",
}


def output_format(name_or_suffix: str) -> str | None:
    """The output format that a name or suffix means, or None if it is not an image's."""
    name = name_or_suffix.lower().removeprefix(".")
    if name == "tiff":
        return "tif"
    if name in OUTPUT_FORMATS:
        return name
    choices = f"use one of {', '.join(OUTPUT_FORMATS)}"
    if name in _LOSSY or name in _LOSSY_UNREAD:
        raise UsageError(f"{name} is a lossy format, which would alter the mask; {choices}")
    if name in _READ_ONLY or name in _UNREAD:
        raise UsageError(f"gpuseg does not write {name}; {choices}")
    return None


def input_format(head: bytes) -> str:
    """The format of a file that starts with `head`."""
    if match := _MAGIC.match(head):
        return str(match.lastgroup)
    if not head:
        raise InputError("the file is empty")
    for name, magic in _FOREIGN_MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{name} files are not supported; convert it to TIFF or PNG")
    raise InputError(
        "not an image in a known format (PNG, TIFF, JPEG, JPEG 2000, BMP, WebP, GIF, Netpbm, .npy)"
    )


def looks_like_image(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a regular file that starts as a readable format does."""
    if not is_regular_file(path):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return _MAGIC.match(file.read(MAGIC_BYTES)) is not None
    except OSError:
        return False
