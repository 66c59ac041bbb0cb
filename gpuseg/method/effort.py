"""Whether a job is large enough to gain from a GPU, which takes time to start. Imports no NumPy."""

from gpuseg.method.options import Options

GPU_START_SECONDS = 0.1  # With closing it, and beyond what overlaps with the imports.
TOO_SMALL = "cpu, because a job so small would only wait for a GPU"
KEEPS_UP = "cpu, because it keeps up with a pipe"

# What a GPU spares one core, in seconds for each pixel and for each page's search.
_PLAIN, _PREPARING, _OBJECTS, _SEARCH = 2.5e-9, 8e-9, 8e-9, 3e-4
_FRAME_PIXELS, _FRAME_SECONDS = 2e6, 1e-3  # A pipe brings no more than this.
_CORES_PER_PAGE = 2  # Much of preparing a page, and of finding its objects, is serial.


def spared_seconds(pixels: float, pages: float, options: Options, cores: int) -> float:
    """Estimate how much sooner than these cores a running GPU would finish."""
    plain = pixels * _PLAIN / cores + pages * _SEARCH * options.classes / min(cores, pages or 1)
    further = _PREPARING * options.prepares + _OBJECTS * options.looks_at_objects
    return plain + pixels * further / min(cores, _CORES_PER_PAGE * pages or 1)


def keeps_up_with_a_pipe(options: Options, cores: int) -> bool:
    """Tell whether these cores, with a frame each, finish before so many more frames have come."""
    return spared_seconds(cores * _FRAME_PIXELS, cores, options, cores) < cores * _FRAME_SECONDS
