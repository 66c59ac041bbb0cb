"""Keeps what came through a pipe, so that it can be read again."""

import io
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gpuseg.system.portable import read_at
from gpuseg.system.special import spool

if TYPE_CHECKING:
    from gpuseg.images.reader import ImageFile

# Netpbm, PNG, JPEG, BMP, and nothing, which split_frames explains.
FRAME_STARTS = (b"P", b"\x89", b"\xff", b"B", b"")


class Spool:
    """A pipe's bytes in a nameless temporary file, with the bounds of its frames."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        from gpuseg.images.frames import split_frames

        in_frames = pipe.peek(1)[:1] in FRAME_STARTS
        self._file = spool(None if in_frames else pipe)
        self._frames: list[tuple[int, int]] = []
        for frame in split_frames(pipe) if in_frames else ():
            self._frames.append((len(frame), self._file.tell()))
            self._file.write(frame)
        self._file.flush()

    def open(self, opened: Callable[[str | bytes], "ImageFile"]) -> "ImageFile":
        from gpuseg.images.stack import open_stack

        def frame(bounds: tuple[int, int]) -> "ImageFile":
            return opened(read_at(self._file.fileno(), *bounds))

        if len(self._frames) > 1:
            return open_stack([partial(frame, bounds) for bounds in self._frames])
        return opened(f"/dev/fd/{self._file.fileno()}")
