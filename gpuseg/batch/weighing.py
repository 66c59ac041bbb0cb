"""`--device auto`: weighs a run's inputs before CUDA is started. Imports NumPy only for a few."""

import os
from collections.abc import Sequence

from gpuseg.batch.runners.budgets import job_count
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.method.effort import (
    GPU_START_SECONDS,
    KEEPS_UP,
    TOO_SMALL,
    keeps_up_with_a_pipe,
    spared_seconds,
)
from gpuseg.system.limits import LIMITS
from gpuseg.system.special import is_special

_SAMPLED_FILES = 16
_PIXELS_PER_BYTE = {".jpg": 12, ".jpeg": 12, ".png": 3}


def reason_for_cpu(tasks: Sequence[Task], in_frames: bool, settings: Settings) -> str:
    """Return why the run is better done without a GPU, or "" if it is not."""
    if in_frames:
        return KEEPS_UP * keeps_up_with_a_pipe(settings.options, job_count(settings))
    paths = [path for task in tasks if not task.passed_over for path in task.files]
    return TOO_SMALL * is_small(paths, settings)


def is_small(paths: Sequence[str], settings: Settings) -> bool:
    """Tell whether the CPU would finish sooner than a GPU."""
    if is_surely_large(paths, settings):
        return False
    if not 0 < len(paths) < LIMITS.process_files:  # Worker processes must start before NumPy does.
        return True
    return _is_little([_pixels_by_header(path, settings) for path in paths], len(paths), settings)


def is_surely_large(paths: Sequence[str], settings: Settings) -> bool:
    """Tell whether the files' sizes alone call for a GPU. A pipe or a Zarr may be any size."""
    sample = paths[:: len(paths) // _SAMPLED_FILES + 1]
    if any(is_special(path) or os.path.isdir(path) for path in sample):
        return True
    found = [(_pixels_by_size(path), 1) for path in sample]
    return bool(sample) and not _is_little(found, len(paths), settings)


def _is_little(sample: Sequence[tuple[float, int]], files: int, settings: Settings) -> bool:
    """Judge so many files by the pixels and pages of some of them."""
    pixels, pages = (sum(own) * files / len(sample) for own in zip(*sample, strict=True))
    return spared_seconds(pixels, pages, settings.options, job_count(settings)) < GPU_START_SECONDS


def _pixels_by_size(path: str) -> float:
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    return size * _PIXELS_PER_BYTE.get(os.path.splitext(path)[1].lower(), 0.5)


def _pixels_by_header(path: str, settings: Settings) -> tuple[float, int]:
    try:
        with settings.open(path) as image:
            return sum(page.width * page.height for page in image.pages), len(image.pages)
    except InputError:
        return 0, 0  # It is reported when its turn comes.
