"""Telling from file names that a folder of planes holds several wells of a plate."""

import re
from collections import defaultdict
from collections.abc import Sequence

from cartocell_bmz.errors import CartoCellError, listed

_MOST_COLUMNS = 24
_OPERETTA = re.compile(r"r\d+c\d+f\d+p\d+", re.IGNORECASE)
# Names such as well_B3, r02c03, col_3, "B - 03" and W0001. Not well3, which is read as a position.
_NAMED_WELL = re.compile(
    r"well(?:[ _-]*[a-p][ _-]*|[ _-]+)\d+"
    r"|(?<![a-z])(?:r\d+[_-]?c\d+|(?:row|col|column)[ _-]?\d+|[a-p] - \d+|w\d{3,})",
    re.IGNORECASE,
)
# Names such as B03. Row P is left out, since p3 is read as a position.
_ROW_AND_COLUMN = re.compile(r"(?<![a-z\d])([a-o])(\d\d?)(?!\d|[a-z]+(?![a-z\d]))", re.IGNORECASE)
_PLANE_NUMBER = re.compile(r"(?<![a-z])(?:z|slice|plane)\d", re.IGNORECASE)


def refuse_wells(names: Sequence[str]) -> None:
    """Refuse files whose names differ by well, since wells could pass for planes or channels."""
    if operetta := next(filter(_OPERETTA.match, names), None):
        raise CartoCellError(
            f"{operetta} is named as in an Operetta or Opera plate, and --planes does not read "
            "plates. Export each field as one OME-TIFF stack."
        )
    if wells := _wells(names):
        raise CartoCellError(
            f"Its files seem to be of several wells ({listed(wells, 5)}), and --planes does not "
            "read plates. Give each stack a folder of its own. If these numbers count planes or "
            "channels, rename the files with z or ch before them."
        )


def _wells(names: Sequence[str]) -> list[str]:
    """List the well names in which the files differ."""
    for found in _by_place(_NAMED_WELL, names):
        if len(wells := sorted({match[0] for match in found})) > 1:
            return wells
    for found in _by_place(_ROW_AND_COLUMN, names):
        wells = sorted({match[0] for match in found})
        fits_a_plate = all(1 <= int(match[2]) <= _MOST_COLUMNS for match in found)
        if len(wells) > 1 and fits_a_plate and not _are_channels(found):
            return wells
    return []


def _by_place(pattern: re.Pattern[str], names: Sequence[str]) -> list[list[re.Match[str]]]:
    """Gather the first match of each name, then the second, and so on."""
    places = defaultdict(list)
    for name in names:
        for place, match in enumerate(pattern.finditer(name)):
            places[place].append(match)
    return list(places.values())


def _are_channels(found: Sequence[re.Match[str]]) -> bool:
    """Tell channels c1, c2 from the wells of row C."""
    if any(match[1] not in "Cc" for match in found):
        return False
    first = min(found, key=lambda match: int(match[2]))
    # Every instrument names the well before the plane.
    if _PLANE_NUMBER.search(first.string, 0, first.start()):
        return True
    # Fiji's Split Channels puts "C1-" before the name.
    is_from_fiji = re.match(r"C\d-", first.string) and first.start() == 0
    return bool(is_from_fiji) or (first[1] == "c" and int(first[2]) == 1)
