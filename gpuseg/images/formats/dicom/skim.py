"""A quick look at a header. The slices of a series differ in little else than their place."""

import struct
from typing import Any, NamedTuple

from pydicom import uid
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

_META_START, _META_GROUP, _PIXEL_GROUP, _ITEM_GROUP = 132, 0x0002, 0x0028, 0xFFFE
_ITEM, _NO_LENGTH = 0xE000, 0xFFFFFFFF
_ELEMENT, _LENGTH = struct.Struct("<HH2sH"), struct.Struct("<I")
_LONG_KINDS = {kind.encode() for kind in EXPLICIT_VR_LENGTH_32}
_KEYWORDS = """
    TransferSyntaxUID SOPClassUID SOPInstanceUID SeriesNumber SeriesInstanceUID InstanceNumber
    ImageType EchoNumbers EchoTime SequenceOfUltrasoundRegions
    EstimatedRadiographicMagnificationFactor DistanceSourceToDetector DistanceSourceToPatient
    ImagePositionPatient ImageOrientationPatient SliceThickness SpacingBetweenSlices
    ImagerPixelSpacing FrameTime FrameTimeVector GridFrameOffsetVector DoseGridScaling
    TotalPixelMatrixColumns SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    ExtendedOffsetTable ExtendedOffsetTableLengths FloatPixelData DoubleFloatPixelData PixelData
"""
_FOR_DISPLAY = "SmallestImagePixelValue", "LargestImagePixelValue", "WindowCenter", "WindowWidth"
# All that bears on the pixels and their geometry. Nothing else is read.
TAGS: Any = {keyword_dict[keyword] for keyword in _KEYWORDS.split()} | {
    tag
    for tag, (*_, keyword) in DicomDictionary.items()
    if tag >> 16 == _PIXEL_GROUP and keyword not in _FOR_DISPLAY
}
_IMPLICIT = uid.ImplicitVRLittleEndian.encode()
_SYNTAX, _PIXELS = keyword_dict["TransferSyntaxUID"], keyword_dict["PixelData"]
_UID, _NUMBER, _POSITION = (
    keyword_dict[keyword]
    for keyword in ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")
)


class Skimmed(NamedTuple):
    likeness: tuple[object, ...]  # The stored values of all `TAGS` but those of the other fields.
    corner: tuple[float, float, float]
    number: int
    uid: str
    pixels_start: int


def skim(head: bytes) -> Skimmed | None:
    """Skim the start of a file. Return None unless it is a placed slice with a usual header."""
    try:
        found, start = _stored_values(head)
        x, y, z = map(float, found.pop(_POSITION).split(b"\\"))
        number = int(found.pop(_NUMBER, None) or 0)
        own = found.pop(_UID, b"").rstrip(b"\0 ").decode()
    except (struct.error, KeyError, ValueError):  # Reading it in full tells what is wrong.
        return None
    return Skimmed(tuple(found.items()), (x, y, z), number, own, start)


def _stored_values(head: bytes) -> tuple[dict[int, bytes], int]:
    """Return the bytes of all `TAGS`, and where the pixels start. pydicom is five times slower."""
    found, at, depth, is_implicit = dict[int, bytes](), _META_START, 0, False
    while True:
        group, element, kind, length = _ELEMENT.unpack_from(head, start := at)
        if group == _ITEM_GROUP or (is_implicit and group != _META_GROUP):
            (length,) = _LENGTH.unpack_from(head, at + 4)
        elif kind in _LONG_KINDS:
            (length,) = _LENGTH.unpack_from(head, (at := at + 4) + 4)
        at, tag = at + 8, group << 16 | element
        if not depth and tag in TAGS:
            if tag == _PIXELS:
                return found | {tag: head[start:at]}, at
            if length == _NO_LENGTH:
                raise ValueError
            found[tag] = head[at : at + length]
            is_implicit |= tag == _SYNTAX and found[tag].rstrip(b"\0") == _IMPLICIT
        if length == _NO_LENGTH:  # A sequence or item that goes on until a delimiter.
            depth += 1
        else:
            depth -= group == _ITEM_GROUP and element != _ITEM
            at += length
