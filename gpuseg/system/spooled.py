"""A stack of arrays that is too large to hold, kept compressed in a temporary file."""

import threading
from typing import Any

import numpy as np

from gpuseg.errors import OutputError
from gpuseg.system.special import spool

_BYTES_IN_MEMORY = 8 << 20


class SpooledPages:
    """Compressed pages of masks or labels, which shrink a lot. Threads may share it."""

    def __init__(self) -> None:
        self._file, self._lock = spool(in_memory=_BYTES_IN_MEMORY), threading.Lock()
        self._places: dict[int, tuple[int, int, tuple[int, ...], np.dtype]] = {}

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def put(self, index: int, page: np.ndarray) -> None:
        import imagecodecs

        data = imagecodecs.zstd_encode(np.ascontiguousarray(page).reshape(-1).view(np.uint8), 1)
        try:
            with self._lock:
                self._places[index] = self._file.seek(0, 2), len(data), page.shape, page.dtype
                self._file.write(data)
                self._file.flush()
        except OSError as error:
            cause = str(error.strerror).lower()
            raise OutputError(f"a temporary file cannot be written: {cause}; set TMPDIR") from error

    def get(self, index: int) -> np.ndarray:
        import imagecodecs

        start, size, shape, dtype = self._places[index]
        with self._lock:
            self._file.seek(start)
            data = self._file.read(size)
        page = np.empty(shape, dtype)
        target: Any = page.reshape(-1).view(np.uint8)
        imagecodecs.zstd_decode(data, out=target)
        return page

    def close(self) -> None:
        self._file.close()


class SpooledVolume(SpooledPages):
    """A volume of bytes, read and written by runs of slices as an array is."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def put(self, index: int, page: np.ndarray) -> None:
        """Store a slice: as a row of bits if it has only 0 and 1, since those compress sooner."""
        super().put(index, np.packbits(page) if page.max() < 2 else page)

    def __getitem__(self, span: slice) -> np.ndarray:
        block = np.empty((span.stop - span.start, *self.shape[1:]), np.uint8)
        for index, page in enumerate(block, span.start):
            stored = self.get(index)
            own = np.unpackbits(stored, count=page.size) if stored.ndim == 1 else stored
            page[:] = own.reshape(page.shape)
        return block

    def __setitem__(self, span: slice, block: np.ndarray) -> None:
        for index, page in enumerate(block, span.start):
            self.put(index, page)
