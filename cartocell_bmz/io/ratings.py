"""Tables that give each spheroid a group: saved ratings, typed ones, or `polarity.csv`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cartocell_bmz.errors import UsageError
from cartocell_bmz.io.images import is_image, stem_of
from cartocell_bmz.io.sheet import SheetRow, read_rows
from cartocell_bmz.polarity.columns import key_of
from cartocell_bmz.polarity.roles import GROUPS

REJECTED = "reject"

Take = Literal["all", "changes", "model"]
"""Every group as it stands, those that differ from the model's, or the model's."""

_SAME_PLACE_UM = 7
_OTHER_NAMES = {
    **dict.fromkeys(["file", "name", "image_name"], "image"),
    **dict.fromkeys(["rating", "class", "polarity", "polarity_group"], "group"),
}
_SPELLINGS = {
    **dict(zip(["1", "2", "3a", "3b"], GROUPS, strict=True)),
    **{key_of(group): group for group in GROUPS},
    "multilumen": "multi-lumen",
    "rejected": REJECTED,
    "x": REJECTED,
}


@dataclass(frozen=True)
class Rating:
    """One rater's word on one spheroid."""

    image: str
    spheroid: int | None
    group: str
    rater: str
    key: str
    """What ties a rating from the page to the very pixels that were shown."""
    time: str
    where: str
    """The file and the line, for messages."""

    def is_of(self, key: str) -> bool:
        """Say whether a key names the same pixels, and nearly the same place."""
        (mark, *place), (other_mark, *other_place) = self.key.split("_"), key.split("_")
        if mark != other_mark:
            return False
        return math.dist(map(int, place), map(int, other_place)) < _SAME_PLACE_UM


def group_named(text: str, known: Sequence[str] = ()) -> str:
    """Give a group's one spelling. The paper's 1, 2, 3a and 3b stand for its four groups."""
    spellings = _SPELLINGS | {key_of(group): group for group in known}
    return spellings.get(key_of(text.removesuffix(".0")), " ".join(text.casefold().split()))


def read_ratings(path: Path, known: Sequence[str] = (), take: Take = "all") -> list[Rating]:
    """Read the rows that have a group. `take` matters for `polarity.csv` and copies of it."""
    columns, rows = read_rows(path, ("image", "group"), "ratings file", _OTHER_NAMES)
    column = "model_group" if take == "model" else "group"
    if take == "changes" and "model_group" in columns:
        rows = [
            row
            for row in rows
            if group_named(row.values["group"], known) != row.values["model_group"]
        ]
    ratings: dict[tuple[str, int | None, str], Rating] = {}
    for row in (row for row in rows if row.values.get(column)):
        rating = _rating(path, row, group_named(row.values[column], known))
        first = ratings.setdefault((rating.image.casefold(), rating.spheroid, rating.rater), rating)
        if first.group != rating.group:
            raise UsageError(
                f"{rating.where} rates {rating.image} otherwise than an earlier line does. Keep "
                "one, or tell them apart by a column 'spheroid' or 'rater'."
            )
    if not ratings:
        raise UsageError(f"{path} holds no rating. Fill in, or change, its 'group' column.")
    return list(ratings.values())


def _rating(path: Path, row: SheetRow, group: str) -> Rating:
    values, where = row.values, f"{path}, line {row.line}"
    number = re.fullmatch(r"(\d*)(?:[.,]0+)?", values.get("spheroid", ""))
    if not number or not values["image"]:
        raise UsageError(f"{where} needs an image's name, and a whole number as its spheroid.")
    image, key = values["image"], values.get("key", "").casefold()
    if not re.fullmatch(r"(k[0-9a-f]{12}(_-?\d{1,9}){2})?", key):
        raise UsageError(f"{where}: its key is damaged. Empty that cell.")
    return Rating(
        image=stem_of(Path(image)) if is_image(Path(image)) else image,
        spheroid=int(number[1]) if number[1] else None,
        group=group,
        rater=" ".join(values.get("rater", "").casefold().split()) or path.stem,
        key=key,
        time=values.get("time", ""),
        where=where,
    )
