"""Takes in a caller's arrays, on the host or on a GPU, and finds the planes in them."""

from typing import Any

import numpy as np

from gpuseg.api import pillow
from gpuseg.errors import InputError, UsageError
from gpuseg.method.checks import check_axes
from gpuseg.method.options import CHANNEL_NAMES, MIXES, Options
from gpuseg.method.planes import Array, DeviceArray, Plane, channel_index
from gpuseg.method.values import Whole
from gpuseg.pipeline.scenes import HeldPage, entries

_BYTE = np.dtype(np.uint8)


def as_array(source: Any) -> Array:
    """Return `source` as an array of real numbers in native byte order, with booleans as 0, 1."""
    try:
        interface = source.__cuda_array_interface__
    except AttributeError:
        return _host_array(source)
    if interface.get("mask") is not None:
        raise InputError("masked GPU arrays are not supported: pass the mask as roi")
    dtype = np.dtype(interface["typestr"])
    _check_dtype(dtype)
    if not dtype.isnative:
        raise InputError("a GPU array must be in native byte order")
    strides = interface.get("strides")
    array = DeviceArray(
        int(interface["data"][0]),
        tuple(interface["shape"]),
        _BYTE if dtype.kind == "b" else dtype,
        None if strides is None else tuple(strides),
        source,
    )
    size = dtype.itemsize
    if size > 1 and any(step % size for step in (array.pointer, *array.strides)):
        raise InputError("a GPU array's address and strides must be multiples of its item size")
    return array


def _host_array(source: Any) -> np.ndarray:
    array = source if type(source) is np.ndarray else _converted(source)
    _check_dtype(array.dtype)
    if array.dtype.kind == "b":
        return array.astype(_BYTE)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _converted(source: Any) -> np.ndarray:
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError(
            "the rows or images in a list must all have one shape: "
            "segment images of different sizes one by one"
        ) from None
    except TypeError as error:
        raise InputError(f"this cannot be made into one array on the host ({error})") from None
    if _holds_masked(source):
        raise InputError("masked arrays are not supported: pass array.data and roi=~array.mask")
    return array


def _holds_masked(source: Any) -> bool:
    if not pillow.is_list(source):
        return isinstance(source, np.ma.MaskedArray)
    is_plain_row = set(map(type, source)) <= {int, float, bool}  # Spares a call for each pixel.
    return not is_plain_row and any(map(_holds_masked, source))


def _check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise InputError(f"an image must be an array of real numbers, not of {dtype}")


def find_planes(
    source: Any, axes: str | None, channel_axis: int | None, roi: Any, options: Options
) -> tuple[list[Plane], tuple[int, ...], bool]:
    """Return the planes, their shape together, and whether a last axis of 1 was set aside."""
    if isinstance(options.channel, str):  # An array has no names of its own.
        Whole(0, 0, CHANNEL_NAMES).check("channel", options.channel)
    is_picture = not hasattr(source, "shape") and pillow.holds_images(source)
    if axes is not None and (is_picture or channel_axis is not None):
        raise UsageError("axes is for an array, in place of channel_axis")
    if is_picture:
        # One who names an axis and a channel means the bands as stored, such as H of HSV.
        as_stored = channel_axis is not None and options.channel not in (None, *MIXES)
        source, is_colour = pillow.pixels(source, as_stored)
        if channel_axis is None:
            channel_axis = -1
            if not is_colour:
                source = _host_array(source)[..., None]
        else:
            is_picture = False  # With its axis named, it is an array like any other.
    array = as_array(source)
    if axes is not None:
        array, channel_axis = _arranged(array, str(axes).upper(), options)
    shape, channel, alpha = array.shape, None, None
    has_spare_axis = axes is None and channel_axis is None and len(shape) > 2 and shape[-1] == 1
    if has_spare_axis:
        channel_axis = -1
    if channel_axis is not None:
        if not -array.ndim <= channel_axis < array.ndim:
            raise UsageError(f"channel_axis {channel_axis} is not an axis of shape {shape}")
        order = list(range(array.ndim))
        order.append(order.pop(channel_axis))
        array = array.transpose(order)
        shape = array.shape[:-1]
        channel, alpha = _pick_channels(array.shape[-1], is_picture, options)
    elif axes is None and array.ndim > 2 and shape[-1] in (3, 4):
        raise UsageError(
            f"shape {shape} looks like colour: pass channel_axis=-1 (or, for a stack that narrow, "
            "axes='ZYX')"
        )
    elif options.mix:
        raise UsageError(f"{options.mix} needs a colour image, with a channel_axis or S in axes")
    elif options.channel is not None:
        raise UsageError("channel needs a channel_axis, or C or S in axes")
    if len(shape) < 2 or 0 in array.shape:
        raise InputError(f"an image needs rows and columns of pixels, but the shape is {shape}")

    stacked = len(shape) - 2
    pictures = entries(array, stacked)
    if roi is None:
        return [Plane(picture, channel, alpha) for picture in pictures], shape, has_spare_axis
    roi = _as_roi(roi, shape, array)
    regions = entries(roi, stacked) if roi.ndim > 2 else [roi] * len(pictures)
    pairs = zip(pictures, regions, strict=True)
    planes = [Plane(picture, channel, alpha, region) for picture, region in pairs]
    return planes, shape, has_spare_axis


def _arranged(array: Array, axes: str, options: Options) -> tuple[Array, int | None]:
    """Return a view whose axes end in Y, X and any channels, and the channels' axis or None."""
    check_axes(axes, "axes")
    if len(axes) != array.ndim:
        raise UsageError(f"axes {axes} must have a letter for each axis of shape {array.shape}")
    if "C" in axes and "S" in axes:
        raise UsageError("axes may have C or S, but not both: pass one channel's colours")
    if "C" in axes and options.channel is None and array.shape[axes.index("C")] > 1:
        raise UsageError("each channel needs its own threshold: pick one with channel")
    order = sorted(range(array.ndim), key=lambda axis: "YXCS".find(axes[axis]))
    return array.transpose(order), -1 if "C" in axes or "S" in axes else None


def _pick_channels(
    channels: int, is_picture: bool, options: Options
) -> tuple[int | None, int | None]:
    alpha = 3 if channels == 4 and options.alpha else None
    if options.channel is not None:
        channel = channel_index(options.channel, channels)
        # An array from which a channel is picked may well hold four dyes.
        return channel, alpha if is_picture and channel != alpha else None
    if channels not in (1, 3, 4):
        raise UsageError(f"{channels} channels are neither RGB nor RGBA: pick one with channel")
    return (0 if channels == 1 else None), alpha


def _as_roi(source: Any, shape: tuple[int, ...], image: Array) -> Array:
    if pillow.holds_images(source):
        source = pillow.inside(source)
    roi = as_array(source)
    if roi.shape in ((*shape, 1), (*shape[-2:], 1)) and roi.shape != shape:
        roi = roi.transpose([roi.ndim - 1, *range(roi.ndim - 1)])[0]
    if roi.shape not in (shape, shape[-2:]):
        raise UsageError(f"roi has shape {roi.shape}, but the image has {shape}")
    if isinstance(roi, np.ndarray):
        return roi if roi.dtype.itemsize == 1 else roi != 0
    if roi.dtype.itemsize != 1 or isinstance(image, np.ndarray):
        raise UsageError("a roi on the GPU must be bool or uint8, and its image on the GPU too")
    return roi


def label_pages(name: str, source: Any, shape: tuple[int, ...]) -> list[HeldPage]:
    """Return a label image's page for each page of an image. A lone one serves them all."""
    if source is None:
        return []
    labels = _host_array(source)
    labels = labels[..., 0] if labels.shape == (*shape, 1) else labels
    if labels.shape not in (shape, shape[-2:]):
        raise UsageError(f"{name} has shape {labels.shape}, but the image has {shape}")
    pages = entries(np.broadcast_to(labels, shape), len(shape) - 2)
    return [HeldPage(Plane(page)) for page in pages]
