"""The software tag, by which gpuseg knows its own pictures. Imports no NumPy.

Every file of a folder is asked for it, so it is found in the first bytes, without a decoder. That
also finds it in a file that was cut short, and misses it in one that another program saved again.
"""

import json
import os
import re
import zlib
from contextlib import suppress

from gpuseg._version import VERSION
from gpuseg.system.portable import open_descriptor, read_at

SOFTWARE = f"gpuseg {VERSION}"
OBJECT_WORDS = {"dark": "objects=black", "bright": "objects=white"}  # The last of a mask's tag.
GEOJSON_END = b"\n]}\n"
_HEAD_BYTES = 1024
_PDF_TAIL_BYTES = 64 << 10
# A comment, since that is the one thing that no program keeps when it saves a PDF again.
_PDF_TAG = re.compile(rb"\n%(gpuseg [^\n]*)\nstartxref\n\d+\n%%EOF\n\Z")
# The first that fits wins. Only a plot is a PNG with alpha.
_KINDS = {
    "plot": rb"\x89PNG.{21}\x06.{11}tEXtSoftware\0gpuseg |\xff\xd8.*\xff\xfe..gpuseg "
    rb"|<\?xml[^>]*>\s*<!DOCTYPE svg.*<dc:title>gpuseg "
    rb"|%PDF-1.4\n%\xac\xdc .*/Creator \(gpuseg ",
    "mask": rb"\x89PNG.{33}tEXtSoftware\0gpuseg |II[*+]\0.{12}gpuseg |P[45]\n# gpuseg "
    rb"|\x93NUMPY[^#]*# gpuseg |%PDF.{,400}/Producer \(gpuseg"
    rb'|\{"type":"FeatureCollection","software":"gpuseg '
    rb"|.{344}n\+1\0{5}gpuseg |....n\+2\0.{536}gpuseg ",
}


def picture_kind(path: str | os.PathLike[str]) -> str:
    """Return "plot", "mask" (also for an overlay or a book), or "" if gpuseg did not write it.

    `path` must be no pipe or device. Raises OSError if it cannot be read.
    """
    try:
        data = _tagged_bytes(path)
    except IsADirectoryError:
        return "mask" if _is_own_zarr(path) else ""
    if b"gpuseg" not in data:
        return ""
    if data.startswith(b"%PDF") and pdf_tag(data[-_HEAD_BYTES:]):
        return "mask"
    return next((kind for kind, start in _KINDS.items() if re.match(start, data, re.DOTALL)), "")


def geojson_start(tag: bytes) -> bytes:
    return b'{"type":"FeatureCollection","software":"%s","features":[' % tag


def is_whole_geojson(path: str, tag: bytes) -> bool:
    """Tell whether a regular file has this tag, and was written to its end."""
    with suppress(OSError), open(path, "rb") as file:
        if file.read(_HEAD_BYTES).startswith(geojson_start(tag)):
            file.seek(-len(GEOJSON_END), os.SEEK_END)
            return file.read() == GEOJSON_END
    return False


def pdf_tag(end: bytes) -> bytes:
    """Return the tag in the last bytes of a PDF, or b"" if there is none."""
    return found[1] if (found := _PDF_TAG.search(end)) else b""


def _tagged_bytes(path: str | os.PathLike[str]) -> bytes:
    fd = open_descriptor(path, os.O_RDONLY)
    try:
        head = read_at(fd, _HEAD_BYTES, 0)
        if head.startswith(b"%PDF"):
            tail = read_at(fd, _PDF_TAIL_BYTES, max(0, os.fstat(fd).st_size - _PDF_TAIL_BYTES))
            is_added_to = re.search(rb"/Prev \d+(?!\d| \d+ R)", tail)  # As with a reader's notes.
            return b"" if is_added_to else head + tail
        if head.startswith(b"\x1f\x8b"):
            with suppress(zlib.error):
                return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        if head.startswith(b"II") and b"gpuseg" not in head[16:22]:
            return head[:16] + _early_tiff_software(fd, head)
        return head
    finally:
        os.close(fd)


def _early_tiff_software(fd: int, head: bytes) -> bytes:
    """Read the tag from the first directory: format versions 1 and 2 have it only there."""
    width = 8 if head[2:3] == b"+" else 4
    if any(head[2 * width : 16]):
        return b""
    size = os.fstat(fd).st_size
    directory = read_at(fd, _HEAD_BYTES, min(size, int.from_bytes(head[width:][:width], "little")))
    entry = re.search(rb"\x31\x01\x02\0.{%d}(.{%d})" % (width, width), directory, re.DOTALL)
    return read_at(fd, 7, min(size, int.from_bytes(entry[1], "little"))) if entry else b""


def _is_own_zarr(path: str | os.PathLike[str]) -> bool:
    try:
        with open(os.path.join(path, ".zattrs"), "rb") as file:
            return bool(json.load(file)["_creator"]["name"] == "gpuseg")
    except (OSError, ValueError, LookupError, TypeError):
        return False
