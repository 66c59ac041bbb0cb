"""The series, axes and levels of makers' own kinds of TIFF, as tifffile finds them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.images.decoder import too_few_planes
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.layout import Meaning
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import MICROMETRE, Series, convert_length
from gpuseg.images.source import Source

_LSM, _FLUOVIEW, _NDPI = 34412, 34362, 65420
# The unnamed ones: MetaMorph, two of Olympus SIS, and Argos.
_TAGS = (_LSM, _FLUOVIEW, _NDPI, 33628, 33560, 33471, 65000)
_SOFTWARE = (b"PerkinElmer-QPI", b"Philips DP", b"ScanOutputManager", b"Ventana", b"SI.")
_SIDE_PICTURES = {"Thumbnail", "Label", "Macro", "Map", "Overview", "Unknown"}


class Found(NamedTuple):
    series: Series
    """Its axes are those of the directories, to which a pixel's channels are still to be added."""
    directories: list[Directory]
    meaning: Meaning
    reduced: dict[int, list[int]]
    """By a directory's offset, those of its pyramid's other levels."""


def is_flavoured(first: Directory, description: bytes) -> bool:
    return (
        not first.entries.keys().isdisjoint(_TAGS)
        or first.text(tags.SOFTWARE).startswith(_SOFTWARE)
        or description.startswith(b"Aperio")
        or description.rstrip().endswith(b"</scn>")
    )


def find_series(source: Source, first: Directory) -> list[Found]:
    """Return tifffile's series at full size, without labels or thumbnails; [] for a plain TIFF."""
    import tifffile

    # In classic TIFF, tifffile guesses at ScanImage's directories and does not read them.
    flags: Any = {"is_ndpi": _NDPI in first.entries}
    if first.dialect.offset.size == 4:
        flags["is_scanimage"] = False
    found = []
    with np.errstate(all="ignore"), tifffile.TiffFile(source.file(), name="x.tif", **flags) as tiff:
        is_svs = tiff.pages.first.is_svs  # The file's own flag may want tiles too.
        if tiff.series[0].kind in ("generic", "uniform") and not is_svs:
            return []
        for one in tiff.series[: 1 if is_svs or tiff.is_lsm else None]:
            if one.name not in _SIDE_PICTURES and not one.keyframe.is_reduced:
                found += _positions(source, tiff, one)
    return found


def _positions(source: Source, tiff: Any, one: Any) -> list[Found]:
    """Split one of tifffile's series into a series for each stage position or mosaic tile."""
    keyframe = one.keyframe
    pages = [page for page in one if page is not None and not page.keyframe.is_reduced]
    leading = len(one.shape) - len(keyframe.shape)
    axes, shape = one.axes[:leading], one.shape[:leading]
    if one.shape[leading:] != keyframe.shape or axes == "I":
        axes, shape = "Q", (one.size // keyframe.size if one.is_truncated else len(pages),)
    count = math.prod(shape)
    if not one.is_truncated and len(pages) != count:
        if len(pages) < count:
            raise too_few_planes(len(pages), count)
        axes, shape = "Q", (len(pages),)
    split = 0 if one.is_truncated else len(axes) - len(axes.lstrip("MP"))
    letters = (axis if axis in "TZC" else "Q" for axis in axes[split:])
    series = Series().along(zip(letters, shape[split:], strict=True))
    sample_axis = one.axes[-3 if keyframe.planarconfig == 2 else -1]
    has_channels = keyframe.samplesperpixel > 1 and sample_axis not in "SQ"
    if one.kind == "shaped" and one.axes.endswith("C"):
        has_channels = False  # the usual name for a picture's colours
    directories = [Directory(source, page.offset) for page in pages]
    if tiff.is_lsm:
        for directory, page in zip(directories, pages, strict=True):
            directory.corrected = _lsm_corrections(page)
    reduced: dict[int, list[int]] = {}
    for level in one.levels[1:]:
        for page, copy in zip(one, level, strict=False):
            if page is not None and copy is not None:
                reduced.setdefault(page.offset, []).append(copy.offset)
    series, step = _calibrated(series, tiff), len(pages) // math.prod(shape[:split])
    return [
        Found(
            series, directories[start : start + step], Meaning(tiff.is_lsm, has_channels), reduced
        )
        for start in range(0, len(pages), step)
    ]


def _lsm_corrections(page: Any) -> dict[int, tuple[int, ...]]:
    """Return mended LSM tags: Zeiss counts bytes before compression, and wraps offsets at 4 GB."""
    return {
        tags.STRIP_OFFSETS: page.dataoffsets,
        tags.STRIP_BYTE_COUNTS: page.databytecounts,
        tags.BITS_PER_SAMPLE: (page.keyframe.bitspersample,),
        tags.PREDICTOR: (int(page.keyframe.predictor),),
    }


def _calibrated(series: Series, tiff: Any) -> Series:
    sizes: list[Any] = [None] * 3
    if tiff.is_lsm:
        fields = tiff.lsm_metadata
        sizes = [convert_length(fields[f"VoxelSize{axis}"], "m", MICROMETRE) for axis in "XYZ"]
        names = tuple(fields.get("ChannelColors", {}).get("ColorNames", ()))
        series = replace(
            series,
            frame_interval=float(fields["TimeIntervall"]) or None,
            channel_names=names if len(names) == fields["DimensionChannels"] else (),
        )
    elif tiff.is_fluoview:
        steps = {
            name.upper(): convert_length(step, unit, MICROMETRE)
            for name, _, _, step, unit in tiff.fluoview_metadata["Dimensions"]
        }
        sizes = [steps.get(axis) for axis in "XYZ"]
    elif tiff.is_stk and (fields := tiff.stk_metadata).get("SpatialCalibration"):
        lengths = fields.get("XCalibration"), fields.get("YCalibration"), fields["ZDistance"][0]
        units = [fields.get("CalibrationUnits")] * 2 + [MICROMETRE]
        sizes = list(map(convert_length, lengths, units, [MICROMETRE] * 3))
    if not any(sizes):
        return series
    return replace(series, voxel_size=(sizes[0], sizes[1], sizes[2]), units=(MICROMETRE,) * 3)
