"""A quick look at a header. The slices of a series differ in little else than their place."""

import io
from typing import Any, NamedTuple

from pydicom import uid
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.filereader import data_element_generator

_META_START, _META_GROUP, _PIXEL_GROUP = 132, 0x0002, 0x0028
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
TAGS: Any = [keyword_dict[keyword] for keyword in _KEYWORDS.split()] + [
    tag
    for tag, (*_, keyword) in DicomDictionary.items()
    if tag >> 16 == _PIXEL_GROUP and keyword not in _FOR_DISPLAY
]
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
    file, found = io.BytesIO(head), dict[int, Any]()

    def read(is_implicit: bool, stop_when: Any) -> None:
        elements = data_element_generator(file, is_implicit, True, stop_when, specific_tags=TAGS)
        found.update((int(own.tag), own.value) for own in elements)

    def is_at_pixels(tag: int, kind: str | None, length: int) -> bool:
        if is_there := int(tag) == _PIXELS:
            found[_PIXELS], found[-1] = (kind, length), file.tell()
        return is_there

    try:
        file.seek(_META_START)
        read(False, lambda tag, *_: tag >> 16 != _META_GROUP)
        read(found[_SYNTAX].rstrip(b"\0") == uid.ImplicitVRLittleEndian.encode(), is_at_pixels)
        x, y, z = map(float, found.pop(_POSITION).split(b"\\"))
        number, start = int(found.pop(_NUMBER, None) or 0), found.pop(-1)
        own = (found.pop(_UID, None) or b"").rstrip(b"\0 ").decode()
        hash(likeness := tuple(found.items()))  # A sequence of no stated length cannot be a key.
    except Exception:  # Reading the header in full tells what is wrong, if anything is.
        return None
    return Skimmed(likeness, (x, y, z), number, own, start)
