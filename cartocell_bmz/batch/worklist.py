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

from cartocell_bmz.batch.records import Planned
from cartocell_bmz.batch.settings import ImageSettings
from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.io.images import files_under, is_image, list_sources, stem_of
from cartocell_bmz.io.source import Source, unreadable

_log = logging.getLogger(__name__)

_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True)
class Job:
    """One stack to process."""

    source: Source
    intensities: Source | None = None
    """For a label image, the raw stack that goes with it."""

    @property
    def files(self) -> list[Path]:
        """Every file whose content decides the result."""
        sources = filter(None, (self.source, self.intensities))
        return [path for source in sources for path in source.spread_over or [source.path]]

    def planned(self, name: str) -> Planned:
        """Describe it for the results folder."""
        source = self.source
        return Planned(
            image=name,
            source=printable(os.path.abspath(source.path)),  # noqa: PTH100
            position=source.position,
            position_name=source.position_name if source.position else "",
            time=source.time,
        )


def as_paths(inputs: str | Path | Sequence[str | Path]) -> list[Path]:
    """Take one path or several."""
    return [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]


def printable(text: str) -> str:
    """Replace the bytes of a file name that are not text, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def find_files(inputs: Sequence[Path]) -> list[Path]:
    """Expand folders into their image files, each file once."""
    files: dict[Path, Path] = {}
    if not inputs:
        raise UsageError("Give at least one file or folder.")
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


def sources_in(files: Sequence[Path], settings: ImageSettings) -> list[Source]:
    """List each stack of each file once. A file that cannot be opened gives one that says why."""
    found: dict[object, Source] = {}
    for path in files:
        try:
            sources = list_sources(path, settings.axes, force_axes=settings.force_axes)
        except (CartoCellError, OSError) as error:
            sources = [
                unreadable(path, 0, CartoCellError(getattr(error, "strerror", None) or error))
            ]
        for source in sources:
            # Each file of a set of OME-TIFFs describes the whole set.
            found.setdefault((source.spread_over or path, source.position, source.time), source)
    return list(found.values())


def name_jobs(jobs: Sequence[Job], earlier: Sequence[Planned]) -> list[Planned]:
    """Name each job. One that was in an earlier run keeps its name."""
    known = {(old.source, old.position, old.time): old.image for old in earlier}
    unnamed = [job.planned("") for job in jobs]
    kept = [known.get((new.source, new.position, new.time)) for new in unnamed]
    names = unique_names([(job.source.path, job.source.part) for job in jobs], kept)
    return [job.planned(name) for job, name in zip(jobs, names, strict=True)]


def unique_names(images: Sequence[tuple[Path, str]], kept: Sequence[str | None]) -> list[str]:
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

    taken = {_folded(name) for name in kept if name}
    for index, name in enumerate(map(_portable, names)):
        numbered = (f"{name}_{number}" for number in count(2))
        names[index] = kept[index] or next(
            n for n in chain([name], numbered) if _folded(n) not in taken
        )
        taken.add(_folded(names[index]))
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _portable(name: str) -> str:
    """Make a name fit for a file on any system, and never a hidden one."""
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]|^\.', "_", name)
    return name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
