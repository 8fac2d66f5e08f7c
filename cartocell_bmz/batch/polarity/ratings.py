"""The ratings that a results folder keeps, tied to its spheroids."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.names import folded
from cartocell_bmz.batch.results import Results
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.atomic import write_bytes
from cartocell_bmz.io.ratings import REJECTED, Rating, read_ratings

_log = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


@dataclass(frozen=True)
class Ratings:
    """Each rater's group for the rated rows of the spheroids' table, by the row's index."""

    by_row: dict[int, dict[str, str]]
    unplaced: list[str]
    """Where the ratings stand that fit no spheroid of the run."""


def rating_files(results: Results) -> list[Path]:
    """List the tables in `corrections/`."""
    files = results.corrections.iterdir() if results.corrections.is_dir() else ()
    return sorted(p for p in files if p.suffix.lower() in _SUFFIXES and p.name[0] not in ".~")


def keep_ratings(
    results: Results, path: Path, spheroids: pd.DataFrame, groups: Sequence[str]
) -> None:
    """Copy a ratings file into `corrections/`, if it fits. No earlier file is replaced."""
    if unplaced := place_ratings([path], spheroids, groups).unplaced:
        raise UsageError(
            f"These ratings fit no spheroid of {results.folder}: {listed(unplaced, 5)}. Are they "
            "of other images?"
        )
    content = path.read_bytes()
    if all(kept.read_bytes() != content for kept in rating_files(results)):
        suffix = path.suffix.lower() if path.suffix.lower() in _SUFFIXES else ".csv"
        target = results.corrections / f"{path.stem.lstrip('.~')}{suffix}"
        if target.exists():
            target = target.with_stem(f"{target.stem}_{hashlib.sha256(content).hexdigest()[:8]}")
        write_bytes(target, content)
        _log.info("Keeping the ratings as %s.", target)


def place_ratings(files: Sequence[Path], spheroids: pd.DataFrame, groups: Sequence[str]) -> Ratings:
    """Tie ratings to the rows of a table with `image`, `spheroid`, `key` and `radius_um`.

    Of one rater's ratings of one spheroid, the latest counts.
    """
    by_image, by_pixels = defaultdict(list), defaultdict(list)
    for row in spheroids.dropna(subset="key").itertuples():
        by_image[folded(row.image)].append(row)
        by_pixels[row.key.partition("_")[0]].append(row)
    by_row: dict[int, dict[str, Rating]] = defaultdict(dict)
    unplaced = []
    for rating in (rating for path in files for rating in read_ratings(path, groups)):
        if rating.group not in (*groups, REJECTED):
            raise UsageError(
                f"{rating.where}: '{rating.group}' is none of {listed(groups)} or {REJECTED}. "
                "Correct it, or name your own groups with `report --groups`."
            )
        named = by_image[folded(rating.image)]
        if rating.key:
            near = [
                r
                for r in by_pixels[rating.key.partition("_")[0]]
                if _is_at(r.key, rating, r.radius_um)
            ]
            found = [row for row in near if row in named] or near
        else:
            found = [row for row in named if rating.spheroid in (None, row.spheroid)]
        if len(found) > 1:
            raise UsageError(f"{rating.where}: {rating.image} has several spheroids. Say which.")
        if not found:
            unplaced.append(rating.where)
            continue
        earlier = by_row[found[0].Index].setdefault(rating.rater, rating)
        if earlier.group != rating.group and earlier.time == rating.time:
            raise UsageError(
                f"{earlier.where} and {rating.where} are one rater's, and differ. Keep one."
            )
        if rating.time > earlier.time:
            by_row[found[0].Index][rating.rater] = rating
    groups_by_row = {row: {who: r.group for who, r in own.items()} for row, own in by_row.items()}
    return Ratings(groups_by_row, unplaced)


def _is_at(key: str, rating: Rating, radius: float) -> bool:
    try:
        places = [[float(part) for part in text.split("_")[1:]] for text in (key, rating.key)]
        return math.dist(*places) < radius / 2
    except ValueError as error:
        raise UsageError(f"{rating.where}: its key is damaged. Empty that cell.") from error
