"""Turning the inputs into a list of uniquely named images."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, takewhile
from pathlib import Path

from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.io.images import files_under, is_image, list_sources, naming, stem_of
from cartocell_bmz.io.source import Source

_log = logging.getLogger(__name__)

_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True)
class Job:
    """One image to process, or a file that cannot be opened, with the reason."""

    name: str
    path: Path
    source: Source | CartoCellError


def find_files(inputs: Sequence[Path]) -> list[Path]:
    """Expand folders into their image files, each file once."""
    files: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise UsageError(f"{given} does not exist. Check the path.")
        inside = files_under(given) if given.is_dir() else [given]
        images = [path for path in inside if is_image(path) or path == given]
        if not images:
            raise UsageError(f"{given} holds no .tif or .tiff file. Export the images as OME-TIFF.")
        if others := sorted({path.suffix or path.name for path in set(inside) - set(images)}):
            _log.info("%s: passing over files that are not TIFF (%s).", given, ", ".join(others))
        for path in images:
            files.setdefault(path.resolve(), path)
    return list(files.values())


def list_jobs(files: Sequence[Path], axes: str | None) -> list[Job]:
    """Give one job for each stack of each file."""
    found: list[tuple[Path, Source | CartoCellError]] = []
    for path in files:
        try:
            with naming(path):
                found += [(path, source) for source in list_sources(path, axes)]
        except CartoCellError as error:
            found.append((path, error))
    names = unique_names([(path, s.part if isinstance(s, Source) else "") for path, s in found])
    return [Job(name, *item) for name, item in zip(names, found, strict=True)]


def unique_names(images: Sequence[tuple[Path, str]]) -> list[str]:
    """Name (file, part) pairs so that no two clash, whatever a file system does with case.

    Clashing names gain the folders that tell them apart, or else their suffix, or else a number.
    """
    names = ["_".join(filter(None, (stem_of(path), part))) for path, part in images]
    clashes = defaultdict(list)
    for index, name in enumerate(names):
        clashes[_folded(name)].append(index)
    for indices in clashes.values():
        paths = [Path(os.path.normpath(images[index][0].absolute())) for index in indices]
        levels = zip(*(path.parent.parts for path in paths), strict=False)
        shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
        siblings = Counter(path.parent for path in paths)
        for index, path in zip(indices, paths, strict=True):
            suffix = path.name.removeprefix(stem_of(path)) if siblings[path.parent] > 1 else ""
            names[index] = "_".join([*path.parent.parts[shared:], names[index]]) + suffix.replace(
                ".", "_"
            )

    taken: set[str] = set()
    for index, name in enumerate(map(_portable, names)):
        numbered = (f"{name}_{number}" for number in count(2))
        names[index] = next(n for n in chain([name], numbered) if _folded(n) not in taken)
        taken.add(_folded(names[index]))
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _portable(name: str) -> str:
    """Make a name fit for a file on any system, and never a hidden one."""
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]|^\.', "_", name)
    return name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
