"""What the stages are given, and what they give back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.method.options import Options
from gpuseg.method.planes import LEFT_OUT, Drawing, Encoded, Outputs, Plane, known_range
from gpuseg.method.recipes import Recipe
from gpuseg.method.remedies import Unmatched
from gpuseg.method.results import Details, Solution, Summary, summarise
from gpuseg.method.values import Pair
from gpuseg.pipeline.strips import bytes_per_pixel

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable

MAX_SIDE = 2**30  # Kernels count rows and columns in 32 bits.


@dataclass(slots=True)
class Job:
    """Planes of one dtype and shape that share their thresholds, and where their labels go."""

    planes: Sequence[Plane]
    outputs: Sequence[Outputs]
    options: Options
    drawing: Drawing
    alpha_may_be_image: bool = True
    recipe: Recipe | None = None  # Found on the way, unless it is given.
    # If objects are found, `drawing` must give class numbers, and these two may be needed.
    channels: Sequence[Sequence[Plane]] = ()  # For each plane, all of its image's, to be measured.
    sides: Sequence[float] | None = None  # Of a pixel.
    area: int = field(init=False)
    value_range: Pair | None = field(init=False)
    footprint: int = field(init=False)  # The workspace bytes that it takes whole.

    def __post_init__(self) -> None:
        first = self.planes[0]
        height, width = first.pixels.shape[:2]
        if height > MAX_SIDE or width > MAX_SIDE:
            raise InputError(f"a side of the image is longer than {MAX_SIDE} pixels")
        self.area = height * width * len(self.planes)
        self.value_range = known_range(self.options, first.pixels.dtype)
        self.footprint = self.area * bytes_per_pixel(first, self.options, self.value_range)
        if isinstance(first.pixels, Encoded):
            self.footprint += first.pixels.scratch_bytes * len(self.planes)

    def can_join(self, other: "Job") -> bool:
        """Return whether the two jobs can share their kernel launches."""
        return (
            self.options is other.options
            and self.drawing == other.drawing
            and self.planes[0].pixels.dtype == other.planes[0].pixels.dtype
        )

    def kept(self, solution: Solution) -> Solution | None:
        """Return the solution if the mask holds class numbers, to redraw it by, or else None."""
        return solution if self.drawing.left_out == LEFT_OUT else None


class Shared(NamedTuple):
    """The options that reproduce a survey's threshold, and what the survey found."""

    options: Options
    summary: Summary
    recipe: Recipe | None

    def job(self, planes: Sequence[Plane], outputs: Sequence[Outputs], drawing: Drawing) -> Job:
        """Return the job that cuts some of the surveyed planes at that threshold."""
        if (colour := self.options.alpha_colour) is not None:
            planes = [plane.as_alpha(colour) for plane in planes]
        return Job(
            planes, outputs, self.options, drawing, alpha_may_be_image=False, recipe=self.recipe
        )


class Outcome(NamedTuple):
    summary: Summary
    timings: dict[str, float]
    details: Details | None = None  # With `Options.trace`.
    unmatched: Unmatched | None = None  # With `Options.ignore`. Another page may yet match.
    solution: Solution | None = None  # Only if the mask holds class numbers, to redraw it by.
    found: "Sequence[ObjectTable]" = ()  # Each plane's objects, if they are found.
    strips: Iterator[np.ndarray] | None = None  # Draws the mask, if the job has no room for it.


class Unsummed(NamedTuple):
    """All that a plain job's outcome takes. Its own worker sums it up, to spare the GPU's owner."""

    solution: Solution
    timings: dict[str, float]

    def summed_up(self, job: Job) -> Outcome:
        summary = summarise(self.solution, job.options, job.area)
        return Outcome(summary, self.timings, solution=job.kept(self.solution))


Answer = Outcome | Unsummed | Exception
