"""Turning the inputs into a list of uniquely named images."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, takewhile
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.records import Planned
from cartocell_bmz.batch.settings import ImageSettings
from cartocell_bmz.errors import CartoCellError, UsageError, listed
from cartocell_bmz.io.images import (
    FORMATS,
    TIFF_SUFFIXES,
    files_under,
    is_image,
    list_sources,
    stem_of,
)
from cartocell_bmz.io.planes import plane_sources
from cartocell_bmz.io.rois import ROI_SUFFIXES
from cartocell_bmz.io.source import Source, unreadable

_log = logging.getLogger(__name__)

_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True)
class Job:
    """One stack to process."""

    source: Source
    intensities: Source | None = None
    """For a label image, the raw stack that goes with it."""
    rois: Path | None = None

    @property
    def files(self) -> list[Path]:
        """Every file whose content decides the result."""
        sources = filter(None, (self.source, self.intensities))
        stacks = [path for source in sources for path in source.spread_over or [source.path]]
        return [*stacks, self.rois] if self.rois else stacks

    def planned(self, name: str) -> Planned:
        """Describe it for the results folder."""
        source = self.source
        return Planned(
            image=name,
            source=printable(str(source.path)),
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


def find_sources(inputs: Sequence[Path], settings: ImageSettings) -> list[Source]:
    """List each stack in these files and folders once. A file that cannot be opened gives one that says why."""
    groups: defaultdict[Path, list[Path]] = defaultdict(list)
    for path in _find_files(inputs):
        is_plane = settings.planes and path.name.lower().endswith(TIFF_SUFFIXES)
        groups[path.parent if is_plane else path].append(path)
    found: dict[object, Source] = {}
    for path, files in groups.items():
        try:
            sources = (
                list_sources(path, settings.axes, force_axes=settings.force_axes)
                if files == [path]
                else plane_sources(path, files)
            )
        except (CartoCellError, OSError) as error:
            sources = [
                unreadable(path, 0, CartoCellError(getattr(error, "strerror", None) or error))
            ]
        for source in sources:
            # Each file of a set of OME-TIFFs describes the whole set.
            found.setdefault((source.spread_over or path, source.position, source.time), source)
    return list(found.values())


def _find_files(inputs: Sequence[Path]) -> list[Path]:
    """Expand folders into their image files, with absolute paths, in an order that shards agree on."""
    files: dict[Path, Path] = {}
    if not inputs:
        raise UsageError("Give at least one file or folder.")
    for given in inputs:
        if not given.exists():
            raise UsageError(f"{given} does not exist. Check the path.")
        given = Path(os.path.abspath(given))  # noqa: PTH100
        inside = files_under(given) if given.is_dir() and not is_image(given) else [given]
        images = [path for path in inside if is_image(path)]
        if not images:
            raise UsageError(
                f"{given} is not {FORMATS}, and holds none. Export the images as OME-TIFF."
            )
        if others := sorted({path.suffix or path.name for path in set(inside) - set(images)}):
            _log.info(
                "%s: passing over files that are not images we read (%s).", given, listed(others)
            )
        for path in images:
            files.setdefault(path.resolve(), path)
    return sorted(files.values())


def with_rois(jobs: Sequence[Job], images: Sequence[Planned], rois: Path | None) -> Sequence[Job]:
    """Give every job the one ROI file, or each the file in a folder that is named like its image."""
    if rois is None:
        return jobs
    if rois.is_file():
        return [replace(job, rois=rois.resolve()) for job in jobs]
    if not rois.is_dir():
        raise UsageError(
            f"{rois} does not exist. Give --rois an ImageJ ROI file, or a folder of them."
        )
    files = [path for path in files_under(rois) if path.suffix.lower() in ROI_SUFFIXES]
    named = {
        _folded(
            re.sub(
                r"(?i)[_. -]?roi(s|set)?$",
                "",
                stem_of(Path(path.stem)) if is_image(Path(path.stem)) else path.stem,
            )
        ): path
        for path in files
    }
    paired, alone = [], []
    for job, planned in zip(jobs, images, strict=True):
        # One file may serve all time points of a position.
        found = named.get(_folded(planned.image)) or named.get(
            _folded(re.sub(r"_t\d+$", "", planned.image))
        )
        paired.append(replace(job, rois=found and found.resolve()))
        alone += [planned.image] * (not found and not job.source.problem)
    if alone:
        raise UsageError(f"{rois} has no .roi or .zip file named like: {listed(alone)}.")
    return paired


def draft_sheet(sources: Sequence[Source], folder: Path) -> pd.DataFrame:
    """Give a row per file and position, with sub-folders as first guesses of condition and replicate."""
    root, rows = Path(os.path.abspath(folder if folder.is_dir() else folder.parent)), []  # noqa: PTH100
    for source in sources:
        inner = source.path.relative_to(root) if source.path != root else Path(root.name)
        condition, replicate, *_ = (*inner.parent.parts, "", "")
        rows.append((printable(inner.as_posix()), source.position or "", condition, replicate))
    table = pd.DataFrame(
        dict.fromkeys(rows).keys(), columns=["file", "position", "condition", "replicate"]
    )
    return table if any(source.position for source in sources) else table.drop(columns="position")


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
        paths = [images[index][0] for index in indices]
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
