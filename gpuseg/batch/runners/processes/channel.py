"""Carries messages between a run and one of its worker processes."""

import pickle
import socket
from collections.abc import Callable
from typing import Generic, TypeVar, cast

_LENGTH_BYTES = 8
Out = TypeVar("Out")
In = TypeVar("In")
_Message = tuple[str, tuple[object, ...]]


class _Outbox:
    """Notes each call as a plain tuple, which pickles several times quicker than any class."""

    def __init__(self, posted: list[_Message]) -> None:
        self._posted = posted

    def __getattr__(self, name: str) -> Callable[..., None]:
        append = self._posted.append
        post = self.__dict__[name] = lambda *arguments: append((name, arguments))
        return post


class Channel(Generic[Out, In]):
    """A call on `post` becomes the same call on the other side's receiver.

    Messages wait for `flush` and travel together, since a system call costs more than a small
    image's message does. On a socket that does not block, neither side can stall the other.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.posted: list[_Message] = []
        self.post = cast(Out, _Outbox(self.posted))
        self.unsent = bytearray()
        self._received = bytearray()

    def flush(self) -> None:
        if self.posted:
            data = pickle.dumps(self.posted, 5)
            self.unsent += len(data).to_bytes(_LENGTH_BYTES) + data
            self.posted.clear()
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The other side has gone, which `deliver` reports.
            self.unsent.clear()

    def deliver(self, receiver: In, *, wait: bool = False) -> None:
        """Deliver the messages that have fully arrived. Raise EOFError if the sender has gone."""
        try:
            data = self.socket.recv(1 << 16, 0 if wait else socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            raise EOFError
        self._received += data
        while len(self._received) >= _LENGTH_BYTES:
            end = _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES])
            if len(self._received) < end:
                break
            messages = pickle.loads(self._received[_LENGTH_BYTES:end])
            del self._received[:end]
            for name, arguments in messages:
                getattr(receiver, name)(*arguments)
