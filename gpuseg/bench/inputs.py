"""Writes the inputs of whole jobs. Each repeats a few pictures, so that it is quick to make."""

import functools
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from gpuseg.bench import processes, scenes
from gpuseg.method.pictures import SIDE, is_picture
from gpuseg.system.parallel import in_parallel

DISTINCT = 16  # Pictures, each with noise of its own.
SCANS, NUCLEI = "pages/*.jpg", "nuclei/bbbc039/images/*"  # In the data folder.
_NOISE_SD = 2
_TILE = 512
_QUICK_SHRINK, _QUICK_COUNT = 16, 5


class Input(NamedTuple):
    """An input with `length` files, pages or frames. `form` is the function that writes it."""

    form: Callable[["Input", Path, Path | None], Path]
    picture: str  # "scan", "colour", "nuclei", "specks", "core" or "tissue".
    width: int
    height: int
    length: int = 1
    suffix: str = "tif"
    saving: tuple[tuple[str, Any], ...] = ()  # Keywords for Pillow.

    def shrunk(self) -> "Input":
        width, height = (max(side // _QUICK_SHRINK, 64) for side in (self.width, self.height))
        return self._replace(width=width, height=height, length=min(self.length, _QUICK_COUNT))

    def write(self, scratch: Path, data: Path | None) -> Path:
        """Write it into the new folder `scratch`, and return the path to segment."""
        scratch.mkdir()
        return self.form(self, scratch, data)


def picture(kind: Input, data: Path | None, number: int) -> np.ndarray:
    """Return a picture that is mirrored out to size, with noise so that no part of it repeats."""
    if kind.picture == "core":
        return scenes.core_slice(kind.height, kind.width, number / DISTINCT)
    mode = {"scan": "L", "colour": "RGB", "nuclei": "I;16"}.get(kind.picture)
    if real := mode and data and sorted(data.glob(NUCLEI if mode == "I;16" else SCANS)):
        small = np.asarray(Image.open(real[number % len(real)]).convert(mode))
    elif mode in ("L", "RGB"):
        small = np.asarray(Image.fromarray(scenes.scan(1024, number)).convert(mode))
    elif kind.picture == "tissue":
        small = scenes.tissue(_TILE, number)
    else:
        small = (
            scenes.nuclei(1024, number)[::2, ::2] if mode is None else scenes.nuclei(512, number)
        )
    small = small[: kind.height, : kind.width]
    margins = [(0, kind.height - small.shape[0]), (0, kind.width - small.shape[1]), (0, 0)]
    whole = np.pad(small, margins[: small.ndim], "symmetric")
    noise = np.random.default_rng(number).standard_normal(whole.shape, np.float32)
    return (
        (whole + _NOISE_SD * noise).round().clip(0, np.iinfo(whole.dtype).max).astype(whole.dtype)
    )


def _pictures(kind: Input, data: Path | None) -> Sequence[np.ndarray]:
    return list(in_parallel(functools.partial(picture, kind, data), range(DISTINCT)))


def folder(kind: Input, scratch: Path, data: Path | None) -> Path:
    def write(path: Path, number: int) -> None:
        Image.fromarray(picture(kind, data, number)).save(path, **dict(kind.saving))

    return processes.linked_folder(scratch / "distinct", kind.suffix, DISTINCT, kind.length, write)


def leaves(kind: Input, scratch: Path, data: Path | None) -> Path:
    """Write a folder of pages of text. A plate would only be copied, and so spare gpuseg work."""

    def text(number: int) -> Image.Image | None:
        page = Image.fromarray(picture(kind, data, number))
        return None if is_picture(np.asarray(page.reduce(-(-kind.height // SIDE)))) else page

    def write(path: Path, number: int) -> None:
        pages[number % len(pages)].save(path, **dict(kind.saving))

    pages = [*filter(None, in_parallel(text, range(DISTINCT)))]
    return processes.linked_folder(scratch / "distinct", kind.suffix, DISTINCT, kind.length, write)


def scanned_pdf(kind: Input, scratch: Path, data: Path | None) -> Path:
    """Write a PDF with a JPEG on each page."""
    from gpuseg.images.decoder import Jpeg
    from gpuseg.images.formats.pdf.sheets import Sheets, coded_picture
    from gpuseg.images.metadata import DEFAULT_DPI, Paper

    sides = kind.width, kind.height
    width, height = (72 * side / DEFAULT_DPI for side in sides)
    with open(path := scratch / "book.pdf", "wb") as file:
        sheets = Sheets(file, b"scanner")
        for page in sorted(leaves(kind, scratch, data).iterdir()):
            image = coded_picture(Jpeg(page.read_bytes(), sides, 3, 1))
            sheets.add_page(image, Paper(width, height, 0, 0, width, height))
        sheets.finish()
    return path


def two_channels(kind: Input, scratch: Path, data: Path | None) -> Path:
    def write(path: Path, number: int) -> None:
        both = np.stack([picture(kind, data, number + channel) for channel in (0, 1)])
        tifffile.imwrite(path, both, imagej=True, compression="zlib", metadata={"axes": "CYX"})

    return processes.linked_folder(scratch / "distinct", "tif", DISTINCT, kind.length, write)


def stack(kind: Input, scratch: Path, data: Path | None) -> Path:
    pages, shape = _pictures(kind, data), (kind.length, kind.height, kind.width)
    each = (pages[number % DISTINCT] for number in range(kind.length))
    tifffile.imwrite(
        path := scratch / "stack.tif", each, shape=shape, dtype=pages[0].dtype, imagej=True,
        metadata={"axes": "ZYX"},
    )  # fmt: skip
    return path


def frames(kind: Input, scratch: Path, data: Path | None) -> Path:
    pages, header = _pictures(kind, data), b"P5\n%d %d\n255\n" % (kind.width, kind.height)
    with open(path := scratch / "frames.pgm", "wb") as file:
        file.writelines(
            header + pages[number % DISTINCT].tobytes() for number in range(kind.length)
        )
    return path


def dicom(kind: Input, scratch: Path, data: Path | None) -> Path:
    from pydicom import Dataset, uid

    pages, series = _pictures(kind, data), uid.generate_uid()
    for number in range(kind.length):
        file = Dataset()
        file.set_pixel_data(pages[number % DISTINCT], "MONOCHROME2", 16)
        file.SOPClassUID, file.SeriesInstanceUID = uid.CTImageStorage, series
        file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.7, 0.7]
        file.ImagePositionPatient, file.InstanceNumber = [0, 0, 1.25 * number], number + 1
        file.save_as(scratch / f"{number:05}.dcm", enforce_file_format=True)
    return scratch


def tiled(kind: Input, scratch: Path, data: Path | None) -> Path:
    """Write grey as deflated tiles, and colour as JPEG tiles."""
    tiles = _pictures(kind._replace(width=_TILE, height=_TILE), data)
    is_colour = tiles[0].ndim == 3
    stored = [*map(_jpeg if is_colour else imagecodecs.deflate_encode, tiles)]
    count = -(-kind.width // _TILE) * -(-kind.height // _TILE)
    chosen = np.random.default_rng(0).integers(0, DISTINCT, count)
    tifffile.imwrite(
        path := scratch / "tiled.tif", (stored[number] for number in chosen),
        shape=(kind.height, kind.width, *tiles[0].shape[2:]), dtype=tiles[0].dtype, bigtiff=True,
        tile=(_TILE, _TILE), compression="jpeg" if is_colour else "zlib",
    )  # fmt: skip
    return path


def _jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=80)
    return file.getvalue()


def zarr_array(kind: Input, scratch: Path, data: Path | None) -> Path:
    import zarr

    side, shape = 2 * _TILE, (kind.height, kind.width)
    tiles = _pictures(kind._replace(width=side, height=side), data)
    array: Any = zarr.create_array(
        path := scratch / "a.zarr", shape=shape, chunks=(side, side), dtype=tiles[0].dtype
    )

    def write(place: tuple[int, ...]) -> None:
        height, width = (
            min(side, whole - side * at) for whole, at in zip(shape, place, strict=True)
        )
        array.blocks[place] = tiles[(5 * place[0] + place[1]) % DISTINCT][:height, :width]

    list(in_parallel(write, np.ndindex(array.cdata_shape)))
    return path
