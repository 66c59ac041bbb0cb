"""The errors that gpuseg reports in one line, each with its exit code."""


class GpusegError(Exception):
    """Base of every error that gpuseg raises on purpose."""

    exit_code = 1


class InputError(GpusegError, ValueError):
    """An image cannot be read or segmented. The message gives the cause, not the file's name."""

    page: int | None = None  # Where it was met, if in a file.


class OutputError(GpusegError):
    """A mask or a report cannot be written."""


class UsageError(GpusegError, ValueError):
    """The options are wrong; nothing has been written."""

    exit_code = 2


class DeviceError(GpusegError, RuntimeError):
    """The device that was asked for is unavailable, or has failed."""

    exit_code = 3


class DeviceMemoryError(DeviceError):
    """The GPU has too little free memory; smaller strips may still fit."""
