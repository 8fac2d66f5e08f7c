"""Refusing work that would not fit in memory, before the system kills the process for it."""

from pathlib import Path

import psutil

from cartocell_bmz.errors import CartoCellError


def memory_limit() -> int:
    """Give the computer's memory in bytes, or a container's or a cluster job's share of it."""
    limits = [psutil.virtual_memory().total]
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, group = line.split(":", 2)
        root, name = (
            ("memory", "memory.limit_in_bytes") if controllers == "memory" else ("", "memory.max")
        )
        for folder in (Path(group), *Path(group).parents):
            file = Path("/sys/fs/cgroup", root, *folder.parts[1:], name)
            if file.exists() and (text := file.read_text().strip()).isdecimal():
                limits.append(int(text))
    return int(min(limits))


def require_memory(needed: float, what: str) -> None:
    """Stop if `what` needs more bytes than there are."""
    limit = memory_limit()
    if needed > limit:
        raise CartoCellError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, and the limit here is "
            f"{limit / 2**30:,.1f} GiB. Crop it, or use a computer with more."
        )
