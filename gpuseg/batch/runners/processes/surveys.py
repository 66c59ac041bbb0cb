"""`--share file` on a GPU: a worker reads a stack's pages, and a thread of the run surveys them.

They talk over a socket of their own, so a long survey holds up no other worker's pages. The socket
holds little, so the worker reads only one page ahead.
"""

import pickle
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gpuseg.backend import Backend
from gpuseg.batch.sharing import ReadPlanes, survey_on
from gpuseg.errors import InputError
from gpuseg.method.options import Options, Pair
from gpuseg.method.planes import Plane
from gpuseg.pipeline.jobs import Shared


class SurveyLine:
    """One end of the socket. The run sends None to ask for a pass; the worker, to end it."""

    def __init__(self, connection: socket.socket) -> None:
        self._file = connection.makefile("rwb")
        self._pass: Iterator[Plane] = iter(())

    def ask(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Shared:
        """Ask the run for a survey, and send it the planes for each pass. A worker calls this."""
        self._send((options, value_range))
        while (answer := self._receive()) is None:
            try:
                for plane in read():
                    self._send(plane)
                self._send(None)
            except Exception as error:
                self._send(error)
        return answer

    def serve(self, backend: Backend) -> None:
        """Answer a worker's requests for surveys, until either side hangs up."""
        with suppress(EOFError, OSError, pickle.UnpicklingError), self._file:
            while True:
                options, value_range = self._receive()
                try:
                    self._reply(survey_on(backend, self._planes, options, value_range))
                except Exception as error:
                    self._reply(error)

    def _planes(self) -> Iterator[Plane]:
        self._reply(None)
        self._pass = self._incoming()
        return self._pass

    def _incoming(self) -> Iterator[Plane]:
        yield from iter(self._receive, None)

    def _reply(self, answer: Shared | Exception | None) -> None:
        with suppress(InputError):
            deque(self._pass, maxlen=0)  # What is left of a pass that was broken off.
        self._send(answer)

    def _send(self, value: object) -> None:
        pickle.dump(value, self._file, 5)
        self._file.flush()

    def _receive(self) -> Any:
        if isinstance(value := pickle.load(self._file), Exception):
            raise value
        return value
