"""A sample sheet made by laying a plate map over the images' wells."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.io.sheets.plate_grids import MapValue
from cartocell_bmz.io.sheets.plate_map import CONDITION_VARIABLES, MapVariable, read_plate_map
from cartocell_bmz.io.sheets.sample_sheet import (
    ONE_CONDITION,
    REPLICATE_SYNONYM,
    Sheet,
    as_sheet,
    is_comment_column,
    is_dose_column,
)
from cartocell_bmz.io.sheets.user_table import PlateWell, SheetRow, UserTable, column_key
from cartocell_bmz.study.images import PlannedImage
from cartocell_bmz.study.plates import control_columns, list_wells, wells_of
from cartocell_bmz.study.sheet_rows import CHANNEL_COLUMNS, SETTING_COLUMNS

_log = logging.getLogger(__name__)

_WORDS_FOR_EMPTY = {"", "empty", "blank", "unused", "n/a", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_HARMONY_MEASUREMENT = re.compile(r"__\d{4}-\d\d-\d\dT.*-Measurement.*")

_Described = dict[PlateWell, dict[str, MapValue]]
"""What the map says of each well of each plate, by variable."""


def sheet_from_plate_map(
    path: Path,
    images: Sequence[PlannedImage],
    factors: Collection[str] = (),
    *,
    may_have_more: bool = False,
) -> Sheet:
    """Make a sample sheet with a row for each well that was imaged and is not empty.

    Parameters
    ----------
    path
        The plate map.
    images
        The run's images. Each must be of a well that the map has, if only as a blank.
    factors
        As for `read_sheet`.
    may_have_more
        Whether filled wells with no image are only warned of even if imaged wells are empty, as
        when images have left a run. Otherwise the two together mean that the map may be shifted.

    Returns
    -------
    Sheet
        Its `replicate` is the map's own, or else the plate, or on a single plate the well.
    """
    imaged = list(dict.fromkeys(wells_of(images, path).values()))
    plates = list(dict.fromkeys(plate for plate, _ in imaged))
    variables = _with_lone_plate_renamed(read_plate_map(path, plates), plates, path)
    if named := [plate for plate in plates if any(each.plate == plate for each in variables)]:
        _log.info("%s has a map of its own for %s.", path, listed(named))
    elif len(plates) > 1:
        _log.info("%s names no plate, so it holds for all of %s.", path, listed(plates))
    headers: dict[str, str] = {}
    for variable in variables:
        headers.setdefault(column_key(variable.header), variable.header)
    described = _by_well(variables, plates)
    table = UserTable(str(path), headers, [_as_row(*each, headers) for each in described.items()])
    _take_condition_column(table, factors)

    filled = {row.well: row for row in table.rows if row.well and not _is_empty(row)}
    are_imaged = set(imaged)
    empty_rows = [row for row in table.rows if row.well in are_imaged and row.well not in filled]
    not_imaged = [well for well in filled if well not in are_imaged]
    problems = _wells_not_reached(described, imaged, variables)
    # A shifted map fills wells on one side of the imaged ones, and misses some on the other.
    spare = _spare_wells(variables, not_imaged, imaged)
    may_be_shifted = empty_rows and any(plate in ("", *plates) for plate, _ in spare)
    if spare and (problems or (may_be_shifted and not may_have_more)):
        problems.insert(0, _no_image_sentence(spare, plates))
        if empty := [row.well for row in empty_rows if row.well]:
            problems.append(f"It leaves imaged wells empty: {list_wells(empty, len(plates) > 1)}.")
    if problems:
        raise UsageError(
            f"{path} does not fit the images. {' '.join(problems)} Check that the map is not "
            "shifted, and write 'empty' for each well that has no image or is to be left out."
        )
    if not_imaged:
        _log.warning("%s: %s", path, _no_image_sentence(not_imaged, plates))
    table.rows = [row for well, row in filled.items() if well in are_imaged]
    if not table.rows:
        raise UsageError(f"{path} gives no imaged well a condition. Fill it in.")
    sheet = _with_unit(as_sheet(table, factors))
    sheet.empty_wells = [row.well for row in empty_rows if row.well]
    sheet.wells_with_no_image = not_imaged
    doses = list(filter(is_dose_column, headers))
    sheet.wells_with_only_a_dose = [
        row.well
        for row in empty_rows
        if row.well and not row.values["condition"] and not all(_is_blank(row, k) for k in doses)
    ]
    return sheet


def _with_lone_plate_renamed(
    variables: list[MapVariable], plates: Sequence[str], path: Path
) -> list[MapVariable]:
    """Let a map of one plate serve the only plate there is, whatever each calls it."""
    named = {variable.plate for variable in variables} - {None}
    if len(named) != 1 or len(plates) != 1 or named == set(plates):
        return variables
    _log.warning("%s: taking its plate '%s' for the images' '%s'.", path, *named, *plates)
    return [replace(variable, plate=None) for variable in variables]


def _by_well(variables: Sequence[MapVariable], plates: Sequence[str]) -> _Described:
    """Gather the variables by well, and refuse a well that is given two values of one."""
    described: _Described = defaultdict(dict)
    for variable in variables:
        key = column_key(variable.header)
        for plate in plates if variable.plate is None else [variable.plate]:
            for well, value in variable.values.items():
                first = described[PlateWell(plate, well)].setdefault(key, value)
                if first.text != value.text:
                    raise UsageError(
                        f"{value.place} has '{value.text}' as its {variable.header}, but "
                        f"{first.place} has '{first.text}'. Keep one. If they are of two plates, "
                        "name each plate in a title above its grids, as its worksheet or in a "
                        f"column 'plate'. The images' plates are: {listed(plates)}."
                    )
    return dict(described)


def _as_row(well: PlateWell, values: Mapping[str, MapValue], keys: Iterable[str]) -> SheetRow:
    return SheetRow(
        line=next(iter(values.values())).line,
        values={key: values[key].text if key in values else "" for key in keys},
        well=well,
        cells={key: value.place for key, value in values.items()},
    )


def _take_condition_column(table: UserTable, factors: Collection[str]) -> None:
    """Find the variable that is compared. It stays under its own name too."""
    if "condition" in table.headers:
        return
    reserved = {*map(column_key, factors), *SETTING_COLUMNS, *CHANNEL_COLUMNS, "plate", "field"}
    candidates = [
        key
        for key in table.headers
        if key not in reserved
        and not (is_dose_column(key) or is_comment_column(key) or REPLICATE_SYNONYM.fullmatch(key))
    ]
    usual = [key for key in candidates if key in CONDITION_VARIABLES]
    others = [key for key in candidates if key not in control_columns(table.rows)]
    candidates = usual or others or candidates
    doses = list(filter(is_dose_column, table.headers))
    if len(candidates) > 1 or not (candidates or doses):
        raise UsageError(
            f"{table.origin}: it is not clear which of its variables is compared "
            f"({listed(table.headers[key] for key in candidates or table.headers)}). Call that "
            "one 'condition', or give the other to --factor."
        )
    table.copy_column((candidates or doses)[0], "condition")
    if not candidates:
        table.headers["condition"] = "condition"
        for row in table.rows:
            row.values["condition"] = "" if _is_empty(row) else ONE_CONDITION


def _is_blank(row: SheetRow, key: str) -> bool:
    return row.values[key].casefold() in _WORDS_FOR_EMPTY


def _is_empty(row: SheetRow) -> bool:
    return _is_blank(row, "condition")


def _spare_wells(
    variables: Sequence[MapVariable], not_imaged: Sequence[PlateWell], imaged: Sequence[PlateWell]
) -> Sequence[PlateWell]:
    """Give the wells that may show a shift. In a map of all plates, those that no plate has."""
    if any(variable.plate for variable in variables):
        return not_imaged
    names = {well for _, well in imaged}
    return [PlateWell("", well) for _, well in not_imaged if well not in names]


def _no_image_sentence(wells: Sequence[PlateWell], plates: Sequence[str]) -> str:
    has_other_plate = any(plate and plate not in plates for plate, _ in wells)
    names = list_wells(wells, has_other_plate or len(plates) > 1)
    ending = f" The images' plates are: {listed(plates)}." if has_other_plate else ""
    return f"It fills wells that have no image: {names}.{ending}"


def _wells_not_reached(
    described: _Described,
    imaged: Sequence[PlateWell],
    variables: Sequence[MapVariable],
) -> list[str]:
    """Say which imaged wells lie outside the map, or outside one variable's grid."""
    has_several_plates = len({plate for plate, _ in imaged}) > 1
    lacking = {"cell or row": [well for well in imaged if well not in described]}
    for key in dict.fromkeys(column_key(variable.header) for variable in variables):
        if key != "plate" and not is_comment_column(key):
            lacking[f"'{key}'"] = [
                well
                for well in imaged
                if well in described
                and key not in described[well]
                and _has_any_value(described[well])
            ]
    return [
        f"It has no {what} for these imaged wells: {list_wells(wells, has_several_plates)}."
        for what, wells in lacking.items()
        if wells
    ]


def _has_any_value(values: Mapping[str, MapValue]) -> bool:
    return any(value.text.casefold() not in _WORDS_FOR_EMPTY for value in values.values())


def _refuse_one_plate_as_several(plates: Collection[str]) -> None:
    """Harmony names a folder for its plate and the time. A plate's name may be used again, too."""
    for name, own in groupby(sorted(plates), lambda plate: _HARMONY_MEASUREMENT.sub("", plate)):
        if len(measurements := list(own)) > 1:
            raise UsageError(
                f"{listed(measurements, 3)} may be one plate, {name}, that was measured several "
                "times. Add `replicate` to the plate map: the same value for one plate, and "
                "different values for different plates."
            )


def _with_unit(sheet: Sheet) -> Sheet:
    """Say what the tests count. Wells of one plate are no cultures, so they come last."""
    plates = {row.well.plate for row in sheet.rows if row.well}
    replicates = {row.values["replicate"] for row in sheet.rows if "replicate" in row.values}
    if len(replicates) > 1 or (replicates and len(plates) > 1):
        return sheet
    _refuse_one_plate_as_several(plates)
    sheet.unit_name = "plate" if len(plates) > 1 else "well"
    if not replicates:
        sheet.columns.insert(sheet.columns.index("condition") + 1, "replicate")
    for row in sheet.rows:
        row.values["replicate"] = getattr(row.well, sheet.unit_name)
    return sheet
