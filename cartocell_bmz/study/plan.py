"""What is compared with what, from the sample sheet and the options."""

import difflib
import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.io.sheets.sample_sheet import (
    ONE_CONDITION,
    Sheet,
    check_filled,
    is_comment_column,
    is_dose_column,
)
from cartocell_bmz.io.sheets.user_table import SheetRow, column_key
from cartocell_bmz.settings.sections import ComparingSettings
from cartocell_bmz.stats.design import WELL, Design
from cartocell_bmz.study.dose_values import UNTREATED_NAME
from cartocell_bmz.study.doses import DosePlan, plan_doses
from cartocell_bmz.study.images import PlannedImage
from cartocell_bmz.study.plates import PLATE_COLUMNS, Plates, control_columns
from cartocell_bmz.study.sheet_rows import CHANNEL_COLUMNS, SETTING_COLUMNS, match_rows
from cartocell_bmz.study.times import TIME_COLUMNS, Times

_log = logging.getLogger(__name__)

_MOVIE_TIME = "movie_time"
_WORKING_COLUMNS = {"specimen", "group", "value", "band", "level", "unit", _MOVIE_TIME, WELL}
"""Those that the tests and the figures add to a table."""
_CONTROL_NAMES = (UNTREATED_NAME, re.compile(r"wt|wild.?type|vehicle|veh|dmso", re.IGNORECASE))
"""The surest first. Other solvents, such as ethanol, are as often a treatment."""
_USUAL_FACTOR = re.compile(r"(age|days?|time_?point)(_.*)?")
_CLOCK_COLUMN = re.compile(r"(?!.*exposure)(.*_)?(time|time_?point|hours?|elapsed|frame)(_.*)?")
_NUMBERED = re.compile(r"(\D*?)\s*(-?\d+(?:[.,]\d+)?(?:e-?\d+)?)\s*(\D*)")
_MOST_NAMES_LISTED = 24


@dataclass(frozen=True)
class Study:
    """The experiment's layout, and what the user asks of it."""

    rows: dict[str, SheetRow]
    """Each image's row of the sheet, in the sheet's order."""
    sheet_columns: dict[str, str]
    """The sheet's descriptive columns, each with its name in our tables."""
    design: Design
    conditions: list[str]
    """In the order of the images' rows in the tables. The design may put a likely control first."""
    unused_columns: list[str]
    """The sheet's columns that could be factors, and that no test takes account of."""
    times: Times | None
    """None if there are no movies."""
    plates: Plates | None = None
    """None if no image is of a well."""
    doses: DosePlan | None = None

    def sheet_values(self, image: str) -> Mapping[str, str]:
        """Give an image's row of the sheet, which has at least its `condition`."""
        return self.rows[image].values if self.rows else {"condition": ONE_CONDITION}

    def by_condition(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort a table's rows as `conditions` are."""
        return replace(self.design, orders={"condition": self.conditions}).in_order(
            table, "condition"
        )

    def grouping_column(self, option: str, given: str, others: Sequence[str]) -> str:
        """Find the column of our tables that an option names: the sheet's, a time, or `others`."""
        known = ["condition", *others, *self.sheet_columns]
        key = _grouping_column(option, given, known, self.sheet_columns, self.times)
        return self.sheet_columns.get(key, key)

    def with_sheet_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Fill in a table's `condition`, and add the sheet's other columns after it."""
        table = table.copy()
        position = table.columns.get_loc("condition")
        del table["condition"]
        rows = {image: self.sheet_values(image) for image in table["image"].unique()}
        for key, column in ({"condition": "condition"} | self.sheet_columns).items():
            values = table["image"].map({image: row[key] for image, row in rows.items()})
            table.insert(position, column, values.astype("string"))
            position += 1
        return table

    @property
    def cautions(self) -> list[str]:
        """What the comparisons of conditions had to assume or to leave aside."""
        found = []
        if self.times and self.times.untimed and self.times.stated["time_h"].notna().any():
            found.append(
                f"Some movies state no times ({listed(self.times.untimed, 3)}), so their frames "
                "were taken to be as far apart as those of the others."
            )
        if self.unused_columns:
            found.append(
                f"The tests take no account of the sheet's {listed(self.unused_columns)}. If that "
                "is spread unevenly over the conditions, give it to --factor."
            )
        return found if len(self.conditions) > 1 else []

    def with_wells_and_times(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add each image's plate, well and field, and its time. The sheet's own are left alone."""
        known = dict(self.plates.positions.items()) if self.plates else {}
        known |= {name: self.times.stated[name] for name in TIME_COLUMNS} if self.times else {}
        if not known or "image" not in table:
            return table
        table = table.copy()
        for name, by_image in reversed(known.items()):
            if name not in table and name not in self.sheet_columns:
                table.insert(table.columns.get_loc("image") + 1, name, table["image"].map(by_image))
        return table

    def for_comparing(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table the wells, and the times of movies, by which tests and figures group it."""
        if self.plates:
            table = table.assign(**{WELL: table["image"].map(self.plates.well_ids)})
        if not self.times:
            return table
        shared = self.times.shared
        columns = {name: shared[name] for name in shared if name not in self.sheet_columns}
        columns[_MOVIE_TIME] = shared[self.times.column_for("time")]
        return table.assign(**{name: table["image"].map(by) for name, by in columns.items()})


def plan_study(
    settings: ComparingSettings,
    sheet: Sheet | None,
    images: Sequence[PlannedImage],
    reserved: Collection[str],
) -> Study:
    """Work out what is compared with what, or say which option or column is wrong.

    Parameters
    ----------
    settings
        The options that name conditions and columns.
    sheet
        None if all images are one condition.
    images
        All of the run's.
    reserved
        The columns of the analysis's own tables. A sheet's column of such a name gets `sheet_`
        before it.
    """
    doses = _plan_doses(settings, sheet)
    sheet = doses.sheet if doses else sheet
    rows = match_rows(sheet, images) if sheet else {}
    images = [image for image in images if not sheet or image.image in rows]
    plates = Plates.of(images, sheet, rows)
    times = Times.of(images)
    taken = (
        set(reserved) - {"condition", "track", *PLATE_COLUMNS, *TIME_COLUMNS}
    ) | _WORKING_COLUMNS
    described = [key for key in (sheet.columns if sheet else []) if key not in SETTING_COLUMNS]
    sheet_columns = {key: f"sheet_{key}" if key in taken else key for key in described}
    values = {key: _in_order(key, [row.values[key] for row in rows.values()]) for key in described}
    orders = {"condition": [ONE_CONDITION]} | {sheet_columns[key]: values[key] for key in described}
    if doses:
        orders["condition"] = [name for name in doses.conditions if name in values["condition"]]
    if times and len(orders["condition"]) > 1:
        times.check_matchable()
    if times:
        in_time = {name: sorted(set(times.shared[name]), key=float) for name in times.shared}
        orders = in_time | {_MOVIE_TIME: in_time[times.column_for("time")]} | orders

    in_use = {"condition", "replicate", *(doses.columns if doses else ())}
    candidates = [key for key in described if key not in in_use]
    if not settings.factor:
        factor = _default_factor({key: values[key] for key in candidates}, rows.values())
    elif settings.factor.lower() != "none":
        factor = _grouping_column("--factor", settings.factor, candidates, described, times)
    else:
        factor = None
    if factor and sheet and factor in described:
        check_filled(sheet, factor)
    control = doses.control if doses else settings.control
    if not control and plates and sheet and sheet.is_plate_map:
        control = plates.negative_condition(rows)
    control = control and resolve_name("--control", control, orders["condition"])
    conditions = orders["condition"]
    if not control:
        # Effects are stated against the earlier of two conditions.
        orders["condition"] = sorted(conditions, key=_likeness_to_a_control, reverse=True)
    unit_name = sheet.unit_name if sheet else "culture"
    time_column = factor if factor and factor not in described else _MOVIE_TIME
    design = Design(
        features=(),
        control=control or None,
        factor=sheet_columns.get(factor, factor) if factor else None,
        unpaired=settings.unpaired or unit_name == "well",
        unit_name=unit_name,
        as_in_paper=settings.tests == "paper",
        time=time_column if times else None,
        orders=orders,
    )
    taken_as = sheet.taken_as if sheet else {}
    accounted_for = {factor, "movie", "monolayer", *CHANNEL_COLUMNS}
    accounted_for |= {column_key(taken_as.get(key, key)) for key in ("condition", "replicate")}
    if plates:
        accounted_for |= {*PLATE_COLUMNS, *control_columns(list(rows.values()))}
    unused_columns = [
        key
        for key in candidates
        if key not in accounted_for
        and 1 < len(values[key]) <= _MOST_NAMES_LISTED
        and not is_comment_column(key)
    ]
    return Study(rows, sheet_columns, design, conditions, unused_columns, times, plates, doses)


def _likeness_to_a_control(condition: str) -> list[bool]:
    return [bool(name.fullmatch(condition)) for name in _CONTROL_NAMES]


def _plan_doses(settings: ComparingSettings, sheet: Sheet | None) -> DosePlan | None:
    """Plan the series of `--dose`. A plate map's doses need no option, lest they be pooled."""
    column = settings.dose
    if not column and sheet and sheet.is_plate_map:
        factors = set(map(column_key, settings.grouping_columns))
        found = [key for key in sheet.columns if key not in factors and _has_series(sheet, key)]
        if len(found) > 1:
            raise UsageError(f"Either of {listed(found)} could be the dose. Give --dose.")
        column = found[0] if found else None
    if not column or column.casefold() == "none":
        return None
    return plan_doses(sheet, settings.model_copy(update={"dose": column}))


def _has_series(sheet: Sheet, key: str) -> bool:
    """Say whether a column is named as a dose, and has several numbers for one condition."""
    pairs = {(row.values["condition"], row.values[key]) for row in sheet.rows}
    conditions = [condition for condition, text in pairs if re.match(r"[.,]?\d", text)]
    return is_dose_column(key) and len(conditions) > len(set(conditions))


def _grouping_column(
    option: str, given: str, known: Sequence[str], described: Collection[str], times: Times | None
) -> str:
    """Find the column that an option names: one of those `known`, or a movie's time."""
    key = column_key(given)
    if key not in described and key in ("time", *TIME_COLUMNS):
        return _time_column(option, key, times, described)
    return resolve_name(option, key, [*known, *(times.shared if times else [])])


def _in_order(column: str, values: Sequence[str]) -> list[str]:
    """Sort numbers, such as `4 d` and `10 d`, as numbers. Text keeps the sheet's order.

    `day 4` is a number too, but not as a condition, where `clone 7` may well be the control.
    """
    values = list(dict.fromkeys(values))
    parts = {value: _NUMBERED.fullmatch(value.casefold()) for value in values if value}
    numbers = {value: float(part[2].replace(",", ".")) for value, part in parts.items() if part}
    words = {(part[1], part[3].removesuffix("s")) for part in parts.values() if part}
    if len(numbers) < len(parts) or len(words) != 1 or (column == "condition" and min(words)[0]):
        return values
    return sorted(values, key=lambda value: numbers.get(value, math.inf))


def _default_factor(values: Mapping[str, Sequence[str]], rows: Collection[SheetRow]) -> str | None:
    """Find the sheet's column of ages or times, among those that have these `values`."""
    varying = [key for key in values if len(values[key]) > 1]
    usual = [key for key in varying if _USUAL_FACTOR.fullmatch(key)]
    if len(usual) > 1:
        raise UsageError(f"Either of {listed(usual)} could be the second factor. Give --factor.")
    clocks = (key for key in varying if _CLOCK_COLUMN.fullmatch(key) and _is_schedule(key, rows))
    return usual[0] if usual else next(clocks, None)


def _is_schedule(column: str, rows: Collection[SheetRow]) -> bool:
    """Tell planned times from a note of when each image was taken: conditions share the former."""
    conditions_at, times_of = defaultdict(set), defaultdict(set)
    for row in rows:
        conditions_at[row.values[column]].add(row.values["condition"])
        times_of[row.values["condition"]].add(row.values[column])
    shared = {time for time, conditions in conditions_at.items() if len(conditions) > 1}
    return "" not in conditions_at and any(
        len(own & shared) > len(own) / 2 for own in times_of.values()
    )


def _time_column(option: str, wanted: str, times: Times | None, described: Collection[str]) -> str:
    """Give the column of the movies' times that answers to `time`, `time_point` or `time_h`."""
    if not times:
        raise UsageError(
            f"{option}: no image is a frame of a movie, and the sample sheet has no column "
            f"'{wanted}'. Add one."
        )
    found = times.column_for(wanted)
    if wanted == "time_h" != found:
        raise UsageError(f"{option}: not every movie states its times. Give time_point.")
    if wanted == "time_point" != found:
        _log.info("The movies' frames are not equally far apart, so %s takes time_h.", option)
    return _MOVIE_TIME if found in described else found


def resolve_name(option: str, given: str, known: Sequence[str]) -> str:
    """Find a name whatever its letter case, and with or without its unit."""
    for spelled in (given, *(f"{given}_{unit}" for unit in ("um", "um2", "um3"))):
        for name in known:
            if name.casefold() == spelled.casefold():
                return name
    known = list(dict.fromkeys(known))
    near = (
        known
        if len(known) <= _MOST_NAMES_LISTED
        else difflib.get_close_matches(given, known, 6, 0.4)
    )
    advice = (
        f"Choose from: {listed(near)}." if near else "See the sample sheet and docs/columns.md."
    )
    raise UsageError(f"{option}: there is no '{given}'. {advice}")
