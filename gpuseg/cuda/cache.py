"""The folder of compiled kernels. An entry is the SHA-256 of its content, then the content."""

import contextlib
import hashlib
import os
from pathlib import Path

from gpuseg.errors import OutputError
from gpuseg.system.atomic import atomic_write

_DIGEST_BYTES = hashlib.sha256().digest_size


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GPUSEG_CACHE") or os.path.join(home, "gpuseg"))


def is_writable() -> bool:
    """Return whether the folder, which need not exist yet, can take entries."""
    path = folder().absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def load(name: str) -> bytes | None:
    """Return an entry's content, or None if it is missing or damaged."""
    try:
        entry = (folder() / name).read_bytes()
    except OSError:
        return None
    digest, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def store(name: str, content: bytes) -> None:
    """Add an entry if the folder allows."""
    with contextlib.suppress(OutputError), atomic_write(folder() / name) as file:
        file.write(hashlib.sha256(content).digest() + content)
