"""The ratings that a results folder keeps, tied to its spheroids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from cartocell_bmz.batch.names import folded
from cartocell_bmz.batch.results import Results
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.ratings import REJECTED, Rating, read_ratings
from cartocell_bmz.io.tables import write_csv

_log = logging.getLogger(__name__)

_COLUMNS = ["image", "spheroid", "group", "rater", "time", "key"]


@dataclass(frozen=True)
class Ratings:
    """Each rater's group for the rated rows of the spheroids' table, by the row's index."""

    by_row: dict[int, dict[str, str]]
    unplaced: list[str]
    """Where the ratings stand that fit no spheroid of the run."""


def take_in(
    results: Results, files: Sequence[Path], spheroids: pd.DataFrame, groups: Sequence[str]
) -> None:
    """Save ratings in `corrections/`, each with its spheroid's key and a time, if they all fit.

    Numbers can change on a rerun, and keys cannot. No earlier file is replaced.
    """
    now, tables = datetime.now(UTC).isoformat(), []
    for path in files:
        placed = list(_placed(read_ratings(path, groups, "changes"), spheroids, groups))
        if unplaced := [rating.where for rating, row in placed if not row]:
            raise UsageError(
                f"These ratings fit no spheroid of {results.folder}: {listed(unplaced, 5)}. "
                "Are they of other images?"
            )
        rows = [
            (s.image, int(s.spheroid), r.group, r.rater, r.time or now, s.key) for r, s in placed
        ]
        tables.append(pd.DataFrame(rows, columns=_COLUMNS))
    for path, table in zip(files, tables, strict=True):
        names = (f"{path.stem.lstrip('.~')}{f'_{n}' * (n > 1)}.csv" for n in count(1))
        target = next(free for name in names if not (free := results.corrections / name).exists())
        write_csv(target, table)
        _log.info("Keeping %d ratings as %s.", len(table), target)


def kept_ratings(results: Results, spheroids: pd.DataFrame, groups: Sequence[str]) -> Ratings:
    """Read `corrections/`. Of one rater's ratings of one spheroid, the latest counts."""
    files = sorted(results.corrections.glob("[!.~]*.[cC][sS][vV]"))
    ratings = [rating for path in files for rating in read_ratings(path, groups, "changes")]
    if loose := [rating.where for rating in ratings if not rating.key]:
        raise UsageError(
            f"{loose[0]} is tied to no spheroid. Move that file out of its folder, and give it to "
            "`report --ratings`."
        )
    by_row: dict[int, dict[str, str]] = defaultdict(dict)
    unplaced = []
    for rating, row in _placed(sorted(ratings, key=lambda each: each.time), spheroids, groups):
        if row:
            by_row[row.Index][rating.rater] = rating.group
        else:
            unplaced.append(rating.where)
    return Ratings(dict(by_row), unplaced)


def _placed(
    ratings: Iterable[Rating], spheroids: pd.DataFrame, groups: Sequence[str]
) -> Iterator[tuple[Rating, Any]]:
    """Yield each rating with its spheroid's row, or with None."""
    by_image, by_mark = defaultdict(list), defaultdict(list)
    for row in spheroids.dropna(subset="key").itertuples():
        by_image[folded(row.image)].append(row)
        by_mark[row.key.partition("_")[0]].append(row)
    for rating in ratings:
        if rating.group not in (*groups, REJECTED):
            raise UsageError(
                f"{rating.where}: '{rating.group}' is none of {listed(groups)} or {REJECTED}. "
                "Correct it, or name your own groups with `report --groups`."
            )
        named = by_image[folded(rating.image)]
        if rating.key:
            found = [row for row in by_mark[rating.key.partition("_")[0]] if rating.is_of(row.key)]
            # Copies of one file have one key.
            found = [row for row in found if row.image == rating.image] or found[:1]
        elif rating.spheroid:
            found = [row for row in named if row.spheroid == rating.spheroid]
        else:
            found = [row for row in named if not row.reason] or named
        if len(found) > 1:
            raise UsageError(f"{rating.where}: {rating.image} has several spheroids. Say which.")
        yield rating, found[0] if found else None
