"""Sums up a volume whose slices are drawn, whether they came from a file or an array."""

from collections.abc import Sequence
from dataclasses import replace

from gpuseg.method.notes import Code, Note
from gpuseg.method.objects import ObjectTable
from gpuseg.method.options import Options
from gpuseg.method.results import Solution, Summary, dropped_notes, left_out_notes, noting
from gpuseg.method.values import PixelSize
from gpuseg.pipeline import labelling

ONE_SLICE = "the volume has only one slice: if its pages are slices, say so with --axes ZYX"
NO_STEP = "the z step is unknown, so voxels count as cubes: give --pixel-size X,Y,Z"


def sum_up(
    slices: Summary,
    solution: Solution,
    found: Sequence[ObjectTable],
    depth: int,
    size: PixelSize | None,
    options: Options,
) -> Summary:
    """Return the summary of the whole, from that of its `depth` slices and any objects."""
    summary = labelling.with_objects(slices, found, solution, options)
    notes = [note for note in summary.notes if note.code not in (Code.DROPPED, Code.LEFT_OUT)]
    if depth == 1:
        notes.append(Note(Code.VOLUME, ONE_SLICE))
    elif not (size and size.z) and (options.split or (size and options.measure)):
        notes.append(Note(Code.VOLUME, NO_STEP))
    notes += dropped_notes(summary.dropped, options)
    notes += left_out_notes(summary.left_out, summary.left_out + solution.pixels)
    return noting(replace(summary, notes=()), *notes)
