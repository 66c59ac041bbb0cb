"""Keeps Python's garbage collector out of a command's start and end, where it finds nothing."""

import gc

_paused = False


def pause() -> None:
    global _paused
    gc.disable()
    _paused = True


def resume() -> None:
    """Restart the collector, which then ignores what was imported meanwhile, even at the exit."""
    global _paused
    if _paused:
        _paused = False
        gc.freeze()
        gc.enable()
