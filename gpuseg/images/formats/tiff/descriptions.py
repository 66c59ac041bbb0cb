"""The ImageDescription that gives a TIFF of masks the axes and voxel size of its input.

tifffile's know one ImageJ page order, and give each OME file a new UUID, so that runs differ.
"""

from collections.abc import Sequence
from dataclasses import replace

from gpuseg.images.encoder import SOFTWARE
from gpuseg.images.metadata import Metadata, PageInfo, Series

_OME_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def describe_stack(metadata: Metadata, pages: Sequence[PageInfo]) -> bytes:
    """Empty if there is nothing to say, or if the pages are not the stack that was described."""
    series = metadata.series
    if not series or sum(one.page_count for one in series) != len(pages):
        return b""
    if metadata.kind == "ome":
        return _describe_ome(series, pages)
    if len({(page.width, page.height) for page in pages}) > 1:
        return b""
    if metadata.kind == "imagej":
        return _describe_imagej(series[0])
    shape = [*series[0].shape, pages[0].height, pages[0].width]
    return f'{{"shape": {shape}, "axes": "{series[0].axes}YX"}}'.encode()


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
    fields = {
        "ImageJ": "1.11a",
        "images": series.page_count,
        **sizes,
        "hyperstack": "true" if len(sizes) > 1 else None,
        "order": order if order != "czt" else None,
        "mode": "grayscale" if "channels" in sizes else None,
        "unit": series.unit,
        "spacing": series.voxel_size[2],
        "finterval": series.frame_interval,
        "tunit": series.time_unit,
    }
    text = "".join(f"{name}={value}\n" for name, value in fields.items() if value is not None)
    return "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in text).encode()


def _describe_ome(all_series: Sequence[Series], pages: Sequence[PageInfo]) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, tostring

    def add(parent: Element, tag: str, **attributes: object) -> Element:
        known = {name: str(value) for name, value in attributes.items() if value is not None}
        return SubElement(parent, tag, known)

    root = Element("OME", xmlns=_OME_NAMESPACE, Creator=SOFTWARE.decode())
    first = 0
    for number, series in enumerate(all_series):
        series = replace(series, axes=series.axes.replace("Q", "T"))  # OME has no unknown axis
        physical: dict[str, object] = {}
        for axis, size in zip("XYZ", series.voxel_size, strict=True):
            if size:
                physical |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": series.unit}
        pixels = add(
            add(root, "Image", ID=f"Image:{number}", Name=series.name),
            "Pixels",
            ID=f"Pixels:{number}",
            DimensionOrder="XY" + _fastest_first(series.axes, "CZT"),
            Type="uint8",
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
        add(pixels, "TiffData", IFD=first, PlaneCount=series.page_count)
        first += series.page_count
    return b'<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, encoding="us-ascii")
