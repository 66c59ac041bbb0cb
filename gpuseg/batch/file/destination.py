"""Where one file's masks go: whether they may, in which format, and the writers that take them."""

import math
import os
import threading
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import numpy as np

from gpuseg.batch.digest import mask_tag
from gpuseg.batch.file import enlarging
from gpuseg.batch.file.ordering import InOrder
from gpuseg.batch.file.rendering import rendering
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.ownership import objection, zarr_objection
from gpuseg.batch.pipes import open_task
from gpuseg.errors import OutputError
from gpuseg.images.encoder import Mask
from gpuseg.images.metadata import DEFAULT_DPI, Metadata, PageInfo
from gpuseg.images.writer import MaskWriter
from gpuseg.method.notes import Code, Note
from gpuseg.method.planes import Outputs
from gpuseg.method.results import Solution
from gpuseg.system.atomic import atomic_folder, atomic_write
from gpuseg.system.privacy import Gates, Privacy
from gpuseg.system.special import is_special, spool

if TYPE_CHECKING:
    from gpuseg.batch.file.streaming import StreamedRows
    from gpuseg.reports.pictures.views import PageView

_PIPED_BYTES_IN_MEMORY = 16 << 20
_SCREEN_DPI, _LONGEST_PAGE_INCHES = 96, 17
_TEXT_LOST = "its text layer is not carried over, so the new PDF cannot be searched"
_NO_SIZE = f"it has no likely resolution, so its page is sized for {DEFAULT_DPI} dpi: give --dpi"


class EncodedPage(NamedTuple):
    """One page's outputs, with all done to them that need not wait for its turn."""

    number: int  # Its index in the input.
    scale: int
    mask: Mask | np.ndarray  # Labels wait for the last page, which settles their depth.
    overlay: Mask | None


class Destination:
    """One file's outputs. None is created before the first page, or named before `complete`."""

    _streamed: "StreamedRows | None" = None
    _is_started = _is_abandoned = False

    def __init__(self, source: InputFile, privacy: Privacy, *, piped: bool) -> None:
        task, settings, image = source.task, source.settings, source.image
        self._task, self._settings, self.is_piped = task, settings, piped
        self._privacy = privacy
        self.tag = mask_tag(settings, image, source.checksums("roi", "objects"))
        self.pages = [image.pages[index] for index in source.indices]
        if settings.format == "geojson" and settings.level:
            with open_task(task, replace(settings, level=0)) as full:
                sizes = [(full.pages[at].width, full.pages[at].height) for at in source.indices]
            pairs = zip(self.pages, sizes, strict=True)
            self.pages = [replace(page, full_size=size) for page, size in pairs]
        self._places = {index: place for place, index in enumerate(source.indices)}
        self._metadata = image.metadata
        if source.picks_pages:
            self._metadata = image.metadata.single_channel(self.pages[0].channel or 0)
        count = len(image.pages)
        self.name = task.output(settings.format, count)
        self._overlay = task.overlay(count) if settings.overlay else None
        self.page_names = task.page_outputs(settings.format, count)
        self.names = (self.page_names or [self.name]) + ([self._overlay] if self._overlay else [])
        is_tif = task.chosen and self.name.endswith(".tif")
        suffix = "tif" if is_tif else settings.format
        self.format = suffix or ("png" if count == 1 else "tif")
        if self.format == "pdf" and not settings.options.calibration:
            self._drop_unlikely_resolutions()
        self.spool: IO[bytes] | None = None  # The mask of a piped run.
        self._writing, self._starting = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind:
            self.abandon()

    def name_of(self, index: int) -> str:
        """Return the path of the file that has the mask of the input's page `index`."""
        return self.page_names[index] if self.page_names else self.name

    def contents(self) -> dict[str, list[PageInfo]]:
        """Return the pages of each output, by its name."""
        alone = {name: [page] for name, page in zip(self.page_names, self.pages, strict=False)}
        return dict.fromkeys(self.names, self.pages) | alone

    def claim(self) -> None:
        """Raise unless the outputs may be written, and settle how classes are drawn."""
        is_passed_on = self.is_piped or (not self._task.chosen and is_special(self.name))
        for name in [] if is_passed_on else self.names:
            path, force = self._settings.locate(name), self._settings.force
            if name == self.name and self.format == "zarr":
                fault = zarr_objection(path, force)
            else:
                fault = objection(path, "mask", force)
            if fault:
                raise OutputError(f"{name} {fault}")
        count = len(self.pages)
        if count > 1 and self.format == "png" and not (is_special(self.name) or self.page_names):
            raise OutputError(f"a PNG cannot hold its {count} pages; use .tif or .npy")
        warnings = self._losses() if self.format == "pdf" else []
        self.drawing, self.palette = rendering(
            self._settings, self.format, self._metadata.is_scientific_stack, self.pages
        )
        self.notes = [Note(Code.OUTPUT, text) for text in warnings]
        self._mask_pages, self._mask_metadata = list(self.pages), self._metadata
        if (options := self._settings.options).scale != 1:
            enlarging.check(self._metadata, self.format, count, options)
            for index in self._places:
                self.enlarge(index, options.factor)

    def enlarge(self, index: int, scale: int) -> None:
        """Say how many times the mask of the input's page `index` is enlarged, before it comes."""
        place, metadata = self._places[index], self._metadata
        self._mask_pages[place] = enlarging.enlarged_page(
            self.pages[place], scale, metadata, self.format
        )
        may_differ = self._settings.options.scale == "auto" and len(self.pages) > 1
        self._mask_metadata = enlarging.enlarged_metadata(metadata, None if may_differ else scale)

    def drawn(self, outputs: Outputs, solution: Solution) -> Outputs:
        """Return the outputs, with a mask of class numbers redrawn as the file stores it."""
        from gpuseg.cpu.pixels.draw import redraw

        if self._settings.options.draws_objects:
            return outputs
        mask = np.empty(self.drawing.shape(*outputs.mask.shape), np.uint8)
        for start, rows in redraw(outputs.mask, solution, self.drawing):
            mask[start : start + len(rows)] = rows
        return outputs._replace(mask=mask)

    def encode(
        self, index: int, scale: int, outputs: Outputs, view: "PageView | None"
    ) -> EncodedPage:
        """Encode the mask of the input's page `index` and, with `--overlay`, its outline on `view`.

        Threads may do so side by side, and in any order.
        """
        self._start()
        place, mask, overlay = self._places[index], outputs.objects, None
        if not self._settings.options.draws_objects:
            mask = self._masks.writer.encoded(place, self._mask(place, outputs.mask))
        if self._overlay and view:
            from gpuseg.reports.pictures.views import Outlined

            rows = Outlined(view, may_index=self._overlay.endswith(".png"))
            outlined = Mask(rows, self.pages[place].width, rows.bits, rows.palette)
            overlay = self._overlays.writer.encoded(place, outlined)
        return EncodedPage(index, scale, mask, overlay)

    def keep(self, index: int, picture: Any) -> EncodedPage:
        """Encode a page as it came: as this `picture`, unless it is a PDF's."""
        self._start()
        page, overlay = self.pages[place := self._places[index]], None
        if self._overlay:  # It has no outline, so its overlay is blank.
            blank = np.full((page.height, 3 * page.width), 255, np.uint8)
            overlay = self._overlays.writer.encoded(place, Mask(blank, page.width, 24))
        return EncodedPage(index, 1, self._masks.writer.kept(picture), overlay)

    def put(self, page: EncodedPage) -> None:
        """Add a page to the outputs, in its turn."""
        if page.scale > 1:  # Another process may have encoded it.
            self.enlarge(page.number, page.scale)
        self._start()
        place = self._places[page.number]
        if isinstance(page.mask, Mask):
            self._masks.put(place, page.mask)
        else:
            self._masks.put_labels(place, page.mask)
        if page.overlay:
            self._overlays.put(place, page.overlay)

    def _mask(self, place: int, rows: Any) -> Mask:
        width = self._mask_pages[place].width
        return Mask(rows, width, 1 if self.drawing.packed else 8, self.palette)

    def complete(self) -> None:
        """Finish the outputs, and give them their names."""
        self._check_wanted()
        self._writing.close()

    def write_strip(self, index: int, rows: np.ndarray) -> None:
        """Add the next rows of a page's mask."""
        from gpuseg.batch.file.streaming import StreamedRows

        self._start()
        if self._streamed is None:
            place = self._places[index]
            shape = self._mask_pages[place].height, rows.shape[1]
            self._streamed = StreamedRows(
                shape, lambda own: self._masks.put(place, self._mask(place, own))
            )
        if self._streamed.put(rows):
            self._streamed = None

    def abandon(self) -> None:
        """Remove what was written so far."""
        self._is_abandoned = True
        if (streamed := self._streamed) is not None:
            streamed.abandon()
        with suppress(Exception):
            self._writing.__exit__(OutputError, OutputError("abandoned"), None)

    def _check_wanted(self) -> None:
        if self._is_abandoned:
            raise OutputError("abandoned")

    def _losses(self) -> list[str]:
        found = (page.resolution or self._metadata.resolution for page in self.pages)
        is_sized = all(resolution and resolution.unit for resolution in found)
        loses_text = self._metadata.has_text and not self._metadata.original
        return [_TEXT_LOST] * loses_text + [_NO_SIZE] * (not is_sized)

    def _drop_unlikely_resolutions(self) -> None:
        """Disbelieve a screen's resolution, which cameras state, if it makes a poster of a page."""
        for place, page in enumerate(self.pages):
            stated = page.resolution or self._metadata.resolution
            dpi = max(stated.per_metre()) * 0.0254 if stated and stated.unit else math.inf
            is_poster = max(page.width, page.height) > _LONGEST_PAGE_INCHES * dpi
            if stated and round(dpi) <= _SCREEN_DPI and is_poster and not page.paper:
                self.pages[place] = replace(page, resolution=replace(stated, unit=None))

    def _start(self) -> None:
        """Create the outputs, unless that has been done."""
        with self._starting:
            self._check_wanted()
            if not self._is_started:
                self._create()
                self._is_started = True

    def _create(self) -> None:
        self._masks = self._page_files() if self.page_names else self._mask_file()
        if self._overlay:
            # Entered last, so completed first: `--skip-existing` finds no mask without its overlay.
            file = self._writing.enter_context(self._new_file(self._overlay))
            format = os.path.splitext(self._overlay)[1][1:]
            metadata = Metadata(self._metadata.resolution)
            self._overlays = self._writer(file, format, metadata, self.pages, None)

    def _page_files(self) -> InOrder:
        from gpuseg.batch.file.page_files import PageFiles

        def create(place: int) -> Any:
            return self._new_file(self.page_names[place])

        return self._in_order(PageFiles(create, self._mask_pages, self.tag), "png")

    def _mask_file(self) -> InOrder:
        settings, enter = self._settings, self._writing.enter_context
        file: BinaryIO | str
        if self.is_piped:
            self.spool = file = spool(in_memory=_PIPED_BYTES_IN_MEMORY)
        elif self.format == "zarr":
            file = enter(atomic_folder(*self._guarded(self.name)))
        else:
            file = enter(self._new_file(self.name))
        compression = "deflate" if self.name.lower().endswith(".nii.gz") else settings.compression
        return self._writer(file, self.format, self._mask_metadata, self._mask_pages, compression)

    def _new_file(self, name: str) -> AbstractContextManager[BinaryIO]:
        return atomic_write(*self._guarded(name))

    def _guarded(self, name: str) -> tuple[str, Gates]:
        path = self._settings.locate(name)
        return path, self._privacy.gates(self._settings.sources([self._task]), path)

    def _writer(
        self,
        file: BinaryIO | str,
        format: str,
        metadata: Metadata,
        pages: list[PageInfo],
        compression: str | None,
    ) -> InOrder:
        writer = MaskWriter(
            file, format, metadata, pages, compression=compression, software=self.tag
        )
        return self._in_order(writer, format)

    def _in_order(self, writer: Any, format: str) -> InOrder:
        enter = self._writing.enter_context
        return enter(closing(InOrder(enter(writer), format, len(self.pages))))
