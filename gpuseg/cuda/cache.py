"""The folder of compiled kernels. An entry is the SHA-256 of its content, then the content."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def folders() -> Iterator[Path]:
    """The user's cache, and then a private temporary folder for when that is read-only."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    yield Path(os.environ.get("GPUSEG_CACHE") or os.path.join(home, "gpuseg"))
    if not hasattr(os, "getuid"):
        return
    import tempfile

    try:
        spare = Path(tempfile.gettempdir(), f"gpuseg-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
    except OSError:
        return
    # Code from a folder that others can write must never run.
    if status.st_uid == os.getuid() and not status.st_mode & 0o022:
        yield spare


def load(*patterns: str) -> bytes | None:
    """The first whole entry with one of these names, in which `*` stands for any text."""
    for folder in folders():
        for pattern in patterns:
            with contextlib.suppress(OSError):
                for path in folder.glob(pattern) if "*" in pattern else [folder / pattern]:
                    entry = path.read_bytes()
                    if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
                        return entry[_DIGEST_BYTES:]
    return None


def store(name: str, content: bytes) -> None:
    """Written beside its place and renamed, so parallel processes never see half an entry."""
    for folder in folders():
        partial = folder / f".{name}.{os.urandom(8).hex()}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(folder / name)
            return
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()
