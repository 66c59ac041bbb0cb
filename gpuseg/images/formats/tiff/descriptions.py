"""The ImageDescription that gives a TIFF of masks the axes and voxel size of its input.

tifffile's know one ImageJ page order, and give each OME file a new UUID, so that runs differ.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpuseg.images.metadata import Metadata, PageInfo, Series
from gpuseg.images.tag import SOFTWARE

_OME_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
# XML cannot hold these, not even escaped.
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def describe_stack(metadata: Metadata, pages: Sequence[PageInfo], bits: int) -> dict[int, bytes]:
    """By the page that takes each. Empty if the pages are not the stack that was described."""
    all_series = metadata.series
    if not all_series or sum(series.page_count for series in all_series) != len(pages):
        return {}
    if metadata.kind == "ome":
        return {0: describe_ome(all_series, pages, bits)}
    descriptions, first = {}, 0
    for series in all_series:
        sizes = {(page.height, page.width) for page in pages[first : first + series.page_count]}
        if len(sizes) > 1:
            return {}
        shaped = f'{{"shape": {[*series.shape, *sizes.pop()]}, "axes": "{series.axes}YX"}}'
        descriptions[first] = (
            _describe_imagej(series) if metadata.kind == "imagej" else shaped.encode()
        )
        first += series.page_count
    return descriptions


def imagej_density(metadata: Metadata) -> tuple[float, float] | None:
    """ImageJ keeps the pixel size in the resolution tags, as pixels per its own unit."""
    if metadata.kind != "imagej" or not metadata.series:
        return None
    x, y, _ = metadata.series[0].voxel_size
    return (1 / x, 1 / y) if x and y else None


def _fastest_first(axes: str, usual: str) -> str:
    """All of C, Z and T, from the fastest axis to the slowest; `usual` if that fits."""
    present = axes[::-1]
    if present == "".join(axis for axis in usual if axis in present):
        return usual
    return present + "".join(axis for axis in usual if axis not in present)


def _describe_imagej(series: Series) -> bytes:
    sizes = {"channels": series.size("C"), "slices": series.size("Z"), "frames": series.size("T")}
    sizes = {name: size for name, size in sizes.items() if size > 1}
    order = _fastest_first(series.axes, "CZT").lower()
    unit, y_unit, z_unit = series.units
    fields = {
        "ImageJ": "1.11a",
        "images": series.page_count,
        **sizes,
        "hyperstack": "true" if len(sizes) > 1 else None,
        "order": order if order != "czt" else None,
        "mode": "grayscale" if "channels" in sizes else None,
        "unit": unit,
        "yunit": y_unit if y_unit != unit else None,
        "zunit": z_unit if z_unit != unit else None,
        "spacing": series.voxel_size[2],
        "finterval": series.frame_interval,
        "tunit": series.time_unit,
        **dict(series.origin),
    }
    text = "".join(f"{name}={value}\n" for name, value in fields.items() if value is not None)
    return "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in text).encode()


def describe_ome(
    all_series: Sequence[Series], pages: Sequence[PageInfo], bits: int, *, in_tiff: bool = True
) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, tostring

    def add(parent: Element, tag: str, **attributes: object) -> Element:
        known = {
            name: re.sub(_NOT_XML, "\N{REPLACEMENT CHARACTER}", str(value))
            for name, value in attributes.items()
            if value is not None
        }
        return SubElement(parent, tag, known)

    root = Element("OME", xmlns=_OME_NAMESPACE, Creator=SOFTWARE)
    first = 0
    for number, series in enumerate(all_series):
        if "Q" in series.axes:  # OME has no unknown axis
            series = replace(series, axes="T", shape=(series.page_count,), channel_names=())
        physical: dict[str, object] = {}
        for axis, size, unit in zip("XYZ", series.voxel_size, series.units, strict=True):
            if size:
                physical |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
        pixels = add(
            add(root, "Image", ID=f"Image:{number}", Name=series.name),
            "Pixels",
            ID=f"Pixels:{number}",
            DimensionOrder="XY" + _fastest_first(series.axes, "CZT"),
            Type=f"uint{bits}",
            SizeX=pages[first].width,
            SizeY=pages[first].height,
            SizeZ=series.size("Z"),
            SizeC=series.size("C"),
            SizeT=series.size("T"),
            TimeIncrement=series.frame_interval,
            TimeIncrementUnit=series.time_unit,
            **physical,
        )
        for channel, name in enumerate(series.channel_names or ("",) * series.size("C")):
            identity = f"Channel:{number}:{channel}"
            add(pixels, "Channel", ID=identity, Name=name or None, SamplesPerPixel=1)
        if in_tiff:
            add(pixels, "TiffData", IFD=first, PlaneCount=series.page_count)
        else:
            add(pixels, "MetadataOnly")
        first += series.page_count
    return b'<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, encoding="us-ascii")
