"""All the tests of one experiment, corrected by family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cartocell_bmz import columns
from cartocell_bmz.grid import Array
from cartocell_bmz.stats import inference
from cartocell_bmz.stats.cartography import (
    BANDS,
    ELEVATION_BINS,
    POSITION_BINS,
    binned,
    mapped_cells,
)
from cartocell_bmz.stats.inference import Finding
from cartocell_bmz.stats.nested import Units, compare, contrasts, interaction, unit_means

EXCLUDED_SHARE = "excluded_share"
SHARE_OF = "share_of_"
"""Starts the name of a feature that is 1 for the members of a group, and 0 for the rest."""
PAPER_FEATURES = (
    *("height_um", "apical_area_um2", "basal_area_um2", "volume_um3"),
    *("surface_area_um2", "solidity", "aspect_ratio"),
)
_CYST_FEATURES = (
    *("cell_count", "tissue_volume_um3", "lumen_volume_um3", "lumen_fraction"),
    *("tissue_aspect_ratio", "tissue_solidity", "surface_ratio"),
    *("mean_lateral_area_um2", "mean_lateral_neighbours", "mean_scutoid"),
)
_TESTED_PER_CHANNEL = ("mean_intensity", "polarity")
_GRADIENTS = ("height_um", "apical_area_um2", "basal_area_um2", "volume_um3", "scutoid")
_KEYS = ["feature", "group_a", "group_b", "within", "family"]

Row = dict[str, Any]


@dataclass(frozen=True)
class Design:
    """What is compared with what. Features are columns of the cysts' table."""

    features: Sequence[str]
    primary: Sequence[str] = ()
    control: str | None = None
    factor: str | None = None
    unpaired: bool = False
    as_in_paper: bool = False
    quartiles: bool = False


def usual_features(cysts: pd.DataFrame, mapped: Sequence[str] = ()) -> list[str]:
    """List what is tested unasked, with the means and gradients of the `mapped` cell features."""
    channels = [
        name
        for name in cysts
        if name.startswith("mean_ch") and name.split("_", 2)[2] in _TESTED_PER_CHANNEL
    ]
    means = [f"mean_{name}" for name in (*PAPER_FEATURES, *mapped)]
    gradients = [f"gradient_{name}" for name in (*_GRADIENTS, *mapped)]
    return list(dict.fromkeys([*means, *_CYST_FEATURES, *channels, *gradients, EXCLUDED_SHARE]))


def unit_of(cysts: pd.DataFrame, design: Design) -> str:
    """Name the highest level that the table gives."""
    return "culture" if "replicate" in cysts and not design.as_in_paper else "cyst"


def run_tests(
    cysts: pd.DataFrame, design: Design, cells: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Give the table of `tests.csv`.

    `cysts` has `condition`, `status` and the features; optionally `replicate`, the design's factor,
    and `specimen`, which is equal for rows that are not independent. The paper's tests for trend
    need `cells`.
    """
    table = _corrected(cysts, design, cells, ("ok", "flagged"))
    if (cysts["status"] == "flagged").any() and len(table):
        strict = _corrected(cysts, design, cells, ("ok",))[[*_KEYS, "p_adjusted"]]
        table = table.merge(strict, how="left", on=_KEYS, suffixes=("", "_unflagged"))
    else:
        table["p_adjusted_unflagged"] = table["p_adjusted"]
    return columns.typed("tests", table)


def _corrected(
    cysts: pd.DataFrame, design: Design, cells: pd.DataFrame | None, statuses: Sequence[str]
) -> pd.DataFrame:
    rows = list(_group_rows(cysts, design, statuses)) if len(cysts) else []
    if design.as_in_paper and cells is not None:
        rows += _trend_rows(cells[cells["cyst_status"].isin(statuses)], design)
    table = pd.DataFrame(rows, columns=[*_KEYS, "unit", *Finding.__dataclass_fields__])
    table["p_adjusted"] = np.nan
    for family, tested in table.dropna(subset="p").groupby("family"):
        adjust = inference.holm if family == "primary" else inference.benjamini_hochberg
        table.loc[tested.index, "p_adjusted"] = adjust(tested["p"].to_numpy(float))
    # A percentage of a slope, or of nothing, says nothing.
    scaled = (
        (table["mean_a"] > 0)
        & (table["group_b"] != "")
        & (table["family"] != "interaction")
        & ~table["feature"].astype(str).str.startswith("gradient_")
    )
    table["effect_percent"] = 100 * table["effect"] / table["mean_a"].where(scaled)
    return table.sort_values("family", key=lambda family: family != "primary", kind="stable")


def is_excluded(cysts: pd.DataFrame) -> Array:
    """Give 1 for an excluded cyst and 0 for the others; NaN for debris, which is no cyst."""
    is_debris = cysts["flags"].str.contains("too_few_cells") if "flags" in cysts else False
    return np.where(is_debris, np.nan, cysts["status"] == "excluded")


def _units(cysts: pd.DataFrame, design: Design, statuses: Sequence[str]) -> Units:
    specimen = (
        cysts["specimen"] if "specimen" in cysts else pd.Series(range(len(cysts)), cysts.index)
    )
    unit = cysts["replicate"] if unit_of(cysts, design) == "culture" else specimen
    if design.unpaired:
        unit = pd.Series(list(zip(cysts["condition"], unit, strict=True)), cysts.index)
    level = cysts[design.factor] if design.factor else ""
    keys = pd.DataFrame(
        {"condition": cysts["condition"], "level": level, "unit": unit, "specimen": specimen}
    )
    names = list(dict.fromkeys([*design.primary, *design.features]))
    values = (
        cysts.reindex(columns=names).astype(float).where(cysts["status"].isin(statuses), axis=0)
    )
    if "cell_count" in names and "flags" in cysts:
        values.loc[cysts["flags"].str.contains("cut_by_edge"), "cell_count"] = np.nan
    if EXCLUDED_SHARE in names:
        values[EXCLUDED_SHARE] = is_excluded(cysts)
    return Units.of(keys, values)


def _group_rows(cysts: pd.DataFrame, design: Design, statuses: Sequence[str]) -> Iterator[Row]:
    units, unit = _units(cysts, design, statuses), unit_of(cysts, design)
    conditions, levels = units.conditions, units.levels

    def row(
        feature: str, family: str, names: Sequence[str], found: Finding, within: str = ""
    ) -> Row:
        keys = [feature, *names, within, family]
        return dict(zip(_KEYS, keys, strict=True)) | {"unit": unit} | vars(found)

    def test(feature: str, a: Any, b: Any) -> Finding:
        """Compare two parts of a feature's (condition, level, unit) array, given their indices."""
        cube = units.means[feature]
        if feature == EXCLUDED_SHARE or feature.startswith(SHARE_OF):
            floor = _sampling_error(*((cube[part], units.counts[part]) for part in (a, b)))
            return compare(cube[a], cube[b], is_share=unit == "cyst", least_error=floor)
        if design.as_in_paper:
            return inference.papers_choice(unit_means(cube[a]), unit_means(cube[b]))
        return compare(cube[a], cube[b])

    for feature, cube in units.means.items():
        family = "primary" if feature in design.primary else "features"
        for a, b in contrasts(conditions, design.control):
            names = conditions[a], conditions[b]
            yield row(feature, family, names, test(feature, a, b))
            for k, level in enumerate(levels if len(levels) > 1 else []):
                yield row(
                    feature,
                    f"within {design.factor}",
                    names,
                    test(feature, (a, [k]), (b, [k])),
                    level,
                )
            for first, later in contrasts(levels, levels[0]):
                found = interaction(cube[a, [first, later]], cube[b, [first, later]])
                yield row(
                    feature, "interaction", names, found, f"{levels[later]} against {levels[first]}"
                )
        for a, b in contrasts(levels, None):
            found = test(feature, np.s_[:, a], np.s_[:, b])
            yield row(feature, f"between {design.factor}", (levels[a], levels[b]), found)
        if feature.startswith("gradient_"):
            for condition, table in zip(conditions, cube, strict=True):
                yield row(
                    feature, "gradients", (condition, ""), inference.one_sample_t(unit_means(table))
                )


def _sampling_error(*groups: tuple[Array, Array]) -> float:
    """Give the error that counting so few cysts puts on a difference of shares (Agresti and Caffo).

    Without it, none against all excluded in every culture would have no error, and so no test.
    """
    counted = [(np.nansum(shares * counts), np.nansum(counts)) for shares, counts in groups]
    if not any(ones for ones, _ in counted):
        return 0
    return float(np.sqrt(sum((ones + 1) * (n - ones + 1) / (n + 2) ** 3 for ones, n in counted)))


def _trend_rows(cells: pd.DataFrame, design: Design) -> Iterator[Row]:
    """The paper's tests along ordered bins. They count every cell as independent."""

    def row(feature: str, a: str, b: str, found: Finding) -> Row:
        return (
            dict(zip(_KEYS, [feature, a, b, "", "trends"], strict=True))
            | {"unit": "cell"}
            | vars(found)
        )

    conditions = list(cells["condition"].unique())
    for condition, own in cells.dropna(subset=["scutoid", "z_position", "xy_position"]).groupby(
        "condition"
    ):
        for axis in ("z_position", "xy_position"):
            found = inference.chi_square_trend(
                binned(own[axis], POSITION_BINS), own["scutoid"].to_numpy(int) == 1
            )
            yield row(f"scutoid over {axis}", str(condition), "", found)
    if design.control is not None and design.control not in conditions:
        return
    for feature in PAPER_FEATURES:
        mapped = mapped_cells(cells, feature, "condition", quartiles=design.quartiles)
        for a, b in contrasts(conditions, design.control):
            for band, name in enumerate(BANDS):
                own = mapped[
                    mapped["group"].isin([conditions[a], conditions[b]]) & (mapped["band"] == band)
                ]
                is_b = (own["group"] == conditions[b]).to_numpy(bool)
                found = inference.chi_square_trend(
                    binned(own["elevation_deg"], ELEVATION_BINS), is_b
                )
                yield row(
                    f"{feature} band {name} over elevation", conditions[a], conditions[b], found
                )
