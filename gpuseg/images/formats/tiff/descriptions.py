"""Writes the ImageDescription that gives a TIFF of masks the axes and voxel size of its input.

ImageJ's is written here, because tifffile knows only one of its page orders.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuseg.images.metadata import Metadata, PageInfo, Series, page_starts
from gpuseg.images.tag import SOFTWARE

# XML cannot hold these, not even escaped.
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def describe_stack(metadata: Metadata, pages: Sequence[PageInfo], bits: int) -> dict[int, bytes]:
    """Return the descriptions by page, or none if the pages are not the metadata's stack."""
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
    """Return the pixels per ImageJ's own unit, which it keeps in the resolution tags."""
    if metadata.kind != "imagej" or not metadata.series:
        return None
    x, y, _ = metadata.series[0].voxel_size
    return (1 / x, 1 / y) if x and y else None


def _fastest_first(axes: str, usual: str) -> str:
    """Order C, Z and T from the fastest axis to the slowest, as in `usual` if that fits."""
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
    """Return OME-XML in ASCII. Unless `in_tiff`, it does not say where the planes lie."""
    import tifffile

    ome = tifffile.OmeXml(Creator=SOFTWARE, UUID="")
    for series, first in zip(all_series, page_starts(all_series), strict=False):
        if len(_fastest_first(series.axes, "CZT")) > 3:  # OME has no other axis.
            series = replace(series, axes="T", shape=(series.page_count,), channel_names=())
        axes = _fastest_first(series.axes, "CZT")[::-1]
        plane = pages[first].height, pages[first].width
        physical: dict[str, Any] = {}
        for axis, size, unit in zip("XYZ", series.voxel_size, series.units, strict=True):
            if size and unit:  # OME would take it for micrometres.
                physical |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
        names = series.channel_names + ("",) * series.size("C")
        ome.addimage(
            f"uint{bits}",
            (*map(series.size, axes), *plane),
            (series.page_count, 1, 1, *plane, 1),
            axes=axes + "YX",
            Name=series.name,
            Channel=[{"Name": name or None} for name in names],
            TimeIncrement=series.frame_interval,
            TimeIncrementUnit=series.time_unit,
            **physical,
        )
    # A new UUID would make runs differ, and a fixed one would make all masks one file.
    xml = ome.tostring(declaration=True).replace(' UUID="urn:uuid:"', "")
    if not in_tiff:
        xml = re.sub("<TiffData [^>]*>", "<MetadataOnly/>", xml)
    return re.sub(_NOT_XML, "\N{REPLACEMENT CHARACTER}", xml).encode("ascii", "xmlcharrefreplace")
