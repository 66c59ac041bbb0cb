"""Keeps Python's garbage collector out of a command's start and end, where it finds nothing."""

import gc

_paused: list[None] = []


def pause() -> None:
    gc.disable()
    _paused.append(None)


def resume() -> None:
    """What was imported meanwhile is never looked at again, not even at the exit."""
    if _paused:
        _paused.clear()
        gc.freeze()
        gc.enable()
