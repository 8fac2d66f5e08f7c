"""Which cysts and fields get maps, and of which features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from cartocell_bmz.core.flags import has_flag
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.report.content import CystReport, FigureEntry, PlannedDrawing
from cartocell_bmz.report.kinds import Kind
from cartocell_bmz.report.pictures.cyst_views import CystView
from cartocell_bmz.report.plots.field_maps import MappedField, field_sheet
from cartocell_bmz.report.plots.maps import MappedCyst, map_sheet
from cartocell_bmz.report.plots.selection import GROUP, GroupSelection, with_group

_CYSTS_PER_SHEET = 8
_FIELDS_PER_SHEET = 4
_MAX_SHEETS = 12

Mapped = TypeVar("Mapped", MappedCyst, MappedField)


class _Specimen(NamedTuple):
    """All that a map needs of one cyst or field."""

    title: str
    cells: pd.DataFrame
    view: str
    """Its `CystView` as JSON, since the pickle of a model differs from run to run."""
    image: pd.Series
    """The part of its row in the table of images that says how the stack lies."""


def map_drawings(
    content: CystReport, features: list[str], selection: GroupSelection
) -> Iterator[PlannedDrawing]:
    """Plan the sheets of maps: cysts from all sides, and then fields from above.

    Each drawing makes the sheets of a few cysts.
    """
    cysts = _in_map_order(content, selection)
    shown = content.rows_that(cysts, lambda kind: kind.is_round and kind.has_cells)
    surface = "basal surface" if content.kind.has_faces else "surface"
    caption = f"The {surface} of each cyst. The scale bar is for the three views from outside."
    draw = partial(_draw, _project, map_sheet)
    yield from _plan(content, features, shown, draw, "maps", _CYSTS_PER_SHEET, caption)

    shown, cells = (
        content.rows_that(table, lambda kind: not kind.is_round) for table in (cysts, content.cells)
    )
    caption = "Each field from above. A colour means the same in all of them."
    draw = partial(_draw, _look_down, partial(_field_sheet, cells.filter(features)))
    yield from _plan(content, features, shown, draw, "fields", _FIELDS_PER_SHEET, caption)


def _project(cyst: _Specimen) -> MappedCyst:
    labels = CystView.model_validate_json(cyst.view).labels()
    return MappedCyst.of(cyst.title, cyst.cells, labels, cyst.image)


def _look_down(field: _Specimen) -> MappedField:
    view = CystView.model_validate_json(field.view)
    assert view.pixel_um
    seen = view.labels()[-1 if field.image["top"] == "last" else 0]
    return MappedField(field.title, field.cells, seen, view.pixel_um)


def _field_sheet(
    all_cells: pd.DataFrame, feature: str, title: str, fields: Sequence[MappedField]
) -> Figure:
    return field_sheet(feature, title, fields, all_cells[feature])


def _in_map_order(content: CystReport, selection: GroupSelection) -> pd.DataFrame:
    """Interleave the groups that the plots show. Excluded cysts, and other groups, come last."""
    cysts = with_group(content, content.cysts[~has_flag(content.cysts, CystFlag.TOO_FEW_CELLS)])
    cysts = cysts[["image", "cyst", GROUP]].assign(
        left_out=cysts["status"] == "excluded",
        not_plotted=~cysts.index.isin(selection.rows(cysts).index),
    )
    rank = cysts.groupby([GROUP, "left_out", "not_plotted"], dropna=False).cumcount()
    return cysts.assign(rank=rank).sort_values(["left_out", "not_plotted", "rank"], kind="stable")


def _plan(
    content: CystReport,
    features: list[str],
    cysts: pd.DataFrame,
    draw: Callable[[list[_Specimen], dict[str, str]], Iterator[Figure]],
    name: str,
    per_sheet: int,
    caption: str,
) -> Iterator[PlannedDrawing]:
    """Share `cysts` out. After their first sheet, only height and the user's features get any."""
    kind = Kind.of_all(content.kinds[image] for image in cysts["image"])
    caption = f"{caption} {kind.on_patches}".strip()
    most = _MAX_SHEETS * per_sheet
    if len(cysts) > most:
        caption += f" The sheets show {most} of the {len(cysts):,} {kind.noun}s."
    on_every_sheet = {*content.mapped, content.usual_feature()}
    captioned: set[str] = set()
    specimens = list(_specimens(content, cysts.head(most), features))
    for number, start in enumerate(range(0, len(specimens), per_sheet), start=1):
        on_sheet = specimens[start : start + per_sheet]
        plan, titles = [], {}
        for feature in features:
            tables = [each.cells for each in on_sheet if _has_values(each.cells, feature)]
            if tables and (feature in on_every_sheet or feature not in captioned):
                own_caption = "" if feature in captioned else caption
                captioned.add(feature)
                entry = FigureEntry(f"{feature}_{name}_{number}", feature, own_caption)
                plan.append((entry, pd.concat(tables)[["image", "cyst", "cell", feature]]))
                titles[feature] = content.labels.feature(feature, with_unit=False)
        if plan:
            yield PlannedDrawing(plan, partial(draw, on_sheet, titles))


def _has_values(cells: pd.DataFrame, feature: str) -> bool:
    return bool(cells[feature].notna().any())


def _specimens(
    content: CystReport, cysts: pd.DataFrame, features: list[str]
) -> Iterator[_Specimen]:
    columns = dict.fromkeys(["image", "cyst", "cell", "labelled_volume_um3", *features])
    cells = content.cells.filter(columns)
    cell_rows = cells.groupby(["image", "cyst"]).indices
    images = content.images.set_index("image")[["top", "voxel_z_um", "z_correction"]]
    for _, cyst in cysts.iterrows():
        image, number = key = cyst["image"], cyst["cyst"]
        title = f"{image}, cyst {number}" if content.kinds[image].is_round else image
        if pd.notna(cyst[GROUP]):
            title = f"{cyst[GROUP]}: {title}"
        if cyst["left_out"]:
            title += " (excluded)"
        # The rows' numbers would change with a correction to any earlier image.
        own = cells.iloc[cell_rows[key]].reset_index(drop=True)
        yield _Specimen(title, own, content.views[key].model_dump_json(), images.loc[image])


def _draw(
    prepare: Callable[[_Specimen], Mapped],
    draw: Callable[[str, str, Sequence[Mapped]], Figure],
    specimens: Sequence[_Specimen],
    titles: Mapping[str, str],
) -> Iterator[Figure]:
    """Draw a sheet for each feature that has a title."""
    mapped = list(map(prepare, specimens))
    for feature, title in titles.items():
        yield draw(feature, title, [each for each in mapped if _has_values(each.cells, feature)])
