"""Ctrl-C, SIGTERM and SIGHUP all end a command in order."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuseg.system import portable

SIGNALS = portable.ENDING_SIGNALS
_GRACE_SECONDS = 30  # After this, a command that is stuck, say on a full pipe, is ended.
# Only the main thread runs handlers, and a signal may not wake it: on Windows, or if it comes to
# another thread or just before the wait. So that thread waits for results this long at a time.
POLL_SECONDS = 0.1

received: list[int] = []
_listeners: list[Callable[[], None]] = []


class Interrupted(BaseException):
    """Raised by a signal. Click would answer a KeyboardInterrupt with words of its own."""


def catch() -> None:
    """Handle the signals that end a command. One that is ignored, as under `nohup`, stays so."""
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _handle)


def release() -> None:
    """Let signals end the process at once again, when there is nothing left to tidy up."""
    for number in SIGNALS:
        if signal.getsignal(number) is _handle:
            signal.signal(number, signal.SIG_DFL)


def _handle(number: int, frame: object) -> None:
    if not received:
        portable.end_after(_GRACE_SECONDS)
        sys.unraisablehook = lambda error: None  # Inside a finaliser, it would print a traceback.
    received.append(number)
    if portable.has_lost_terminal(number):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if not _listeners:
        raise Interrupted
    _listeners[-1]()


def check() -> None:
    if received:
        raise Interrupted


@contextmanager
def deferred(listener: Callable[[], None]) -> Iterator[None]:
    """Make a signal within the block call `listener` and raise nothing. `check` raises it later."""
    check()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
