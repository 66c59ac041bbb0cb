"""All that Windows and POSIX systems do differently, under one set of names.

The POSIX half says what each name is for, and the Windows half why it differs.
"""

import errno
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TextIO

SEPARATORS = os.sep + (os.altsep or "")
IS_CASE_BLIND = sys.platform in ("darwin", "win32")

if sys.platform != "win32":
    import fcntl
    import resource

    ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

    open_descriptor = os.open
    read_at = os.pread
    set_mode = os.fchmod
    replace = os.replace
    decode_listed_path = os.fsdecode
    end_after = signal.alarm
    die_of = signal.raise_signal

    def read_into_at(fd: int, target: memoryview, offset: int) -> int:
        return os.preadv(fd, [target], offset)

    def only_appends(file: BinaryIO) -> bool:
        return bool(fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND)

    def create_renamable(path: str) -> int:
        """Create a file for writing, which can be renamed while it is open."""
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)

    def lock(fd: int, path: str, *, unsupported: bool = False) -> bool:
        """Try to lock an open file, and tell whether it is ours alone and still has this name."""
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(fd), os.lstat(path))
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError:  # the file system has no locks
            return unsupported

    @contextmanager
    def locked_folder(path: str, *, unsupported: bool) -> Iterator[bool]:
        """Try to lock a folder for the block, and yield whether it is ours alone."""
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            yield lock(fd, path, unsupported=unsupported)
        finally:
            os.close(fd)

    def remove_unless_locked(path: str) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb", 0) as file:
            if lock(file.fileno(), path):
                os.unlink(path)

    def is_hidden(entry: os.DirEntry[str]) -> bool:
        return entry.name.startswith(".")

    def command_arguments() -> list[str]:
        """Return the command's arguments with wildcards expanded, which the shell has done."""
        return sys.argv[1:]

    def set_output_encoding() -> None:
        """Let any file's name be printed. Here the locale has already seen to that."""

    def is_terminal(stream: TextIO) -> bool:
        return stream.isatty()

    def is_closed_pipe(error: BaseException) -> bool:
        return isinstance(error, BrokenPipeError)

    def has_lost_terminal(signal_number: int) -> bool:
        return signal_number == signal.SIGHUP and stat.S_ISCHR(os.fstat(2).st_mode)

    def descriptor_limit() -> int:
        """Return the limit on open descriptors, or a negative number if there is none."""
        return os.sysconf("SC_OPEN_MAX")

    def address_limits() -> list[int]:
        """Return those limits of `ulimit -v` and `-d` that are set, in bytes."""
        kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA
        return [limit for kind in kinds if (limit := resource.getrlimit(kind)[0]) >= 0]

    def machine_memory() -> int:
        """Return the bytes of memory to count on where there is no /proc."""
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

else:
    import ctypes
    import io
    import msvcrt
    import re
    import threading
    import time
    from collections import defaultdict

    from gpuseg.system.text import decode_text

    ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGBREAK

    _RUNTIME_DESCRIPTORS = 8192  # The size of the C runtime's table.
    _REPLACE_PAUSES = [step / 200 for step in range(1, 21)]  # A second in all.
    _GENERIC_WRITE, _SHARE_READ_AND_DELETE, _CREATE_NEW = 0x40000000, 0x5, 1
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.restype = ctypes.c_ssize_t
    _kernel32.GetCommandLineW.restype = ctypes.c_wchar_p
    _position_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    class _MemoryStatus(ctypes.Structure):
        _fields_ = (
            ("size", ctypes.c_uint32),
            ("load", ctypes.c_uint32),
            ("total", ctypes.c_uint64),
            ("available", ctypes.c_uint64),
            ("others", ctypes.c_uint64 * 5),
        )

    def open_descriptor(path: str | os.PathLike[str], flags: int) -> int:
        """Open in binary mode, with POSIX's errors and its /dev/fd/N, by which spools reopen."""
        name = os.fspath(path)
        if (number := name.removeprefix("/dev/fd/")) != name and number.isdecimal():
            fd = os.dup(int(number))
            _position_locks[fd] = _position_locks[int(number)]  # The two have one position.
            return fd
        try:
            return os.open(name, flags | os.O_BINARY)
        except OSError as error:
            if os.path.isdir(name):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name) from None
            if error.errno == errno.EINVAL:  # Such as a wildcard that matched nothing.
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), name) from None
            raise

    def read_at(fd: int, count: int, offset: int) -> bytes:
        with _position_locks[fd]:
            os.lseek(fd, offset, os.SEEK_SET)
            return os.read(fd, count)

    def read_into_at(fd: int, target: memoryview, offset: int) -> int:
        with _position_locks[fd], io.FileIO(fd, closefd=False) as file:
            file.seek(offset)
            return file.readinto(target)

    def only_appends(file: BinaryIO) -> bool:
        return "a" in getattr(file, "mode", "")  # A shell's >> merely starts at the end.

    def set_mode(fd: int, mode: int) -> None:
        """Do nothing, since a new file takes its permissions from its folder."""

    def replace(source: str, target: str) -> None:
        """Rename with retries: an open target blocks it, and virus scanners open new files."""
        for pause in _REPLACE_PAUSES:
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(pause)
        try:
            os.replace(source, target)
        except PermissionError:
            cause = "it is open in another program, or read-only"
            raise PermissionError(errno.EACCES, cause, target) from None

    def create_renamable(path: str) -> int:
        """Create the file through the Windows API: the C runtime has no flag to allow renaming."""
        handle = _kernel32.CreateFileW(
            path, _GENERIC_WRITE, _SHARE_READ_AND_DELETE, None, _CREATE_NEW, 0, None
        )
        if handle == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_WRONLY | os.O_NOINHERIT)

    def lock(fd: int, path: str, *, unsupported: bool = False) -> bool:
        return True  # From `create_renamable` on, nobody else can open it for writing.

    @contextmanager
    def locked_folder(path: str, *, unsupported: bool) -> Iterator[bool]:
        """Hold a file beside the folder, since folders have no locks. It goes with its process."""
        try:
            fd = os.open(path + ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            yield False
            return
        try:
            yield True
        finally:
            os.close(fd)

    def remove_unless_locked(path: str) -> None:
        os.close(os.open(path, os.O_WRONLY | os.O_TEMPORARY))

    def is_hidden(entry: os.DirEntry[str]) -> bool:
        attributes = entry.stat(follow_symlinks=False).st_file_attributes
        return entry.name.startswith(".") or bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)

    def command_arguments() -> list[str]:
        """Expand wildcards, as the shells do not. Click would take a[1].png to mean a1.png."""
        from glob import glob

        arguments = []
        for word in _typed_words():
            if re.match(r"~($|[/\\])", word):  # Other names that start so are files.
                word = os.path.expanduser(word)
            is_pattern = "*" in word or "?" in word
            matches = glob(word.replace("[", "[[]"), recursive=True) if is_pattern else []
            arguments += sorted(matches) or [word]
        return arguments

    def _typed_words() -> list[str]:
        r"""Split arguments anew, since the C runtime leaves a stray quote in "my scans\"."""
        words = sys.argv[1:]
        if not any('"' in word for word in words):
            return words
        typed = re.findall(r'(?:[^ \t"]|"[^"]*"?)+', _kernel32.GetCommandLineW())
        return [word.replace('"', "") for word in typed[len(sys.orig_argv) - len(words) :]]

    def decode_listed_path(line: bytes) -> str:
        return decode_text(line, "oem")  # `dir /b > list.txt` writes in the console's code page.

    def set_output_encoding() -> None:
        """Print in UTF-8: redirected output would get a code page, which lacks most letters."""
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    def is_terminal(stream: TextIO) -> bool:
        if not stream.isatty():  # NUL passes this too.
            return False
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        return bool(_kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_uint32())))

    def is_closed_pipe(error: BaseException) -> bool:
        """Tell whether a write met a closed pipe, which the C runtime reports as EINVAL."""
        if isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None:
            return stat.S_ISFIFO(os.fstat(1).st_mode)
        return isinstance(error, BrokenPipeError)

    def has_lost_terminal(signal_number: int) -> bool:
        return False  # Closing a console ends its processes.

    def end_after(seconds: int) -> None:
        timer = threading.Timer(seconds, os._exit, [128 + signal.SIGINT])
        timer.daemon = True
        timer.start()

    def die_of(signal_number: int) -> None:
        """Do nothing: an exit status cannot name a signal, and raising one would exit with 3."""

    def descriptor_limit() -> int:
        return _RUNTIME_DESCRIPTORS

    def address_limits() -> list[int]:
        return []

    def machine_memory() -> int:
        status = _MemoryStatus(size=ctypes.sizeof(_MemoryStatus))
        _kernel32.GlobalMemoryStatusEx(ctypes.byref(status))
        return status.available


def widen_pipe(descriptor: int) -> None:
    """Let a pipe hold a megabyte, so that a frame takes few turns of its writer and its reader."""
    if sys.platform == "linux":
        with suppress(OSError):  # It is no pipe, or the user's pipes hold too much already.
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
