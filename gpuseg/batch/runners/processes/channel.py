"""Messages between a run and one of its worker processes. Imports no NumPy."""

import pickle
import socket
from typing import Any

_LENGTH_BYTES = 8


class Channel:
    """Posted messages wait for `flush` and travel together, since a system call costs more than
    a small image's message does.

    On a socket that does not block, neither side can stall the other by sending a lot at once.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.posted: list[Any] = []
        self.unsent = bytearray()
        self._received = bytearray()

    def flush(self) -> None:
        if self.posted:
            data = pickle.dumps(self.posted, pickle.HIGHEST_PROTOCOL)
            self.unsent += len(data).to_bytes(_LENGTH_BYTES) + data
            self.posted = []
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The other side has gone, which `receive` reports.
            self.unsent.clear()

    def receive(self, wait: bool = False) -> list[Any]:
        """The messages that are whole by now. Raises EOFError once the other side has gone."""
        try:
            data = self.socket.recv(1 << 16, 0 if wait else socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            raise EOFError
        self._received += data
        messages = []
        while len(self._received) >= _LENGTH_BYTES:
            end = _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES])
            if len(self._received) < end:
                break
            messages += pickle.loads(self._received[_LENGTH_BYTES:end])
            del self._received[:end]
        return messages
