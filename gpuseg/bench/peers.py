"""The scripts that a user might write in place of gpuseg: ordinary Otsu, on every core.

python -m gpuseg.bench.peers NAME SOURCE TARGET THREADS [VARIANT]
"""

import functools
import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

_ONE_BIT = [cv2.IMWRITE_PNG_BILEVEL, 1]
_OTSU = cv2.THRESH_BINARY | cv2.THRESH_OTSU
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def pages(source: str, target: str, each: Map, variant: str = "") -> None:
    """Write a 1-bit PNG for each file, and whatever else `variant` asks for."""

    def convert(name: str) -> str:
        path, stem = os.path.join(source, name), os.path.join(target, name[:-4])
        if variant == "channel":
            import tifffile

            image: Any = tifffile.imread(path, key=0, maxworkers=1)
        else:
            image = cv2.imread(path, cv2.IMREAD_ANYDEPTH if variant == "table" else 0)
        if variant in ("preset", "html"):
            mask = _adaptive(image)
        else:
            mask = cv2.threshold(image, 0, 255, _OTSU)[1].astype(np.uint8, copy=False)
        cv2.imwrite(f"{stem}.png", mask, _ONE_BIT)
        return _EXTRAS[variant](image, mask, stem) if variant in _EXTRAS else ""

    os.makedirs(target)
    if text := "".join(each(convert, sorted(os.listdir(source)))):
        with open(os.path.join(target, variant), "w") as file:
            file.write(text)


def _adaptive(image: Any) -> Any:
    """Level the background in the way that OpenCV offers."""
    return cv2.adaptiveThreshold(image, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 51, 15)


def _overlay(image: Any, mask: Any, stem: str) -> str:
    shown = cv2.cvtColor(cv2.normalize(image, image, 0, 255, cv2.NORM_MINMAX), cv2.COLOR_GRAY2BGR)
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.imwrite(f"{stem}_overlay.png", cv2.drawContours(shown, outlines, -1, (0, 0, 255)))
    return ""


def _thumbnails(image: Any, mask: Any, stem: str) -> str:
    import base64

    small = (cv2.resize(own, None, None, 0.08, 0.08, cv2.INTER_AREA) for own in (image, mask))
    coded = (base64.b64encode(cv2.imencode(".jpg", own)[1]).decode() for own in small)
    return "".join(f'<img src="data:image/jpeg;base64,{text}">' for text in coded)


def _table(image: Any, mask: Any, stem: str) -> str:
    count, labels, statistics, centres = cv2.connectedComponentsWithStats(mask)
    inside = mask > 0
    means = np.bincount(labels[inside], image[inside], count) / statistics[:, 4].clip(1)
    rows = np.column_stack([statistics, centres, means])[1:].tolist()
    return "".join(f"{stem},{','.join(map(repr, row))}\n" for row in rows)


_EXTRAS = {"overlay": _overlay, "html": _thumbnails, "table": _table}


def book(source: str, target: str, each: Map) -> None:
    """Make a Group 4 PDF of the JPEGs in a PDF or a folder, with a process for each core."""
    import pypdf

    jpegs: Iterable[bytes]
    if os.path.isdir(source):
        jpegs = (path.read_bytes() for path in sorted(Path(source).iterdir()))
    else:
        held: Any = (page["/Resources"] for page in pypdf.PdfReader(source).pages)
        jpegs = (image.get_data() for own in held for image in own["/XObject"].values())
    writer = pypdf.PdfWriter()
    for page in each(_bitonal_page, jpegs):
        writer.add_page(pypdf.PdfReader(io.BytesIO(page)).pages[0])
    writer.write(target)


def _bitonal_page(jpeg: bytes) -> bytes:
    from PIL import Image

    mask = _adaptive(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))
    image = Image.fromarray(mask).convert("1", dither=Image.Dither.NONE)
    image.save(page := io.BytesIO(), "pdf", resolution=300)
    return page.getvalue()


def volume(source: str, target: str, each: Map, variant: str = "") -> None:
    """Cut a folder of slices or a stack at one threshold. The variant "pores" measures those."""
    import imagecodecs
    import tifffile

    slices: Any
    if not os.path.isdir(source):
        slices = tifffile.memmap(source, mode="r")
    elif (paths := sorted(entry.path for entry in os.scandir(source)))[0].endswith(".dcm"):
        import pydicom

        files = sorted(map(pydicom.dcmread, paths), key=lambda own: own.ImagePositionPatient[2])
        slices = [file.pixel_array for file in files]
    else:
        slices = list(each(tifffile.imread, paths))
    threshold, shape = _otsu(each(_histogram, slices)), (len(slices), *slices[0].shape)
    masks: Any = each(lambda page: cv2.compare(page, threshold, cv2.CMP_GT), slices)
    if variant == "pores":
        import cc3d

        masks = np.stack(list(masks))
        found = cc3d.statistics(cc3d.connected_components(masks == 0))
        np.savetxt(f"{target}.csv", np.column_stack([found["voxel_counts"], found["centroids"]]))
    strips = each(lambda mask: imagecodecs.deflate_encode(mask, 1), masks)
    tifffile.imwrite(
        target, strips, shape=shape, dtype="u1", compression="zlib", rowsperstrip=shape[1],
        photometric="minisblack",
    )  # fmt: skip


def tiles(source: str, target: str, each: Map) -> None:
    """Cut a tiled TIFF, whose tiles are decoded twice. Colour is cut by its saturation."""
    import imagecodecs
    import tifffile

    page: Any = (file := tifffile.TiffFile(source)).pages[0]

    def read(number: int) -> Any:
        data = os.pread(
            file.filehandle.fileno(), page.databytecounts[number], page.dataoffsets[number]
        )
        tile = page.decode(data, number, jpegtables=page.jpegtables)[0][0]
        return cv2.cvtColor(tile, cv2.COLOR_RGB2HSV)[..., 1] if tile.shape[2] > 1 else tile[..., 0]

    def cut(number: int) -> Any:
        return imagecodecs.deflate_encode(np.packbits(read(number) > threshold), 1)

    numbers = range(len(page.dataoffsets))
    threshold = _otsu(each(lambda number: _histogram(read(number)), numbers))
    tifffile.imwrite(
        target, each(cut, numbers), shape=page.shape[:2], dtype=bool, tile=page.tile,
        compression="zlib", photometric="minisblack",
    )  # fmt: skip


def chunks(source: str, target: str, each: Map) -> None:
    """Cut a Zarr array into another, which has no pyramid."""
    import zarr

    image: Any = zarr.open_array(source, mode="r")
    mask = zarr.create_array(target, shape=image.shape, chunks=image.chunks, dtype="u1")
    places = list(np.ndindex(image.cdata_shape))
    threshold = _otsu(each(lambda at: _histogram(image.blocks[at]), places))
    cut = functools.partial(cv2.compare, src2=threshold, cmpop=cv2.CMP_GT)
    deque(each(lambda at: mask.set_block_selection(at, cut(image.blocks[at])), places), 0)


def frames(source: str, target: str, each: Map) -> None:
    """Turn the PGM frames of standard input into PNG frames."""

    def read() -> Iterator[Any]:
        while pipe.readline():
            width, height = map(int, pipe.readline().split())
            pipe.readline()
            yield np.frombuffer(pipe.read(width * height), np.uint8).reshape(height, width)

    def convert(image: Any) -> Any:
        return cv2.imencode(".png", cv2.threshold(image, 0, 255, _OTSU)[1], _ONE_BIT)[1]

    pipe = sys.stdin.buffer
    sys.stdout.buffer.writelines(each(convert, read()))


def _histogram(pixels: Any) -> Any:
    levels = 256**pixels.itemsize
    return cv2.calcHist([pixels], [0], None, [levels], [0, levels]).ravel()


def _otsu(histograms: Iterable[Any]) -> Any:
    counts = sum(histograms, np.zeros(1))
    shares = counts / counts.sum()
    lower, moments = shares.cumsum(), (shares * np.arange(len(shares))).cumsum()
    between = (moments[-1] * lower - moments) ** 2 / np.maximum(lower * (1 - lower), 1e-12)
    return float(between.argmax())


def main(name: str, source: str, target: str, threads: str, *variant: str) -> None:
    def each(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        waiting: deque[Future[Any]] = deque()
        for item in items:
            waiting.append(pool.submit(call, item))
            if len(waiting) > 8 * int(threads):
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)

    cv2.setNumThreads(1)
    with (ProcessPoolExecutor if name == "book" else ThreadPoolExecutor)(int(threads)) as pool:
        globals()[name](source, target, each, *variant)


if __name__ == "__main__":
    main(*sys.argv[1:])
