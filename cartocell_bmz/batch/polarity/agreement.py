"""Setting ratings files side by side, spheroid by spheroid."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.names import folded
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.ratings import read_ratings
from cartocell_bmz.stats.agreement import consensus


def side_by_side(paths: Sequence[Path]) -> pd.DataFrame:
    """Give a column for each rater, and a row for each image and spheroid that any has rated."""
    files = [path / "polarity.csv" if path.is_dir() else path for path in paths]
    read = [read_ratings(path) for path in files]
    numbers: dict[str, set[int]] = {}
    for rating in (rating for ratings in read for rating in ratings if rating.spheroid):
        numbers.setdefault(folded(rating.image), set()).add(rating.spheroid or 1)
    stems = Counter(path.stem for path in files)
    names, columns = dict[str, str](), dict[str, dict[tuple[str, int], str]]()
    for place, (path, ratings) in enumerate(zip(files, read, strict=True), start=1):
        has_several = len({rating.rater for rating in ratings}) > 1
        title = path.stem if stems[path.stem] == 1 else f"{place}. {path.stem}"
        for rating in ratings:
            known = numbers.get(folded(rating.image), {1})
            if not rating.spheroid and len(known) > 1:
                raise UsageError(
                    f"{rating.where}: {rating.image} has several spheroids. Say which."
                )
            key = (
                names.setdefault(folded(rating.image), rating.image),
                rating.spheroid or min(known),
            )
            columns.setdefault(f"{title}: {rating.rater}" if has_several else title, {})[key] = (
                rating.group
            )
    table = pd.DataFrame(columns).rename_axis(["image", "spheroid"])
    if table.shape[1] < 2:
        raise UsageError("Give the ratings of at least two raters, or of one and a results folder.")
    if not (table.notna().sum(axis=1) > 1).any():
        raise UsageError(
            f"No spheroid is in more than one of {listed(files)}. Do the names differ?"
        )
    return table


def consensus_of(table: pd.DataFrame) -> pd.Series:
    """Give each spheroid's majority group; empty where there is none."""
    return table.apply(lambda row: consensus(list(row.dropna())) or "", axis=1)
