"""Stores a page's chunks at every level, side by side. The library would copy on one thread."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.system.parallel import in_parallel


class _Chunk(NamedTuple):
    level: int
    row: int
    column: int
    parts: list[tuple[int, int, np.ndarray]]  # Each with its top and left.


class Pyramid:
    """The page at this `place` in arrays of format 2, each half as wide as the one before."""

    def __init__(self, folder: str, levels: Sequence[Any], place: Sequence[int]) -> None:
        self._folders = [os.path.join(folder, own.path, *map(str, place)) for own in levels]
        self._shapes = [own.chunks[-2:] for own in levels]
        self._grids = [own.cdata_shape[-2:] for own in levels]
        self._dtype, (self._codec,) = levels[0].dtype, levels[0].compressors
        self._growing: dict[tuple[int, int, int], _Chunk] = {}
        self._ready: deque[_Chunk] = deque()

    def store(self, bands: Iterable[np.ndarray]) -> None:
        """Store the page, given each row of its largest level's chunks."""
        chunks = self._with_coarser(bands)
        while True:
            for chunk, halved in in_parallel(self._store, chunks):
                self._pass_up(chunk, halved)
            if not self._ready:
                return
            chunks, self._ready = iter(self._ready), deque()

    def _with_coarser(self, bands: Iterable[np.ndarray]) -> Iterator[_Chunk]:
        width = self._shapes[0][1]
        for row, band in enumerate(bands):
            for column, left in enumerate(range(0, band.shape[1], width)):
                yield _Chunk(0, row, column, [(0, 0, band[:, left : left + width])])
            while self._ready:
                yield self._ready.popleft()

    def _store(self, chunk: _Chunk) -> tuple[_Chunk, np.ndarray | None]:
        pixels = np.zeros(self._shapes[chunk.level], self._dtype)
        for top, left, part in chunk.parts:
            area = pixels[top : top + len(part), left : left + part.shape[1]]
            area[:] = part[: len(area), : area.shape[1]]
        os.makedirs(
            folder := os.path.join(self._folders[chunk.level], str(chunk.row)), exist_ok=True
        )
        with open(os.path.join(folder, str(chunk.column)), "wb") as file:
            file.write(self._codec.encode(pixels))
        return chunk, pixels[::2, ::2].copy() if chunk.level + 1 < len(self._folders) else None

    def _pass_up(self, chunk: _Chunk, halved: np.ndarray | None) -> None:
        """Add a stored chunk to the one above it, which is ready with the last of its four."""
        level, row, column, _ = chunk
        if halved is None:
            return
        key = level + 1, row // 2, column // 2
        above = self._growing.setdefault(key, _Chunk(*key, []))
        above.parts.append((row % 2 * len(halved), column % 2 * halved.shape[1], halved))
        rows, columns = self._grids[level]
        if len(above.parts) == min(2, rows - row // 2 * 2) * min(2, columns - column // 2 * 2):
            self._ready.append(self._growing.pop(key))
