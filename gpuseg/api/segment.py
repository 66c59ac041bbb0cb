"""`gpuseg.segment()`."""

import functools
import operator
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuseg import backend as backends
from gpuseg.api.arrays import find_planes, label_pages
from gpuseg.cuda import driver as cuda_driver
from gpuseg.errors import InputError, UsageError
from gpuseg.method.checks import parse_device
from gpuseg.method.notes import SECTIONS, message
from gpuseg.method.options import DECLARED, Options
from gpuseg.method.planes import DeviceArray, Drawing, Plane
from gpuseg.method.results import Result, noting
from gpuseg.method.unmatched import unmatched_notes
from gpuseg.pipeline import driver
from gpuseg.pipeline.device import DirectDevice, Room
from gpuseg.pipeline.scenes import HeldPage, Scene
from gpuseg.pipeline.sinks import Sink
from gpuseg.system.coroutines import run_now

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable

_KEYWORDS = *DECLARED, "measure", "pore_sizes", "has_objects", "has_parents"
_option_values = operator.itemgetter(*_KEYWORDS)


def segment(
    array: Any,
    *,
    device: str = "auto",
    search: str = Options.search,
    classes: int = Options.classes,
    window: int = Options.window,
    criterion: str = Options.criterion,
    seed: int = Options.seed,
    particles: int | None = None,
    steps: int | None = None,
    evaluations: int | None = None,
    topology: str = Options.topology,
    polish: bool = Options.polish,
    verify: bool = Options.verify,
    threshold: float | Sequence[float | Sequence[float]] | None = None,
    range: Sequence[float] | None = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    channel: int | str | None = None,
    roi: Any = None,
    ignore: float | Sequence[float] | None = None,
    alpha: bool = Options.alpha,
    repair: bool = Options.repair,
    object: str | None = None,
    invert: bool = False,
    preset: str | None = None,
    scale: int | str | None = None,
    flatten: int | str | None = None,
    sharpen: float | None = None,
    denoise: bool | None = None,
    clip: Sequence[float] | str | None = None,
    local_contrast: bool | None = None,
    gamma: float | None = None,
    min_size: int | str | None = None,
    min_edge: int | None = None,
    fill_holes: bool | None = None,
    split: bool | None = None,
    diameter: str | float | Sequence[float | str] | None = None,
    exclude_edges: bool | None = None,
    measure: bool = False,
    shapes: bool = False,
    ring: int | None = None,
    objects: Any = None,
    within: Any = None,
    pore_sizes: bool = False,
    volume: bool = False,
    specimen: bool = False,
    pixel_size: str | float | Sequence[float | str] | None = None,
    dpi: float | None = None,
) -> Result:
    """Segment an image, or a stack with one shared threshold, by 2D Otsu.

    `array` is anything that NumPy takes, a Pillow image, or a GPU array with
    `__cuda_array_interface__`, which is read in place and gets its labels on the GPU. With more
    than two axes it is a stack, unless `channel_axis` names its channels or the last is of
    length 1. Or `axes` names them all, as in "YXZ", and the labels have Y and X last. The other
    keywords are the options of `gpuseg segment`.

    The result's `labels` are uint8: the classes from 0 for the darkest, and 255 for pixels that
    are left out. With `split` or `measure`, its `objects` number each object from 1, and `measure`
    gives `measurements`, a column of them for each name. `objects` and `within` take label images.

    Raises `UsageError` for wrong options, `InputError` for an array that is no image
    or has too few levels for the classes, and `DeviceError` if the device is unavailable. Safe to
    call from several threads.

    >>> result = segment(np.array([[10, 10, 200, 200]], np.uint8), device="cpu")
    >>> result.labels.tolist(), result.fractions
    ([[0, 0, 1, 1]], (0.5, 0.5))
    """
    started = time.perf_counter()
    has_objects, has_parents = objects is not None, within is not None
    model, sink = _request(*_option_values(locals()))
    options = model.options
    planes, shape, has_spare_axis = find_planes(array, axes, channel_axis, roi, options)
    if is_on_gpu := isinstance(planes[0].pixels, DeviceArray):
        device = _device_holding(planes[0], device)
        if has_objects or ring:
            raise UsageError("objects and ring are measured on the host: copy the array there")
    is_small = device == "auto" and backends.is_small(shape, options)
    backend: Any = backends.choose("cpu" if is_small else device, options.window)
    if options.volume or options.split or options.pore_sizes:
        _check_shape(shape, axes, options, on_host=not is_on_gpu)
    scene = Scene([*map(HeldPage, planes)], shape, options.calibration)
    if options.seeks_outline:
        if is_on_gpu:
            backend.wait()  # The array may still be written to.
        scene = _confined(scene, backend, options)
    if has_objects or has_parents:
        scene.objects = label_pages("objects", objects, shape)
        scene.parents = label_pages("within", within, shape)
    with DirectDevice(backend) as direct:
        room = Room(backend.new_labels if is_on_gpu else backend.new_host_labels)
        result = run_now(driver.apply(model, scene, sink, direct, room))
    assert result.outputs
    labels, objects, summary = result.outputs.mask, result.outputs.objects, result.summary
    if result.unmatched:
        summary = noting(summary, *unmatched_notes([result.unmatched]))
    if options.counts_objects and not options.volume and "Z" in (axes or "").upper():
        summary = noting(summary, *[SECTIONS] * (len(planes) > 1))
    if summary.status == "error":
        raise InputError(message(summary.notes))
    if has_spare_axis:
        labels, objects = _with_spare_axis(labels), _with_spare_axis(objects)
    columns = _columns(result.objects, scene, options) if options.measure else None
    pores = (
        _joined([own.pore_sizes for own in result.objects], scene, options)
        if options.pore_sizes
        else None
    )
    timings = result.answer.timings
    timings["total"] = (time.perf_counter() - started) * 1e3
    # A frozen class's `__init__` would take a twentieth of a small call's time.
    fields = vars(found := Result.__new__(Result))
    fields.update(
        vars(summary), labels=labels, objects=objects, measurements=columns, pore_sizes=pores
    )
    fields.update(message=message(fields.pop("notes")), device=backend.name, timings=timings)
    return found


def _check_shape(shape: tuple[int, ...], axes: str | None, options: Options, on_host: bool) -> None:
    stacked = [axis for axis in (axes or "Z").upper() if axis not in "YXCS"]
    if options.volume and (len(shape) < 3 or stacked[-1] == "T" or "Z" in stacked[:-1]):
        raise UsageError("volume needs a Z axis, after any others that count pages, as in TZYX")
    if options.volume and options.calibration and not options.calibration.z:
        raise UsageError("a volume's pixel_size needs X, Y and Z")
    if options.split or options.pore_sizes:
        from gpuseg.pipeline.sizing import check_splittable

        option = "--split" if options.split else "--pore-sizes"
        check_splittable(shape[-2 - options.volume :], 0, on_host or options.pore_sizes, option)


def _confined(scene: Scene, backend: backends.Backend, options: Options) -> Scene:
    from gpuseg.pipeline.specimen import confined

    stored = Scene(confined(scene.pages, backend, options), scene.shape)
    return Scene(
        [HeldPage(page.read()) for page in stored.pages], scene.shape, scene.pixel_size, stored
    )


def _columns(found: "Sequence[ObjectTable]", scene: Scene, options: Options) -> dict[str, Any]:
    from gpuseg.method.measures import measurements

    size = scene.pixel_size
    calibration = (size.sides(options.volume), size.unit) if size else ()
    return _joined(
        [measurements(each, options.volume, *calibration) for each in found], scene, options
    )


def _joined(tables: Sequence[Any], scene: Scene, options: Options) -> dict[str, Any]:
    """Return one table. That of several pages or volumes starts with a `page` column."""
    if len(scene.shape) == 2 + options.volume:
        return tables[0]
    firsts = np.arange(0, len(scene.pages), len(scene.pages) // len(tables))
    pages = {"page": firsts.repeat([len(next(iter(table.values()))) for table in tables])}
    return pages | {name: np.concatenate([own[name] for own in tables]) for name in tables[0]}


def _with_spare_axis(array: Any) -> Any:
    if isinstance(array, DeviceArray):
        array.shape, array.strides = (*array.shape, 1), (*array.strides, array.dtype.itemsize)
    return array[..., None] if isinstance(array, np.ndarray) else array


# Checking the options is a tenth of a call's time in Python, and most calls repeat the last one's.
@functools.lru_cache(maxsize=16, typed=True)
def _cached_request(*values: Any) -> tuple[driver.Model, Sink]:
    options = Options(**dict(zip(_KEYWORDS, values, strict=True)))
    drawing = Drawing.labels(options.classes, options.invert)
    return driver.Model(options), Sink(drawing, options.counts_objects)


def _request(*values: Any) -> tuple[driver.Model, Sink]:
    try:
        return _cached_request(*values)
    except TypeError:  # A list or an array cannot be a key.
        return _cached_request.__wrapped__(*values)


def _device_holding(plane: Plane, device: str) -> str:
    kind, asked = parse_device(device)
    if kind == "cpu":
        raise UsageError("the array is on a GPU: copy it to the host to use device='cpu'")
    card = 0
    if cuda_driver.card_count() > 1:
        card = cuda_driver.card_holding(plane.pixels.pointer)
        roi = plane.roi
        if (
            isinstance(roi, DeviceArray)
            and (other := cuda_driver.card_holding(roi.pointer)) != card
        ):
            raise UsageError(f"the array is on cuda:{card}, but its roi is on cuda:{other}")
    if asked != card and ":" in str(device):
        raise UsageError(f"the array is on cuda:{card}, not on {device}")
    return f"cuda:{card}"
