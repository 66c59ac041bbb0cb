"""Objects' outlines as GeoJSON, with the properties that QuPath reads."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.metadata import page_starts
from gpuseg.images.tag import GEOJSON_END, geojson_start
from gpuseg.method.objects import label_runs
from gpuseg.system.compiled import loops

_STRIP_BYTES = 1 << 20
_BYTES_PER_RUN = 40  # Enough for most outlines.


class GeoJsonEncoder(Encoder):
    """Takes labels, or else a mask whose objects are not 0, which it numbers."""

    _separator = b"\n"

    def write(self, index: int, mask: Mask) -> None:
        if index == 0:
            self.file.write(geojson_start(self.software))
        plane, page = self._place(index)
        for number, polygons in self._outlines(index, mask):
            is_one = b"]]],[[[" not in polygons
            geometry = (b"Polygon", polygons) if is_one else (b"MultiPolygon", b"[%s]" % polygons)
            self.file.write(
                b'%s{"type":"Feature","geometry":{"type":"%s","coordinates":%s%s},"properties":'
                b'{"objectType":"annotation","name":"%d","object":%d%s}}'
                % (self._separator, *geometry, plane, number, number, page)
            )
            self._separator = b",\n"

    def finish(self) -> None:
        self.file.write(GEOJSON_END)

    def _outlines(self, index: int, mask: Mask) -> Iterator[tuple[int, bytes]]:
        table = _runs(mask)
        if mask.bits > 8:
            numbers, labels = np.unique(table[:, 3], return_inverse=True)
            table[:, 3] = labels + 1
        else:
            table[:, 3] = np.arange(1, len(table) + 1)
            numbers = np.arange(1, loops.number_components(table, mask.height, True) + 1)
        width, height = self.pages[index].full_size or (mask.width, mask.height)
        given = table, len(numbers), height / mask.height, width / mask.width
        text = np.empty(_BYTES_PER_RUN * len(table), np.uint8)
        if (length := loops.spell_polygons(*given, text)) > len(text):
            loops.spell_polygons(*given, text := np.empty(length, np.uint8))
        return zip(numbers.tolist(), text[:length].tobytes().splitlines(), strict=True)

    def _place(self, index: int) -> tuple[bytes, bytes]:
        """Return what a geometry and its properties gain, to say which page they are of."""
        if len(self.pages) == 1:
            return b"", b""
        places: dict[str, Any] = {"Z": index}
        all_series = self.metadata.series
        for series, first in zip(all_series, page_starts(all_series), strict=False):
            if 0 <= index - first < series.page_count:
                along = map(int, np.unravel_index(index - first, series.shape or (1,)))
                places = dict(zip(series.with_known_axes().axes, along, strict=False))
        plane = {"c": places.get("C", -1), "z": places.get("Z", 0), "t": places.get("T", 0)}
        return b',"plane":%s' % json.dumps(plane).encode(), b',"page":%d' % index


def _runs(mask: Mask) -> np.ndarray:
    tables, top = [], 0
    for strip in mask.strips(_STRIP_BYTES):
        if mask.bits == 1:
            strip = np.unpackbits(strip, axis=1, count=mask.width)
        tables.append(label_runs(strip.view(f"u{mask.sample_bytes}"), top))
        top += len(strip)
    return np.concatenate(tables)
