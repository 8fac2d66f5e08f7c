"""Checking the report's settings against the sample sheet, before any work is done."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cartocell_bmz import columns
from cartocell_bmz.batch.records import Planned
from cartocell_bmz.batch.samples import SETTING_COLUMNS, match_rows
from cartocell_bmz.batch.settings import Settings
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.sheet import Sheet, SheetRow, check_filled, column_key
from cartocell_bmz.polarity import columns as polarity_columns
from cartocell_bmz.polarity.roles import GROUPS
from cartocell_bmz.stats.experiment import EXCLUDED_SHARE, PAPER_FEATURES, Design

ONE_CONDITION = "all"

_USUAL_FACTOR = re.compile(r"(age|days?|time_?point)(_.*)?")
_MOST_GROUPS = 24


@dataclass(frozen=True)
class Study:
    """The experiment's layout, and what the user asks of it."""

    rows: dict[str, SheetRow]
    """Each image's row of the sheet, in the sheet's order."""
    sheet_columns: dict[str, str]
    """The sheet's descriptive columns, each with its name in our tables."""
    design: Design
    mapped: list[str]
    """The cell features that the user wants maps of."""
    split_by: str
    unused_columns: list[str]


def plan_study(
    settings: Settings, sheet: Sheet | None, images: Sequence[Planned], channel_count: int
) -> Study:
    """Resolve names against the sheet and the tables, or say which one is wrong."""
    rows = match_rows(sheet, images) if sheet else {}
    declared = columns.tables(channel_count)
    taken = {column.name for name in ("images", "cysts", "cells") for column in declared[name]}
    if settings.task == "polarity":
        taken = {c.name for table in polarity_columns.tables(GROUPS).values() for c in table}
        taken = taken - {"replicate"} | {"key", "view", "rated_group", "was_trained_on", "lot"}
    taken = taken - {"condition"} | {"specimen", "group", "value", "band", "level", "unit"}
    described = [key for key in (sheet.columns if sheet else []) if key not in SETTING_COLUMNS]
    sheet_columns = {key: f"sheet_{key}" if key in taken else key for key in described}

    def values(key: str) -> list[str]:
        return list(dict.fromkeys(row.values[key] for row in rows.values()))

    def column(option: str, given: str, known: Sequence[str]) -> str:
        key = _resolved(option, column_key(given), known)
        if key in sheet_columns and len(values(key)) > _MOST_GROUPS:
            raise UsageError(f"{option}: '{key}' has over {_MOST_GROUPS} values. Choose another.")
        return key

    factor, others = None, [key for key in described if key not in ("condition", "replicate")]
    if settings.factor and settings.factor.lower() != "none":
        factor = column("--factor", settings.factor, others)
    elif not settings.factor:
        usual = [key for key in others if _USUAL_FACTOR.fullmatch(key) and len(values(key)) > 1]
        if len(usual) > 1:
            raise UsageError(
                f"Either of {listed(usual)} could be the second factor. Give --factor."
            )
        factor = column("--factor", usual[0], others) if usual else None
    if factor and sheet:
        check_filled(sheet, factor)
    split_by = column(
        "--split-by", settings.split_by or "condition", ["condition", "shape_class", *described]
    )
    conditions = values("condition") if sheet else [ONE_CONDITION]
    design = Design(
        features=(),
        control=_resolved("--control", settings.control, conditions) if settings.control else None,
        factor=sheet_columns[factor] if factor else None,
        unpaired=settings.unpaired,
        as_in_paper=settings.tests == "paper",
        quartiles=settings.quartiles,
    )

    of_cysts = [c.name for c in declared["cysts"] if c.dtype != "string" and c.name != "cyst"]
    of_cells = [name.removeprefix("mean_") for name in of_cysts if name.startswith("mean_")]
    primary = [
        _resolved("--primary", name, [*of_cysts, *of_cells, EXCLUDED_SHARE])
        for name in settings.primary
    ]
    primary = [
        name if name in of_cysts or name == EXCLUDED_SHARE else f"mean_{name}" for name in primary
    ]
    mapped = [name.partition("_")[2] for name in primary if name.startswith(("mean_", "gradient_"))]
    for name in settings.feature:
        mapped += PAPER_FEATURES if name == "paper" else [_resolved("--feature", name, of_cells)]
    design = replace(design, primary=list(dict.fromkeys(primary)))
    return Study(
        rows,
        sheet_columns,
        design,
        list(dict.fromkeys(mapped)),
        sheet_columns.get(split_by, split_by),
        [key for key in others if key != factor and 1 < len(values(key)) <= _MOST_GROUPS],
    )


def _resolved(option: str, given: str, known: Sequence[str]) -> str:
    """Find a name whatever its letter case, and with or without its unit."""
    for spelled in (given, *(f"{given}_{unit}" for unit in ("um", "um2", "um3"))):
        for name in known:
            if name.casefold() == spelled.casefold():
                return name
    known = list(dict.fromkeys(known))
    near = known if len(known) <= _MOST_GROUPS else difflib.get_close_matches(given, known, 6, 0.4)
    advice = (
        f"Choose from: {listed(near)}." if near else "See the sample sheet and docs/columns.md."
    )
    raise UsageError(f"{option}: there is no '{given}'. {advice}")
