"""Tables out, safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from cartocell_bmz.io.atomic import write_bytes

# The apostrophe is marked too, so that dropping one leading apostrophe always gives the text back.
_NEEDS_MARK = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Save a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    text = safe.to_csv(index=False, float_format="%.7g", lineterminator="\r\n")
    # Excel garbles "µM" without the byte order mark, and some scripts trip over it.
    write_bytes(path, text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_NEEDS_MARK) else value


def unmarked(text: str) -> str:
    """Undo the apostrophe that `write_csv` adds."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_NEEDS_MARK) else text
