"""The experiment's tables, rebuilt from the records and the sample sheet."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cartocell_bmz import columns
from cartocell_bmz.batch.design import ONE_CONDITION, Study
from cartocell_bmz.batch.records import Record
from cartocell_bmz.batch.settings import ReportSettings
from cartocell_bmz.measure import flags

MEASURED = ("cysts", "cells", "lumens", "edges")


Channels = dict[tuple[str, int], int]


def channel_numbers(layouts: Iterable[Sequence[str]]) -> Channels:
    """Number the channels of a whole experiment, so that a table's column never mixes two.

    Channels of one name are the same wherever a file has them. Unnamed ones go by their place.
    """
    keys = dict.fromkeys(key for names in layouts for key in _channel_keys(names))
    return {key: number for number, key in enumerate(keys, start=1)}


def _channel_keys(names: Sequence[str]) -> list[tuple[str, int]]:
    folded = [name.strip().casefold() for name in names]
    return [(name, folded[:place].count(name)) for place, name in enumerate(folded)]


def _renumbered(column: str, numbers: Sequence[int]) -> str:
    return re.sub(r"(?<![a-z])ch(\d+)_", lambda found: f"ch{numbers[int(found[1]) - 1]}_", column)


def build_tables(
    records: Iterable[Record], study: Study, settings: ReportSettings, channels: Channels
) -> dict[str, pd.DataFrame]:
    """Give `images`, `left_out` and the measured tables, with conditions in the sheet's order."""
    rows, channel_count = [], len(channels)
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in MEASURED}
    for record in records:
        numbers = [channels[key] for key in _channel_keys(record.channel_names)]
        named = ", ".join(
            f"{n} {name}".strip() for n, name in zip(numbers, record.channel_names, strict=True)
        )
        rows.append(_image_row(record, study, settings) | {"channels": named})
        for name, table in record.tables.items():
            if table["cyst"]:
                arrays = {
                    _renumbered(key, numbers): _as_array(values) for key, values in table.items()
                }
                parts[name].append(pd.DataFrame(arrays | {"image": record.image}))
    images = pd.DataFrame(rows)
    conditions = list(dict.fromkeys(row.values["condition"] for row in study.rows.values())) or [
        ONE_CONDITION
    ]
    images = images.sort_values(
        "condition", key=lambda c: c.map(conditions.index), kind="stable", ignore_index=True
    )
    by_image = images.set_index("image")

    tables = {"images": images}
    for name in MEASURED:
        table = pd.concat(parts.pop(name) or [pd.DataFrame(columns=["image", "cyst"])])
        table = table.sort_values(
            "image", key=by_image.index.get_indexer, kind="stable", ignore_index=True
        )
        tables[name] = columns.typed(
            name, table.copy().assign(condition="", cyst_status=""), channel_count
        )
    tables["images"] = columns.typed("images", images)
    cysts, cells = tables["cysts"], tables["cells"]
    # Records from before there were corrections lack these.
    cysts.fillna({"edited": 0, "review": ""}, inplace=True)
    cysts["status"] = flags.statuses(cysts, settings.keep)
    cells["cyst_status"] = of_own_cyst(cells, cysts, "status")
    _turn_over(cysts, cells, by_image.index[by_image["top"] == "first"])
    for name in ("images", "cysts", "cells"):
        # Turning over splits the table into a block per column, and a copy joins them again.
        table = tables[name] = tables[name].copy()
        table["condition"] = table["image"].map(by_image["condition"]).astype("string")
        extra = [column for column in study.sheet_columns.values() if column != "condition"]
        for offset, column in enumerate(extra, start=table.columns.get_loc("condition") + 1):
            table.insert(offset, column, table["image"].map(by_image[column]).astype("string"))
    return tables | {"left_out": _left_out(tables["images"], tables["cysts"], settings)}


def of_own_cyst(cells: pd.DataFrame, cysts: pd.DataFrame, column: str) -> Any:
    """Give each cell its cyst's value."""
    keys = ["image", "cyst"]
    return cells[keys].merge(cysts[[*keys, column]], how="left", on=keys)[column].array


def _as_array(values: list[Any]) -> Any:
    return values if str in map(type, values) else np.array(values, float)


def _image_row(record: Record, study: Study, settings: ReportSettings) -> dict[str, Any]:
    sheet = study.rows[record.image].values if study.rows else {"condition": ONE_CONDITION}
    tops = {
        "sheet": sheet.get("top", "").lower(),
        "option": settings.top,
        "file": record.top_in_file,
        "default": "last",
    }
    top_from = next(origin for origin, top in tops.items() if top)
    row: dict[str, Any] = {
        "image": record.image,
        "condition": sheet["condition"],
        "status": record.status,
        "reason": record.reason,
        "z_correction": record.settings.z_correction,
        "cell_size_um": record.cell_size_um,
        "cell_size_from": record.cell_size_from,
        "top": tops[top_from],
        "top_from": top_from,
        "notes": " ".join(record.notes),
        "source": record.source,
    }
    row |= {
        f"voxel_{a}_um": step for a, step in zip("zyx", record.voxel_size_um or (), strict=False)
    }
    if record.status == "ok":
        row |= {f"{noun}_count": count for noun, count in record.counts().items()}
        row["labels"] = "corrected/" * bool(record.made_from) + f"labels/{record.image}.tif"
    return row | {column: sheet[key] for key, column in study.sheet_columns.items()}


def _turn_over(cysts: pd.DataFrame, cells: pd.DataFrame, images: pd.Index) -> None:
    """Mirror what depends on the top, for the images whose top is their first slice."""
    turned = cells["image"].isin(images)
    cells.loc[turned, "elevation_deg"] *= -1
    cells.loc[turned, "z_position"] = 1 - cells.loc[turned, "z_position"]
    cysts.loc[cysts["image"].isin(images), cysts.columns.str.startswith("gradient_")] *= -1


def _left_out(images: pd.DataFrame, cysts: pd.DataFrame, settings: ReportSettings) -> pd.DataFrame:
    rows = []
    for condition, own in images.groupby("condition", sort=False):
        if failed := int((own["status"] == "failed").sum()):
            rows.append((condition, "failed image", failed, len(own)))
        found = cysts.loc[cysts["condition"] == condition, "flags"]
        gravest = [
            reason for each in found for reason in flags.reasons_to_exclude(each, settings.keep)[:1]
        ]
        rows += [
            (condition, flag, gravest.count(flag), len(found))
            for flag in flags.EXCLUDING
            if flag in gravest
        ]
    return pd.DataFrame(rows, columns=[column.name for column in columns.tables(0)["left_out"]])
