"""The command line: options and messages only. A command imports NumPy and CUDA when it runs."""

import os
import signal
import sys
from contextlib import suppress

from gpuseg.system import collector, interrupts, portable

# zarr and pydicom import these if they can, for features that gpuseg has no use for. They can take
# longer to import than a large job does to run.
_UNWANTED = {"cupy", "fsspec", "requests"}


def main() -> None:
    try:
        interrupts.catch()  # First, since the imports take most of a short command's time.
        _run()
    except BaseException:
        if not interrupts.received:  # Else it may be in disguise, such as NumPy's ImportError.
            raise
    finally:
        interrupts.release()
        try:
            sys.stdout.flush()
        except OSError:  # Already reported; Python must not try again as it exits.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with suppress(OSError):
        print("gpuseg: interrupted", file=sys.stderr, flush=True)
    if (number := interrupts.received[0]) != signal.SIGINT:
        portable.die_of(number)  # Whoever sent it expects it as the cause of death.
    sys.exit(128 + number)


def _run() -> None:
    # gpuseg does no linear algebra, and a thread for each core would slow NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] == ["segment"]:
        collector.pause()
        if not any(word.startswith("--scheduler") for word in sys.argv):  # Dask may need them.
            sys.modules.update(dict.fromkeys(_UNWANTED - sys.modules.keys()))  # type: ignore[arg-type]
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # Started with it closed.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    portable.set_output_encoding()
    from gpuseg.cli.commands import cli

    cli(portable.command_arguments(), prog_name="gpuseg")
