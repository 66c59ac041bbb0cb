"""What the adapters to libraries share: a file as scenes, and each scene as an array of pages."""

import bisect
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Decoder, Request, check_choice, pixel_shape, working_dtype
from gpuseg.images.metadata import Metadata, PageInfo, Series, kind_for, page_starts

_MOST_PAGES = 1 << 22  # A header of a few bytes can claim any number.
_PAGE_AXES = "TZCQ"

Place = tuple[int, ...]  # Along the axes of a scene's series.


class Scene(NamedTuple):
    series: Series
    """Axes other than T, Z, C and Q, such as stage positions, cut it into several series."""
    page: PageInfo
    stored: Any = None
    """Whatever `read_page` needs to find its pixels."""
    levels: int = 1
    """If `--level` is past the last, the scene stands at that, and is refused only if chosen."""


class _Cut(NamedTuple):
    """One series of a scene."""

    scene: Scene
    series: Series
    fixed: dict[int, int]  # The place along each axis that its pages do not run along.


class SceneDecoder(Decoder):
    picks_series = True

    @abstractmethod
    def find_scenes(self) -> Sequence[Scene]:
        """List the file's scenes, without reading any pixels."""

    @abstractmethod
    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        """Return rows of the page at this place: `room`, filled, or an array to copy into it."""

    def read_header(self) -> None:
        self.warnings: list[str] = []
        scenes = self.find_scenes()
        if not scenes or not all(scene.series.page_count for scene in scenes):
            raise InputError("it holds no image")
        check_page_count(sum(scene.series.page_count for scene in scenes))
        self._cuts = [cut for scene in scenes for cut in _cuts(scene)]
        if self.part.series is not None:
            check_choice("series", self.part.series, len(self._cuts))
            self._cuts = [self._cuts[self.part.series]]
        check_choice("level", self.part.level, min(cut.scene.levels for cut in self._cuts))
        all_series = tuple(cut.series for cut in self._cuts)
        self.pages = [
            page for cut in self._cuts for page in self._pages_of(cut.scene.page, cut.series)
        ]
        self._firsts = page_starts(all_series)
        self.metadata = replace(described(all_series), place=self.metadata.place)

    def _pages_of(self, page: PageInfo, series: Series) -> list[PageInfo]:
        if page.dtype.kind not in "biuf" or page.dtype.itemsize > 8:
            raise InputError(f"its values are {page.dtype}; save them as integers or floats")
        page = replace(page, dtype=working_dtype(page.dtype))
        self.admit(page.width, page.height, page.dtype, page.samples, strip_rows=page.strip_rows)
        return series.with_channels([page] * series.page_count)

    def read(self, index: int, request: Request) -> np.ndarray:
        number, page = bisect.bisect(self._firsts, index) - 1, self.pages[index]
        scene, _, fixed = self._cuts[number]
        lengths = [1 if axis in fixed else size for axis, size in enumerate(scene.series.shape)]
        free = np.unravel_index(index - self._firsts[number], lengths) if lengths else ()
        place = tuple(fixed.get(axis, int(at)) for axis, at in enumerate(free))
        rows = range(page.height)[request.rows]
        room = request.allocate(pixel_shape(len(rows), page.width, page.samples), page.dtype)
        if (pixels := self.read_page(scene.stored, place, rows, room)) is not room:
            room[...] = pixels.reshape(room.shape)
        if scene.page.dtype == bool:
            room *= 255
        return room


def described(all_series: tuple[Series, ...]) -> Metadata:
    """Return the metadata for these series. Named ones need OME-XML, which alone holds names."""
    is_named = len(all_series) > 1 or any(all_series[0].channel_names)
    metadata = Metadata(None, "ome" if is_named else kind_for(all_series), all_series)
    if len({series.voxel_size[:2] for series in all_series}) > 1:
        return metadata
    return replace(metadata, resolution=metadata.voxel_resolution())


def check_page_count(count: int) -> None:
    if count > _MOST_PAGES:
        raise InputError(f"it claims {count} pages, and the limit is {_MOST_PAGES}")


def calibration(sizes: Sequence[Any], unit: str | None, scale: float = 1) -> dict[str, Any]:
    """Return the fields of a `Series` for steps along X, Y and Z, of which any may be missing."""
    steps = [length(size, scale) for size in sizes]
    return {"voxel_size": tuple(steps), "units": tuple(step and unit for step in steps)}


def length(value: Any, scale: float = 1) -> float | None:
    """Scale a length, or return None if it is 0 (unset). A float32 keeps its shortest spelling."""
    size = abs(float(str(value or 0))) * scale
    return float(f"{size:.12g}") if 0 < size < math.inf else None


def rescaled_dtype(low: int, high: int, rescalings: Sequence[tuple[float, float]]) -> np.dtype:
    """Choose a type that holds `slope * value + intercept` for integers from `low` to `high`."""
    if any(number % 1 for rescaling in rescalings for number in rescaling):
        return np.dtype(np.float32 if high - low < 1 << 16 else np.float64)
    ends = [slope * end + intercept for slope, intercept in rescalings for end in (low, high)]
    for name in "uint16", "int16", "int32":
        if np.iinfo(name).min <= min(ends) and max(ends) <= np.iinfo(name).max:
            return np.dtype(name)
    return np.dtype(np.float64)


def _cuts(scene: Scene) -> Iterator[_Cut]:
    series = scene.series
    sizes = [*zip(series.axes, series.shape, strict=True)]
    if not any(series.channel_names) or len(series.channel_names) != series.size("C"):
        series = replace(series, channel_names=())
    series = series.along(own for own in sizes if own[0] in _PAGE_AXES)
    fixed = [at for at, (axis, _) in enumerate(sizes) if axis not in _PAGE_AXES]
    for place in np.ndindex(*(sizes[at][1] for at in fixed)):
        yield _Cut(scene, series, dict(zip(fixed, place, strict=True)))
