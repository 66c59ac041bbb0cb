"""How a run treats its files, and one file's place in it. Imports no NumPy."""

import os
from collections.abc import Iterable
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

from gpuseg.errors import UsageError
from gpuseg.images.formats import is_folder, suffix_for, without_suffix
from gpuseg.images.size_check import DEFAULT_MAX_PIXELS
from gpuseg.method.checks import check_axes
from gpuseg.method.notes import Note
from gpuseg.method.options import Options
from gpuseg.system.structs import frozen

if TYPE_CHECKING:
    from gpuseg.batch.spool import Spool
    from gpuseg.images.reader import ImageFile
    from gpuseg.reports.ledger import Recorded

PAGE_MARK = "_page"
STDIO = "-"
OVERLAY_MARK = "_overlay"
SHARES = ("auto", "page", "file", "all")
RENDERINGS = ("grey", "labels", "mean", "color", "objects")


@frozen()
class Settings:
    """The options, and all else that a run's workers must know."""

    options: Options = field(default_factory=Options)
    device: str = "auto"
    roi: str | None = None
    objects: str | None = None
    within: str | None = None
    channels: tuple[str, ...] = ()
    files_from: str | None = None  # Like `roi`, an input that no output may replace.
    axes: str | None = None
    series: int | None = None
    level: int = 0
    share: str = "auto"
    format: str | None = None
    bits: int | None = None
    render: str = "grey"
    compression: str | None = None
    measures_as_csv: bool = False
    pores_as_csv: bool = False
    keep_pictures: bool = True
    is_joined: bool = False  # The masks come back to the run, for a PDF that is written at its end.
    overlay: bool = False
    plot: str | None = None
    thumbnails: int = 0  # How many files share an HTML report, if there is one.
    force: bool = False
    skip_existing: bool = False
    jobs: int | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS
    digest: str = ""  # Of what decides the masks, once the run knows that.
    is_recorded: bool = False  # Whether the run has a report or a table.
    seals_rows: bool = False  # Those of a table that goes to a file get a digest,
    seals_pores: bool = False  # and so do pore sizes.
    base: str = ""  # What relative paths start from, where that is not the working directory.

    def __post_init__(self) -> None:
        if self.axes is not None:
            check_axes(self.axes, "--axes")
        if self.compression and self.format not in (None, "tif"):
            raise UsageError(f"--compression is for TIFF, not for {self.format}")
        one_bit = self.bits == 1 or self.format in ("pbm", "pdf") or self.compression == "group4"
        if one_bit and self.eight_bit_cause:
            asked = "--bits 1" if self.bits == 1 else self.compression or self.format
            needed = 16 if self.render == "objects" else 8
            raise UsageError(
                f"{asked} means 1 bit per pixel, but {self.eight_bit_cause} needs {needed}"
            )
        if self.render == "color" and self.format not in (None, "png", "tif"):
            raise UsageError(f"{self.format} cannot hold colours: use png or tif")
        if self.render == "mean" and self.options.invert:
            raise UsageError("--render mean draws each class as it is, so it cannot be inverted")
        if self.render == "objects" and (self.options.invert or self.bits):
            raise UsageError(
                "--render objects draws numbers of 16 or 32 bits, so --invert and --bits do not "
                "apply; --object dark numbers the dark side"
            )
        if self.format == "geojson" and (
            self.options.invert or self.bits or self.render not in ("grey", "objects")
        ):
            raise UsageError(
                "geojson outlines the objects, so --invert, --bits and --render do not apply; "
                "--object dark outlines the dark side"
            )
        if self.format == "geojson" and self.options.scale != 1:
            raise UsageError("geojson is in the input's own pixels, so it does not go with --scale")
        if self.objects and (self.plot or self.render == "mean"):
            raise UsageError("--objects makes no histogram, which --plot and --render mean need")
        if self.options.volume and self.plot:
            raise UsageError("--plot charts one page's search, so it does not go with --volume")

    @property
    def eight_bit_cause(self) -> str | None:
        """Return the option, if any, that keeps the mask from being packed to 1 bit a pixel."""
        if self.options.classes > 2:
            return f"--classes {self.options.classes}"
        if self.render != "grey":
            return f"--render {self.render}"
        if self.format in ("pgm", "npy", "zarr", "nifti"):
            return self.format
        return "--bits 8" if self.bits == 8 else None

    @property
    def shares_along_z(self) -> bool:
        """Tell whether the slices of a Z axis or a DICOM series are to be fitted together."""
        options = self.options
        is_fitted = (options.threshold is None or options.prepares) and not options.has_objects
        return (
            self.share == "auto" and is_fitted and not (options.volume or options.rules.reads_ink)
        )

    @property
    def makes_pictures(self) -> bool:
        return bool(self.overlay or self.plot or self.thumbnails)

    @property
    def keeps_pages(self) -> bool:
        """Tell whether only scans are made bitonal, and all else goes into the PDF as it came.

        A page that is kept would show what a region leaves out, and would not be inverted.
        """
        options = self.options
        is_plain = not (self.roi or self.axes or options.volume or options.invert)
        return self.format == "pdf" and options.rules.reads_ink and is_plain

    @property
    def keeps_labels(self) -> bool:
        """Tell whether each pixel's object number is needed, for the mask or for a picture."""
        return self.options.draws_objects or (self.makes_pictures and self.options.counts_objects)

    @property
    def keeps_on_card(self) -> bool:
        """Tell whether pages may stay on the card, since the host will not need them again."""
        options = self.options
        is_measured = options.measures_channels or options.has_objects
        return not (self.makes_pictures or options.split or is_measured)

    @property
    def shared_roi(self) -> str | None:
        """Return the `--roi` of all inputs, unless each has its own in a folder."""
        return None if self.roi is None or is_folder(self.locate(self.roi)) else self.roi

    def open(self, source: str | bytes, *, every_series: bool = False) -> "ImageFile":
        """Open an input with the series, level, axes and limits that the options give."""
        from gpuseg.images.decoder import Part
        from gpuseg.images.reader import open_image  # Loads NumPy.

        series = None if every_series else self.series
        part = Part(series, self.level, self.options.dpi, self.keeps_pages)
        channel = self.options.channel
        return open_image(
            source, max_pixels=self.max_pixels, axes=self.axes, part=part, channel=channel
        )

    def sources(self, tasks: "Iterable[Task]") -> list[str]:
        """Return the files that the results of these tasks are made of."""
        paths = [path for task in tasks if not task.passed_over for path in task.sources]
        paths += [roi] if (roi := self.shared_roi) else []
        return [*map(self.locate, paths)] if self.base else paths

    def locate(self, path: str) -> str:
        return os.path.join(self.base, path) if self.base else path


class Grid(NamedTuple):
    """Files that are one image, and the axes along which they lie, slowest first."""

    paths: tuple[str, ...]
    axes: str
    shape: tuple[int, ...]
    channel_names: tuple[str, ...] = ()
    shared_name: str = ""  # What the channels' names have in common.


Paired = tuple[tuple[str, tuple[str, ...]], ...]  # Options, each with its files for one input.


def is_pdf(path: str) -> bool:
    return path.lower().endswith(".pdf")


class Task(NamedTuple):
    """One input and where its mask goes."""

    input: str
    target: str  # A path, or `-`. If `chosen`, the suffix is still to be added.
    chosen: bool  # Whether gpuseg chose the name, not the user.
    share_key: str = ""  # What `--shard` deals by.
    content: "tuple[bytes, ...] | Spool | None" = None  # Of input that has no name to open it by.
    first_page: int = 0  # The number of a frame in its pipe.
    refusal: str = ""  # Why this input has failed already.
    passed_over: Note | None = None  # Why it is skipped.
    version: tuple[int, int] | None = None  # The input's size and time, if it is read twice.
    slices: tuple[str, ...] = ()  # The files of a volume, whose `input` is then their folder.
    is_found: bool = False  # In a folder, and not named by the user.
    recorded: "Recorded | None" = None  # Its earlier rows, if it may be skipped only with those.
    grid: Grid | None = None  # With one, `slices` are only the first line of files along Z.
    paired: Paired = ()
    page: int | None = None  # The index of the only page to segment, if they are dealt out.

    @property
    def files(self) -> tuple[str, ...]:
        return self.grid.paths if self.grid else self.slices or (self.input,)

    @property
    def sources(self) -> tuple[str, ...]:
        """Return its files, and those that are paired with it."""
        return (*self.files, *(path for _, paths in self.paired for path in paths))

    def output(self, format: str | None, pages: int) -> str:
        """Return the mask's path. If gpuseg names it, its format can hold that many pages."""
        if not self.chosen:
            return self.target
        if names := self.page_outputs(format, pages):
            return names[0]
        if pages > 1 and format not in ("npy", "pdf", "zarr", "nifti", "geojson"):
            format = "tif"
        return f"{self.target}.{suffix_for(format or 'png')}"

    def page_outputs(self, format: str | None, pages: int) -> list[str]:
        """Return the path of each page's mask, if they get one each, as a PDF's do in PNG."""
        if not (self.chosen and format == "png" and pages > 1 and is_pdf(self.input)):
            return []
        digits = max(3, len(str(pages)))
        return [f"{self.target}{PAGE_MARK}{page + 1:0{digits}}.png" for page in range(pages)]

    def possible_outputs(self, format: str | None) -> set[str]:
        return {self.output(format, 1), self.output(format, 2)}

    def overlay(self, pages: int) -> str:
        stem = self.target if self.chosen else without_suffix(self.target)
        return f"{stem}{OVERLAY_MARK}.{'tif' if pages > 1 else 'png'}"
