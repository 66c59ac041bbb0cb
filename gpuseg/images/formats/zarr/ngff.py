"""OME-Zarr's metadata: which arrays of a group are its images, and what their axes are."""

import re
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.metadata import MICROMETRE, Series
from gpuseg.images.scenes import length

CREATOR_FIELDS = "name", "version", "digest", "objects"  # The words of the software tag.
UNITS = {
    "angstrom": "Å", "picometer": "pm", "nanometer": "nm", "micrometer": MICROMETRE,
    "millimeter": "mm", "centimeter": "cm", "meter": "m", "inch": "in", "kilometer": "km",
}  # fmt: skip
_SECONDS = {"microsecond": 1e-6, "millisecond": 1e-3, "second": 1, "minute": 60, "hour": 3600}
_NO_UNIT = "reference frame"  # As OME-XML calls it.
_NEWEST_VERSION = [0, 6]
_BY_TYPE = {"time": "T", "channel": "C"}


class Image(NamedTuple):
    array: Any
    letters: str  # One for each of its axes.
    series: Series  # Without axes.
    levels: int = 1


def image_paths(root: Any) -> list[str]:
    """List a group's images: itself, a plate's or a well's fields, or a converted file's series."""
    fields = _ome(root)
    if "multiscales" in fields:
        return [""]
    if "plate" in fields:
        wells = [well["path"] for well in fields["plate"]["wells"]]
        return [f"{well}/{path}" for well in wells for path in image_paths(member(root, well))]
    if "well" in fields:
        return [image["path"] for image in fields["well"]["images"]]
    if "bioformats2raw.layout" in fields:
        listed = _ome(root["OME"]).get("series") if "OME" in root else None
        return listed or [*takewhile(root.__contains__, map(str, count()))]
    names = sorted(root.keys())
    hint = f"; name one of its parts, such as {names[0][:50]}" if names else ""
    raise InputError(f"the Zarr group is no OME-Zarr image or plate{hint}")


def member(group: Any, path: str) -> Any:
    try:
        return group[path] if path else group
    except KeyError:
        raise InputError(f"its part {path[:100]} is missing; copy or export it again") from None


def multiscale_image(group: Any, level: int) -> Image:
    fields = _ome(group)
    multiscale = fields["multiscales"][0]
    datasets = multiscale["datasets"]
    dataset = datasets[: level + 1][-1]
    array = member(group, dataset["path"])
    axes = _axes(multiscale)
    if len(axes) != array.ndim:
        raise ValueError(f"it names {len(axes)} axes for an array of {array.ndim}")
    # Since version 0.6, those of the whole image lead out of its own coordinates.
    letters, common = _letters(axes), [] if "coordinateSystems" in multiscale else [multiscale]
    (scales, starts), (full_size, _) = (
        _transformation([each, *common], len(axes)) for each in (dataset, datasets[0])
    )
    steps = {
        letter: (length(scale), axis.get("unit"))
        for letter, scale, axis in zip(letters, scales, axes, strict=True)
    }
    spatial = [steps.get(letter, (None, None)) for letter in "XYZ"]
    units = [UNITS.get(unit or "", unit) for _, unit in spatial]
    if not any(units) and any(full_size[at] != 1 for at, a in enumerate(letters) if a in "XYZ"):
        units = [_NO_UNIT] * 3
    x, y, z = (step if unit else None for (step, _), unit in zip(spatial, units, strict=True))
    interval, time_unit = steps.get("T", (None, None))
    channels = (fields.get("omero") or {}).get("channels", ())
    series = Series(
        voxel_size=(x, y, z),
        units=(units[0], units[1], units[2] if z else None),
        frame_interval=length(interval, _SECONDS.get(time_unit or "", 0)),
        name=multiscale.get("name"),
        channel_names=tuple(str(channel.get("label") or "") for channel in channels),
        translation=tuple(
            (letter, start / abs(scale))
            for letter, start, scale in zip(letters, starts.tolist(), scales.tolist(), strict=True)
            if start and scale
        ),
    )
    return Image(array, letters, series, len(datasets))


def bare_image(array: Any) -> Image:
    """Describe a lone array as an image. Unless it names its axes, take them as in a .npy file."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    letters = "".join(str(name).upper() for name in names or ())
    if not (len(letters) == array.ndim and {"Y", "X"} <= set(letters) <= set("TCZYXS")):
        last = "YXS" if array.ndim > 2 and array.shape[-1] in (1, 3, 4) else "YX"
        letters = last.rjust(array.ndim, "Q")
    return Image(array, letters, Series())


def _ome(group: Any) -> dict[str, Any]:
    """Return a group's OME fields, which version 0.5 moved down one level."""
    fields = dict(group.attrs)
    version = str(fields.get("ome", {}).get("version", ""))[:20]
    if [*map(int, re.findall(r"\d+", version)[:2])] > _NEWEST_VERSION:
        raise InputError(f"OME-Zarr {version} is too new: save it in version 0.4, 0.5 or 0.6")
    return fields.get("ome", fields)


def _axes(multiscale: dict[str, Any]) -> list[dict[str, Any]]:
    if systems := multiscale.get("coordinateSystems"):  # Since version 0.6.
        output = multiscale["datasets"][0]["coordinateTransformations"][-1].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((each for each in systems if each.get("name") == name), systems[0])["axes"]
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    return [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]


def _transformation(holders: list[dict[str, Any]], ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the translation that these transformations come to, in their order."""
    scales, starts = np.ones(ndim), np.zeros(ndim)
    changes = [each for own in holders for each in own.get("coordinateTransformations") or ()]
    for change in (part for each in changes for part in each.get("transformations", [each])):
        if not ("scale" in change or "translation" in change or change["type"] == "identity"):
            raise InputError(
                f"its {str(change['type'])[:20]} transformation is not supported: save it in "
                "OME-Zarr 0.4 or 0.5, with a scale and a translation"
            )
        scales, starts = (own * change.get("scale", 1) for own in (scales, starts))
        starts += change.get("translation", 0)
    return scales, starts


def _letters(axes: list[dict[str, Any]]) -> str:
    """Return a letter for each axis, going by their names, or else by their types and order."""
    names = [str(axis["name"]).upper() for axis in axes]
    if {"Y", "X"} <= set(names) <= set("TCZYX"):
        return "".join(names)
    spatial = ["Z", "Y", "X"]
    letters = [
        spatial.pop() if axis.get("type") == "space" else _BY_TYPE.get(axis.get("type", ""), "P")
        for axis in axes[::-1]
    ]
    if len(spatial) > 1:
        raise ValueError("it has no two axes of space")
    return "".join(letters[::-1])
