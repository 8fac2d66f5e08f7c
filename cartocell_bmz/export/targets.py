"""The files that an export is going to write, and the check that it destroys nothing."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cartocell_bmz.core.errors import UsageError, listed


@dataclass(frozen=True)
class Target:
    """Some files or an OME-Zarr, which are written together."""

    paths: Sequence[Path]
    write: Callable[[], None]
    """Writes them, in place of any that are there."""
    bytes_needed: int = 0
    """An estimate of the memory that this takes, where it can be much."""


def check_targets(targets: Sequence[Target], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse to replace anything unasked, and to replace any of the `inputs` at all."""
    existing = [path for target in targets for path in target.paths if os.path.lexists(path)]
    needed = {part for path in inputs if path.exists() for part in (path, *path.resolve().parents)}
    # Names do not tell whether two paths are one file: think of letter case, and of links.
    identities = set(map(_identity, needed))
    if own := [path for path in existing if path.exists() and _identity(path) in identities]:
        raise UsageError(
            f"The export would replace {listed(own, 3)}, which these results need. Give another -o."
        )
    if existing and not overwrite:
        raise UsageError(
            f"The export would replace {listed(existing, 3)}. Give another -o, or --overwrite."
        )


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino
