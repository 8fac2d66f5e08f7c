"""Keeping two runs from writing one results folder at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cartocell_bmz.errors import UsageError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder. The system frees the lock when a process dies, so none is ever stale."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError(
            f"Another run is writing to {folder}. Wait for it, or give another -o."
        ) from None
    try:
        yield
    finally:
        lock.release()
