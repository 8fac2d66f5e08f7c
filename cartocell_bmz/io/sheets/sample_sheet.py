"""Sample sheets: which file belongs to which condition and culture. Every value stays text."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.io.sheets.user_table import (
    PlateWell,
    SheetRow,
    UserTable,
    column_key,
    read_table,
)
from cartocell_bmz.io.sheets.voxel_columns import take_voxel_columns

ONE_CONDITION = "all"

COLUMN_SYNONYMS = {
    "file": (
        *("files", "file_names", "filenames", "file_path", "filepath", "path"),
        *("image", "images", "image_name", "image_file", "image_file_name", "image_path"),
    ),
    "condition": (
        *("conditions", "condition_name", "experimental_condition", "genotype"),
        *("treatment", "treatments", "treatment_name", "treatment_group"),
        *("group", "groups", "group_name", "experimental_group"),
    ),
    "channel": ("outline_channel", "outline_channels"),
}
COMPOUND_COLUMNS = (
    *("compound", "compounds", "compound_name", "compound_id"),
    *("drug", "drugs", "drug_name", "inhibitor"),
)
"""These give the condition too, but in a sample sheet only if no synonym of it does."""

_DOSE_COLUMN = re.compile(r"(?:.*_)?(?:dose|dosage|conc|concentration)s?(?:_.*)?")
REPLICATE_SYNONYM = re.compile(
    r"(?:(?:bio|biol|biological|independent|experimental)_?)?"
    r"(?:replicate|rep|repeat|experiment|exp|expt|culture)s?(?:_?(?:no|nr|num|number|id|name))?"
)
_NAMES_CULTURES = re.compile("bio|culture", re.IGNORECASE)
_COMMENT_WORDS = {
    f"{word}{plural}"
    for word in ("comment", "note", "remark", "description", "observation", "annotation", "memo")
    for plural in ("", "s")
}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")


class Sheet(BaseModel):
    """A checked sample sheet."""

    origin: str
    """The file or the `--pattern` that it came from, for messages."""
    columns: list[str]
    rows: list[SheetRow]
    taken_as: dict[str, str] = {}
    """The sheet's own header for each standard column that was found under a synonym."""
    unit_name: str = "culture"
    """What a `replicate` is. For a plate map that names none, it is `plate` or `well`."""
    empty_wells: list[PlateWell] = []
    """The imaged wells to which a plate map gives no condition. They have no row."""
    wells_with_only_a_dose: list[PlateWell] = []
    """Those among them that may have been left blank by mistake."""
    wells_with_no_image: list[PlateWell] = []
    """The wells that a plate map fills, and that were not imaged."""

    @property
    def is_plate_map(self) -> bool:
        """Whether its rows describe wells, and not files."""
        return any(row.well for row in self.rows)

    def cell_of(self, row: SheetRow, column: str) -> str:
        """Say where a value stands, for a message."""
        return row.cells.get(column) or f"{self.origin}, line {row.line}"

    @model_validator(mode="after")
    def _unify_replicate_spellings(self) -> Self:
        """Give replicates such as `1`, `01` and `1.0` the shortest of their spellings."""
        if "replicate" in self.columns:
            shortest: dict[str, str] = {}
            for name in sorted({row.values["replicate"] for row in self.rows}, key=_by_length):
                shortest.setdefault(with_plain_numbers(name), name)
            for row in self.rows:
                row.values["replicate"] = shortest[with_plain_numbers(row.values["replicate"])]
        return self


def is_comment_column(key: str) -> bool:
    """Say whether a column, spelled by `column_key`, holds free text and no groups."""
    return bool(_COMMENT_WORDS.intersection(re.split(r"[\d_]+", key)))


def is_dose_column(key: str) -> bool:
    """Say whether a column, spelled by `column_key`, is named as a dose or a concentration."""
    is_unit = key.endswith(("unit", "units"))
    return bool(_DOSE_COLUMN.fullmatch(key)) and not is_unit and not is_comment_column(key)


def read_sheet(path: Path, factors: Collection[str] = ()) -> Sheet:
    """Read and check a sample sheet.

    Parameters
    ----------
    path
        A CSV, TSV or xlsx file with the columns `file` and `condition`, or synonyms of them.
    factors
        The columns that the user groups by. These are never taken as the replicate or voxel size.

    Returns
    -------
    Sheet
        Its columns are spelled by `column_key`.
    """
    required = ("file", "condition")
    table = read_table(path, "sample sheet", required, COLUMN_SYNONYMS, COMPOUND_COLUMNS)
    return as_sheet(table, factors)


def as_sheet(table: UserTable, factors: Collection[str] = ()) -> Sheet:
    """Find the optional columns of a table that has `file` and `condition`, and check it."""
    reserved = {*map(column_key, factors), *filter(is_comment_column, table.headers)}
    _take_replicate_column(table, reserved)
    take_voxel_columns(table, reserved)
    table.log_columns()
    sheet = Sheet(
        origin=table.origin, columns=list(table.headers), rows=table.rows, taken_as=table.taken_as
    )
    for column in ("file", "condition", "replicate"):
        if column in sheet.columns:
            check_filled(sheet, column)
    return sheet


def _take_replicate_column(table: UserTable, reserved: set[str]) -> None:
    """Take a column such as `Experiment` as the culture. It stays under its own name too."""

    def values(key: str) -> set[str]:
        return {row.values[key] for row in table.rows} - {""}

    if "replicate" in table.headers and not values("replicate"):
        table.drop_column("replicate")
    # A column with one value throughout is a title, and tells no cultures apart.
    candidates = [
        key
        for key in table.headers.keys() - reserved
        if REPLICATE_SYNONYM.fullmatch(key) and len(values(key)) > 1
    ]
    if key := table.find_synonym("replicate", candidates):
        table.copy_column(key, "replicate")
    elif "replicate" in table.headers and not _NAMES_CULTURES.search(table.headers["replicate"]):
        # Beside `Experiment`, a plain `Replicate` often numbers the wells of one culture.
        for key in sorted(set(candidates) - {"replicate"}):
            pairs = {(row.values[key], row.values["replicate"]) for row in table.rows}
            if len(pairs) > min(len(values(key)), len(values("replicate"))):
                raise UsageError(
                    f"{table.origin}: either '{table.headers[key]}' or "
                    f"'{table.headers['replicate']}' could name the independent cultures. Call "
                    "that one 'Biological replicate', and the other 'well' or 'batch'."
                )


def check_filled(sheet: Sheet, column: str) -> None:
    """Refuse a column that has blanks or spreadsheet errors, or spells one group in two ways."""
    header = sheet.taken_as.get(column, column)
    blank = [row for row in sheet.rows if not row.values[column]]
    if wells := sorted({row.well.well for row in blank if row.well}):
        raise UsageError(
            f"{sheet.cell_of(blank[0], column)}: fill in '{header}' for {listed(wells)}."
        )
    if blank:
        content = listed(filter(None, blank[0].values.values()), 3)
        raise UsageError(
            f"{sheet.origin}: fill in '{header}' on line {listed(row.line for row in blank)}, or "
            f"delete the rows that are not images. Line {blank[0].line} holds: {content}."
        )
    spellings: dict[str, str] = {}
    for row in sheet.rows if column != "file" else []:
        value = row.values[column]
        if _SPREADSHEET_ERROR.fullmatch(value):
            raise UsageError(
                f"{sheet.cell_of(row, column)}: '{header}' holds the spreadsheet error {value}. "
                "Correct its formula, or type the value."
            )
        # A space matters only between digits: `5 mM` is `5mM`, but `1 2` is not `12`.
        unspaced = re.sub(r"(?<!\d) | (?!\d)", "", canonical_spelling(value))
        first = spellings.setdefault(with_plain_numbers(unspaced), value)
        if first != value:
            raise UsageError(
                f"{sheet.cell_of(row, column)}: the {column} '{value}' differs from '{first}' "
                "only in letter case, spaces or the way it is typed. Spell them alike, or make "
                "them clearly different."
            )


def canonical_spelling(name: str) -> str:
    """Spell a name without what may be a typing slip: case, width, extra spaces, a final stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def with_plain_numbers(name: str) -> str:
    """Spell each whole number one way: `01`, `1.0` and `R01` give `1`, `1` and `R1`.

    Other decimals stay, since `1.1` and `1.10` may be the first and the tenth of a series.
    """
    name = re.sub(r"(?<=\d),(?=\d)", ".", name)
    name = re.sub(r"^(\d+)\.0+$", r"\1", name)
    return re.sub(r"(?<!\d)(?<!\d\.)(?<!^\.)0+(?=\d)", "", name)


def _by_length(name: str) -> tuple[int, str]:
    return len(name), name
