"""The host memory that a file takes, reckoned from its header."""

from collections.abc import Sequence

from gpuseg.batch.file.source import InputFile
from gpuseg.images.size_check import NEEDED_WHOLE, check_memory
from gpuseg.pipeline.device import Device
from gpuseg.pipeline.scenes import Scene
from gpuseg.system.limits import LIMITS

# For each pixel: the CPU's levels and validity, or its planes of preparation; labels, as they are
# numbered and as they are stored; and a slab that is being labelled.
_CPU_BYTES, _PREPARING_BYTES, _LABEL_BYTES, _LABELLING_BYTES = 3, 10, 8, 20
_PAGES_PER_WORKER = 3
_CLASSES_TOO_LARGE = "clean-up and objects hold a byte for each pixel, so try --level"


def admit(
    source: InputFile, scenes: Sequence[Scene], device: Device, limit: int
) -> tuple[int, int]:
    """Return how many scenes may be under way at once, and their bytes. Raise if one cannot fit."""
    options = source.settings.options
    kinds = {(scene.shape, scene.pages[0].nbytes): scene for scene in scenes}.values()
    channels = len(source.geometry.channels(source.indices[0])) if options.measures_channels else 1
    each = max(_bytes_of(scene, source, channels, device.name) for scene in kinds)
    if len(scenes) == 1 or not all(scene.is_read_whole for scene in kinds):
        return 1, each
    if source.image.pages[0].paper:
        # A PDF is a whole batch in one file. A page that only waits needs no working memory.
        running = max(1, min(len(scenes), device.workers, limit // each))
        waiting = max(_bytes_of(scene, source, channels, "cuda") for scene in kinds)
        at_once = running
        if running == device.workers:
            at_once = max(running, min(len(scenes), _PAGES_PER_WORKER * running, limit // waiting))
        return at_once, running * each + (at_once - running) * waiting
    largest = max(len(scene.pages) * scene.pages[0].nbytes for scene in kinds)
    fitting = min(LIMITS.ahead_bytes // largest, limit // each)
    at_once = max(1, min(len(scenes), device.workers + 2, fitting))
    return at_once, at_once * each


def _bytes_of(scene: Scene, source: InputFile, channels: int, device: str) -> int:
    settings, options, page = source.settings, source.settings.options, scene.pages[0]
    pixel_bytes = page.nbytes // page.area * channels
    area = scene.area * (2 if options.may_double(page.area) else options.factor) ** 2
    outputs = area * (1 + _LABEL_BYTES * settings.keeps_labels)
    splitting = 0
    if options.split or options.pore_sizes:
        from gpuseg.method.splitting import BYTES_PER_PIXEL
        from gpuseg.pipeline.sizing import check_splittable

        held = pixel_bytes if options.measure or not options.volume else 0
        check_splittable(scene.shape, held, option="--split" if options.split else "--pore-sizes")
        splitting = scene.area * (BYTES_PER_PIXEL + held * options.volume)
    if page.by_rows:
        classes = (outputs + area // 8) * options.looks_at_objects
        check_memory(classes, _CLASSES_TOO_LARGE)
        return 2 * LIMITS.parts_bytes + classes + splitting
    check_memory(max(page.nbytes, page.area * options.factor**2), NEEDED_WHOLE)
    if not scene.is_read_whole:
        slab = max(LIMITS.ahead_bytes, page.area * _LABELLING_BYTES)
        return LIMITS.parts_bytes + max(slab, splitting)
    scratch = area * (_PREPARING_BYTES if options.prepares else _CPU_BYTES)
    scratch = max(min(scratch, LIMITS.host_job_bytes // 4), splitting)
    return scene.area * pixel_bytes + outputs + (0 if device == "cuda" else scratch)
