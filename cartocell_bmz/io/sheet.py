"""Sample sheets and other tables as people save them: CSV, TSV or xlsx. Every value stays text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.tables import unmarked

MAX_SHEET_BYTES = 20 * 2**20

_SEPARATORS = ",;\t|"
_OTHER_NAMES = {
    "filename": "file",
    "file_name": "file",
    **dict.fromkeys(
        ["culture", "rep", "replicates", "bio_rep", "biological_replicate"], "replicate"
    ),
    "channels": "channel",
}
_REQUIRED = ("file", "condition")
_COMMENT_WORDS = {
    f"{word}{plural}"
    for word in ("comment", "note", "remark", "description", "observation", "annotation", "memo")
    for plural in ("", "s")
}


class SheetRow(BaseModel):
    """One row's values by column name, and its line for messages."""

    line: int
    values: dict[str, str]


class Sheet(BaseModel):
    """A checked sample sheet."""

    origin: str
    columns: list[str]
    rows: list[SheetRow]
    taken_as: dict[str, str] = {}
    """For each column of ours that the sheet names otherwise, the header that it has there."""


def is_comment_column(key: str) -> bool:
    """Say whether a column, spelled by `column_key`, holds free text and no groups."""
    return bool(_COMMENT_WORDS.intersection(re.split(r"[\d_]+", key)))


def column_key(header: str) -> str:
    """Spell a column's name as the tables do: `Age (days)` becomes `age_days`."""
    key = re.sub(r"\W+", "_", header.casefold()).strip("_")
    return _OTHER_NAMES.get(key, key)


def read_sheet(path: Path) -> Sheet:
    """Read a sheet with the columns `file` and `condition`, wherever its header is."""
    columns, rows = read_rows(path, _REQUIRED, "sample sheet", {})
    if "replicate" in columns and not any(row.values["replicate"] for row in rows):
        columns.remove("replicate")
    sheet = Sheet(origin=str(path), columns=columns, rows=rows)
    for column in (*_REQUIRED, "replicate"):
        if column in columns:
            check_filled(sheet, column)
    return sheet


def read_rows(
    path: Path, required: Sequence[str], noun: str, other_names: Mapping[str, str]
) -> tuple[list[str], list[SheetRow]]:
    """Give the columns and rows of the table whose header has the `required` columns.

    One that the header lacks may go by one of its `other_names`.
    """
    if not path.is_file():
        raise UsageError(f"The {noun} {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise UsageError(f"{path} is over 20 MB, the limit for a {noun}.")
    try:
        grids = _workbook_grids(path) if zipfile.is_zipfile(path) else _text_grids(path)
        for grid in grids:
            for index, (_, cells) in enumerate(grid):
                own = [column_key(cell) for cell in cells]
                keys = [
                    key if other_names.get(key) in own else other_names.get(key, key) for key in own
                ]
                if set(required) <= set(keys):
                    body = [
                        row for row in grid[index + 1 :] if list(map(column_key, row[1])) != own
                    ]
                    return _checked(path, keys, body)
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise UsageError(f"{path} cannot be read ({error}). Save it as CSV or xlsx.") from error
    raise UsageError(
        f"{path} has no header row with the columns '{required[0]}' and '{required[1]}'. "
        "Add them, and save it as CSV or xlsx."
    )


_Grid = list[tuple[int, list[str]]]


def _text_grids(path: Path) -> Iterator[_Grid]:
    from charset_normalizer import from_path

    text = str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    for separator in _SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        yield [(reader.line_num, [unmarked(cell.strip()) for cell in cells]) for cells in reader]


def _workbook_grids(path: Path) -> Iterator[_Grid]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 10 * MAX_SHEET_BYTES:
            raise UsageError(f"{path} unpacks to over 200 MB, the limit for a table.")
    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True).worksheets:
        grid = [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
        for merged in sheet.merged_cells.ranges:
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        yield list(enumerate(grid, start=1))


def _as_shown(cell: Any) -> str:
    """Give a cell's text. A number keeps the decimals that its format shows, so 1.10 is not 1.1."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, int | float) and re.fullmatch(r"0\.0+", cell.number_format):
        shown = f"{cell.value:.{len(cell.number_format) - 2}f}"
        if float(shown) == cell.value:
            return shown
    return str(cell.value).strip().removesuffix(" 00:00:00")


def _checked(path: Path, keys: Sequence[str], body: _Grid) -> tuple[list[str], list[SheetRow]]:
    columns = [key for key in keys if key]
    if twice := sorted({key for key in columns if columns.count(key) > 1}):
        raise UsageError(f"{path} has the column '{twice[0]}' twice. Keep one.")
    rows = []
    for line, cells in body:
        if not any(cells):
            continue
        if any(cells[len(keys) :]):
            raise UsageError(
                f"{path}, line {line} has more values than the header has columns. "
                "Put quotes round any value that holds the separator."
            )
        values = dict.fromkeys(columns, "") | dict(zip(keys, cells, strict=False))
        rows.append(SheetRow(line=line, values={key: values[key] for key in columns}))
    return columns, rows


def check_filled(sheet: Sheet, column: str) -> None:
    """Refuse a column that has blanks, or that spells one group in two ways."""
    if blank := [row.line for row in sheet.rows if not row.values[column]]:
        raise UsageError(f"{sheet.origin}: fill in '{column}' on line {listed(blank)}.")
    spellings: dict[str, str] = {}
    for row in sheet.rows if column != "file" else []:
        value = row.values[column]
        first = spellings.setdefault(" ".join(value.casefold().split()), value)
        if first != value:
            raise UsageError(
                f"{sheet.origin}, line {row.line}: the {column} '{value}' differs from '{first}' "
                "only in letter case or spaces. Spell them alike, or make them clearly different."
            )
