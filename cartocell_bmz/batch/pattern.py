"""A sample sheet made from the names of folders and files."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.names import printable
from cartocell_bmz.batch.records import Planned
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.images import stem_of
from cartocell_bmz.io.sheet import Sheet, SheetRow, check_filled, column_key
from cartocell_bmz.io.source import Source

_log = logging.getLogger(__name__)


def sheet_from_pattern(pattern: str, images: Sequence[Planned]) -> Sheet:
    """Match a pattern such as `{condition}/{replicate}_*` against the end of each file's path."""
    pieces = re.split(r"\{([^{}]*)\}", pattern.replace("\\", "/"))
    columns = [column_key(name) for name in pieces[1::2]]
    if "condition" not in columns or len({"file", "", *columns}) < len(columns) + 2:
        raise UsageError(
            '--pattern needs {condition}, and each other name once, as in "{condition}/*".'
        )
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in pieces[::2]]
    expression = re.compile(f"(?:^|/){'([^/]+?)'.join(literals)}$", re.IGNORECASE)
    rows, unmatched = [], []
    for line, source in enumerate(dict.fromkeys(image.source for image in images), start=1):
        path = Path(source)
        found = expression.search(path.with_name(stem_of(path)).as_posix()) or expression.search(
            path.as_posix()
        )
        if found:
            rows.append(
                SheetRow(
                    line=line,
                    values={"file": source, **dict(zip(columns, found.groups(), strict=True))},
                )
            )
        else:
            unmatched.append(source)
    if unmatched:
        raise UsageError(f"--pattern {pattern} does not fit: {listed(unmatched)}.")
    sheet = Sheet(origin=f"--pattern {pattern}", columns=["file", *columns], rows=rows)
    for column in columns:
        check_filled(sheet, column)
        counts = Counter(row.values[column] for row in rows)
        _log.info(
            "%s, with files: %s.", column, listed(f"{name} ({n})" for name, n in counts.items())
        )
    return sheet


def draft_sheet(sources: Sequence[Source], folder: Path) -> pd.DataFrame:
    """Give a row per file and position, with sub-folders as condition and replicate."""
    root, rows = Path(os.path.abspath(folder if folder.is_dir() else folder.parent)), []  # noqa: PTH100
    for source in sources:
        inner = source.path.relative_to(root) if source.path != root else Path(root.name)
        condition, replicate, *_ = (*inner.parent.parts, "", "")
        rows.append((printable(inner.as_posix()), source.position or "", condition, replicate))
    table = pd.DataFrame(
        dict.fromkeys(rows).keys(), columns=["file", "position", "condition", "replicate"]
    )
    return table if any(source.position for source in sources) else table.drop(columns="position")
