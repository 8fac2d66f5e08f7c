"""Tables out, safe to open in a spreadsheet."""

import csv
import io
from pathlib import Path

import pandas as pd

from cartocell_bmz.io.atomic import write_bytes

# The apostrophe is marked too, so that dropping one leading apostrophe always gives the text back.
_NEEDS_MARK = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_AT_ONCE = 20_000


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Save a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_as_text, table.columns))
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table.iloc[start : start + _ROWS_AT_ONCE]
        writer.writerows(zip(*(_fields(column) for _, column in rows.items()), strict=True))
    text = file.getvalue()
    # Excel garbles "µM" without the byte order mark, and some scripts trip over it.
    write_bytes(path, text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def _fields(column: pd.Series) -> list[object]:
    """Format a column, which `to_csv` takes three times as long over."""
    values = column.to_numpy(object, na_value=None).tolist()
    if column.dtype.kind == "f":
        return [None if value is None else f"{value:.7g}" for value in values]
    return values if column.dtype.kind in "iub" else list(map(_as_text, values))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_NEEDS_MARK) else value


def unmarked(text: str) -> str:
    """Undo the apostrophe that `write_csv` adds."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_NEEDS_MARK) else text
