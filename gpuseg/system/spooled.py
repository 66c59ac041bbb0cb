"""A stack of arrays that is too large to hold, kept compressed in a temporary file."""

from typing import Any

import numpy as np

from gpuseg.errors import OutputError
from gpuseg.system.special import spool

_BYTES_IN_MEMORY = 8 << 20


class SpooledPages:
    """Compressed pages of masks or labels, which shrink a lot. One thread uses it at a time."""

    def __init__(self) -> None:
        self._file = spool(in_memory=_BYTES_IN_MEMORY)
        self._places: dict[int, tuple[int, int, tuple[int, ...], np.dtype]] = {}

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def put(self, index: int, page: np.ndarray) -> None:
        import imagecodecs

        data = imagecodecs.zstd_encode(np.ascontiguousarray(page).reshape(-1).view(np.uint8), 1)
        try:
            self._places[index] = self._file.seek(0, 2), len(data), page.shape, page.dtype
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            cause = str(error.strerror).lower()
            raise OutputError(f"a temporary file cannot be written: {cause}; set TMPDIR") from error

    def get(self, index: int, into: np.ndarray | None = None) -> np.ndarray:
        import imagecodecs

        start, size, shape, dtype = self._places[index]
        page = np.empty(shape, dtype) if into is None else into
        self._file.seek(start)
        target: Any = page.reshape(-1).view(np.uint8)
        imagecodecs.zstd_decode(self._file.read(size), out=target)
        return page

    def close(self) -> None:
        self._file.close()


class SpooledVolume(SpooledPages):
    """A volume of bytes, read and written by runs of slices as an array is."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def __getitem__(self, span: slice) -> np.ndarray:
        block = np.empty((span.stop - span.start, *self.shape[1:]), np.uint8)
        for index, page in enumerate(block, span.start):
            self.get(index, page)
        return block

    def __setitem__(self, span: slice, block: np.ndarray) -> None:
        for index, page in enumerate(block, span.start):
            self.put(index, page)
