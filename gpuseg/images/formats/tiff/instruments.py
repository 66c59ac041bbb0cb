"""Reads what electron microscopes, slide scanners and maps declare in tags of their own."""

import math
import re

import numpy as np

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Resolution, TiffTag, convert_length, stated_resolution
from gpuseg.system.text import decode_text

_FEI, _FEI_OLD, _PHENOM, _TESCAN, _ZEISS = 34682, 34680, 34683, 50431, 34118
_SEM_TAGS = (_FEI, _FEI_OLD, _PHENOM, _TESCAN, _ZEISS)
_NO_DATA = 42113
# Scale, tie points, matrix, the keys with their numbers and text, and a sensor model.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)

_NUMBER = r"(?P<number>\d+\.?\d*(?:[eE][-+]?\d+)?)"
_PIXEL_WIDTHS = (
    rf"\b(?:PixelWidth|PixelSizeX) *= *{_NUMBER}(?P<unit>)",
    rf"Image Pixel Size *= *{_NUMBER} *(?P<unit>\w+)",
    rf'<pixelWidth unit="(?P<unit>\w+)">{_NUMBER}',
)


def has_tags(directory: Directory) -> bool:
    """Tell quickly whether a page declares any of this, since most do not."""
    return (
        not directory.entries.keys().isdisjoint((*_SEM_TAGS, _NO_DATA))
        or directory.text(tags.DESCRIPTION)[:6] == b"Aperio"
        or directory.text(tags.SOFTWARE)[:10] == b"Philips DP"
    )


def data_bar_rows(directory: Directory) -> int:
    """Return the height of the strip of text and scale that an SEM adds below its picture."""
    text, height = _sem_text(directory), directory.value(tags.HEIGHT)
    if not text or directory.orientation() != 1:
        return 0
    rows = _number(text, r"(?:DatabarHeight *=|ImageStripSize *=|<databarHeight>)") or 0
    if scanned := _number(text, "ResolutionY *="):
        rows = height - scanned  # none, if the bar was cut off and the tag kept
    return int(rows) if 0 < rows < height else 0


def instrument_resolution(directory: Directory) -> Resolution | None:
    """Return the specimen's scale. Where these files have resolution tags, those are a screen's."""
    x = y = None
    description = directory.text(tags.DESCRIPTION)
    if description.startswith(b"Aperio"):
        x = convert_length(_number(decode_text(description), r"\bMPP *="), "um", "cm")
    elif b"DPScannedImage" in description:
        y, x = _philips_spacing(description)
    elif text := _sem_text(directory):
        for pattern in _PIXEL_WIDTHS:
            if match := re.search(pattern, text):
                x = convert_length(float(match["number"]), match["unit"] or "m", "cm")
        y = convert_length(_number(text, r"\b(?:PixelHeight|PixelSizeY) *="), "m", "cm")
    if not x:
        return None
    return stated_resolution(1 / x, 1 / (y or x), "cm", transposed=directory.orientation() > 4)


def _philips_spacing(description: bytes) -> list[float | None]:
    """Return a pixel's height and width in cm: the largest level's, or else the scanner's."""
    text = decode_text(description).replace("&quot;", '"')
    pattern = r'"DICOM_PIXEL_SPACING"[^>]*>\s*"([\d.eE+-]+)"\s*"([\d.eE+-]+)"'
    found = re.search(pattern, text.partition('"PixelDataRepresentation"')[2])
    if not (found := found or re.search(pattern, text)):
        return [None, None]
    return [convert_length(float(side), "mm", "cm") for side in found.groups()]


def no_data_value(directory: Directory, dtype: np.dtype) -> np.generic | None:
    """Return GDAL's mark for a pixel without a measurement, if a sample can equal it."""
    if not (text := directory.text(_NO_DATA).strip()):
        return None
    try:
        value = float(text.replace(b",", b"."))
    except ValueError:
        return None
    if math.isnan(value):
        return None
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        whole = int(text) if text.lstrip(b"-").isdigit() else value
        return dtype.type(whole) if limits.min <= whole <= limits.max and not whole % 1 else None
    largest = float(np.finfo(dtype).max)
    if math.isclose(abs(value), largest, rel_tol=2e-6):  # writers round it to six digits
        value = math.copysign(largest, value)
    return dtype.type(value) if abs(value) <= largest else None


def geo_tags(directory: Directory) -> tuple[TiffTag, ...]:
    """Return the tags that place the stored rows on a map, unless the picture is turned upright."""
    codes = [code for code in _GEO_TAGS if code in directory.entries]
    if not codes or directory.orientation() != 1:
        return ()
    return tuple((code, directory.entries[code][1], directory.values(code)) for code in codes)


def _sem_text(directory: Directory) -> str:
    """Return the microscope's notes, or "" if the picture has been resized since they were made."""
    if directory.entries.keys().isdisjoint(_SEM_TAGS):
        return ""
    text = "\n".join(decode_text(directory.text(code)) for code in _SEM_TAGS)
    return text if _number(text, "ResolutionX *=") in (None, directory.value(tags.WIDTH)) else ""


def _number(text: str, before: str) -> float | None:
    match = re.search(f"{before} *{_NUMBER}", text)
    return float(match["number"]) if match else None
