"""All the tests of one experiment, with p-values adjusted within each family of tests."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cartocell_bmz.core.columns import (
    PAPER_FEATURES,
    TEST_COLUMNS,
    conform_table,
    cyst_column,
    needs_one_layer,
    tested_features,
)
from cartocell_bmz.core.flags import has_flag
from cartocell_bmz.core.grid import Array
from cartocell_bmz.measure.flags import CystFlag
from cartocell_bmz.stats import inference
from cartocell_bmz.stats.cartography import (
    BANDS,
    ELEVATION_BINS,
    POSITION_BINS,
    bin_indices,
    cartography_table,
)
from cartocell_bmz.stats.confounders import SettingDifference, confounded_fields
from cartocell_bmz.stats.corrections import adjust_family
from cartocell_bmz.stats.design import WELL, Design
from cartocell_bmz.stats.effects import with_effects
from cartocell_bmz.stats.exclusions import exclusion_indicator
from cartocell_bmz.stats.inference import TestResult
from cartocell_bmz.stats.mixing import MixedFeature, mixed_features
from cartocell_bmz.stats.model import MIN_CONDITIONS, ConditionModel
from cartocell_bmz.stats.nested import (
    Contrast,
    UnitTable,
    compare_changes,
    compare_groups,
    mean_over_levels,
    pairs_to_compare,
    with_note,
)
from cartocell_bmz.stats.phenotypes import TRAITS

EXCLUDED_SHARE = "excluded_share"
OVERALL_FAMILIES = ("primary", *(trait.family for trait in TRAITS), "features")
"""The families that compare conditions over all levels of the second factor."""

_OF_ALL_CYSTS = ", excluded cysts too"
"""Ends the name of a setting's column that covers the excluded cysts as well."""
_OF_ONE_LAYER = ", cysts of one layer"
_KEYS = ["feature", "group_a", "group_b", "within", "family"]

Row = dict[str, Any]
Models = Mapping[str, ConditionModel]
"""By feature. Empty if there are too few groups for a model."""


def default_features(
    cysts: pd.DataFrame, mapped: Sequence[str] = (), nuclear_stains: Collection[int] = ()
) -> list[str]:
    """List the features tested by default, and the means and gradients of the `mapped` ones.

    The channels in `nuclear_stains` are not on the cells' faces. What is read there, such as their
    polarity, is blur from the nucleus.
    """
    usual = [
        column.name
        for column in map(cyst_column, cysts.columns)
        if column and not (column.channel in nuclear_stains and column.needs_one_layer)
    ]
    features = [name for name in tested_features(usual, mapped) if name in cysts]
    return [*features, EXCLUDED_SHARE]


def unit_of_analysis(cysts: pd.DataFrame, design: Design) -> str:
    """Return the design's `unit_name` if the replicates are known and used, and else `cyst`."""
    return design.unit_name if "replicate" in cysts and not design.as_in_paper else "cyst"


def is_log_scale(feature: str) -> bool:
    """Say whether the logarithms of a feature's unit means are tested, if all are above 0."""
    column = cyst_column(feature)
    return column is not None and column.is_log_scale


def unit_means(cysts: pd.DataFrame, design: Design, features: Sequence[str]) -> pd.DataFrame:
    """Average the tested cysts as the tests do: by specimen, then by well, then by unit.

    Parameters
    ----------
    cysts
        As for `run_tests`. Excluded cysts count only in `excluded_share`.
    design
        Orders the groups, and names the second factor. Frames of movies are averaged over the
        times that all conditions share, unless time is that factor.
    features
        Columns of `cysts`. A boolean one gives a share.

    Returns
    -------
    pandas.DataFrame
        A row for each `condition`, `level` and `unit` that occurs, in order. `level` is empty with
        no second factor. `unit` is the `replicate`, or a number for each specimen if the unit is
        the cyst. Each feature has its mean, in its own unit and never as a logarithm, and
        `FEATURE count`, the number of specimens in that mean. On the log scale, a mean over times
        is geometric.
    """
    return UnitMeans(cysts, design, features).table()


class UnitMeans:
    """The `unit_means` of an experiment, for all its conditions or as a test of two has them."""

    def __init__(self, cysts: pd.DataFrame, design: Design, features: Sequence[str]) -> None:
        design = replace(design, features=features, primary=(), confounders=(), unpaired=False)
        _, self._units, _ = _unit_tables(cysts, design, ("ok", "flagged"))
        self._features = features
        self._levels = design.groups(cysts, design.factor) if design.factor else [""]
        self._unit_names = None
        if unit_of_analysis(cysts, design) != "cyst":
            self._unit_names = np.array(cysts["replicate"].dropna().unique(), object)
        self.conditions = design.groups(cysts, "condition")
        self.logged = self._units.logged
        """The features whose logarithms the tests take."""
        self.pools_times = bool(self._units.keys["time"].any())

    def table(self, pair: tuple[int, int] | None = None) -> pd.DataFrame:
        """Give the means of a pair of `conditions`, by index, or of all, at their shared times."""
        units = self._units
        codes = sorted(pair or range(len(self.conditions)))
        rows = pd.DataFrame(units.keys).drop(columns="time").drop_duplicates()
        rows = rows[rows["condition"].isin(codes)].sort_values(list(rows))
        table = {
            "condition": np.array(self.conditions, object)[rows["condition"]],
            "level": np.array(self._levels, object)[rows["level"]],
            "unit": rows["unit"].astype(str).to_numpy(object),
        }
        if self._unit_names is not None:
            table["unit"] = self._unit_names[rows["unit"]]
        means = {name: units.means[name][rows.index] for name in self._features}
        counts = {name: units.counts[name][rows.index] for name in self._features}
        if self.pools_times:
            contrast = Contrast(units, [units.where(condition=code) for code in codes], "level")
            at = tuple(np.unique(rows[key], return_inverse=True)[1] for key in rows)
            means = {name: np.stack(contrast.means(name))[at] for name in self._features}
            counts = {name: np.stack(contrast.counts(name))[at] for name in self._features}
        for name in self._features:
            table[name] = np.exp(means[name]) if name in self.logged else means[name]
            table[f"{name} count"] = counts[name]
        return pd.DataFrame(table)


def run_tests(
    cysts: pd.DataFrame, design: Design, cells: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Run every test of an experiment, with and without the flagged cysts.

    Parameters
    ----------
    cysts
        A row for each cyst or spheroid, with `condition`, `status`, the features and the other
        columns that the design names. `replicate` is optional, and so is `specimen`, which is
        equal for rows that are not independent, `plate_well` and `mixing.WAY`. A boolean feature
        is tested as a share.
    design
        What is compared with what.
    cells
        The table of cells, which only the paper's tests for trend need.

    Returns
    -------
    pandas.DataFrame
        The table of `tests.csv`, with the primary features first.
    """
    table = with_effects(_adjusted_tests(cysts, design, cells, ("ok", "flagged")))
    repeated = ["p_adjusted", "effect", "effect_percent"]
    if (cysts["status"] == "flagged").any() and len(table):
        unflagged = with_effects(_adjusted_tests(cysts, design, cells, ("ok",)))
        table = table.merge(
            unflagged[[*_KEYS, *repeated]], how="left", on=_KEYS, suffixes=("", "_unflagged")
        )
    else:
        table = table.join(table[repeated].add_suffix("_unflagged"))
    table = table.sort_values("family", key=lambda family: family != "primary", kind="stable")
    return conform_table(table, TEST_COLUMNS, drop=["is_share"])


def _adjusted_tests(
    cysts: pd.DataFrame, design: Design, cells: pd.DataFrame | None, statuses: Sequence[str]
) -> pd.DataFrame:
    """Test the cysts that have one of these statuses, and adjust p within each family."""
    rows = []
    if len(cysts):
        tests = _TestRunner(cysts, design, statuses)
        rows = tests.rows()
        if design.as_in_paper and cells is not None:
            rows += _trend_rows(cells[cells["cyst_status"].isin(statuses)], design, tests)
    names = [*_KEYS, "unit", "scale", "is_share", "confounded_by"]
    table = pd.DataFrame(rows, columns=[*names, *TestResult.__dataclass_fields__])
    table = table.assign(p_adjusted=np.nan, correction="")
    for family, tested in table.dropna(subset="p").groupby("family"):
        # The paper's tests share no model, so they are corrected one by one.
        if design.as_in_paper:
            tested = tested.assign(degrees_of_freedom=np.nan)
        adjusted = adjust_family(tested, is_primary=family == "primary")
        table.loc[adjusted.index, adjusted.columns] = adjusted
    return table


def _unit_tables(
    cysts: pd.DataFrame, design: Design, statuses: Sequence[str]
) -> tuple[UnitTable, UnitTable, dict[str, MixedFeature]]:
    """Give the units for the tests over all levels of the second factor, and for those by level.

    The two differ only where that factor is time. The features that were measured in several ways
    come last.
    """
    specimen = pd.factorize(cysts["specimen"])[0] if "specimen" in cysts else np.arange(len(cysts))
    unit = specimen
    if unit_of_analysis(cysts, design) != "cyst":
        unit, _ = pd.factorize(cysts["replicate"])
    condition = design.codes(cysts, "condition")
    same = np.zeros(len(cysts), int)
    codes = {
        "condition": condition,
        "level": design.codes(cysts, design.factor) if design.factor else same,
        "time": design.codes(cysts, design.time) if design.time else same,
        "unit": unit + len(cysts) * condition if design.unpaired else unit,
        "well": pd.factorize(cysts[WELL])[0] if WELL in cysts else same,
        "specimen": specimen,
    }
    names = design.all_features
    values = (
        cysts.reindex(columns=names).astype(float).where(cysts["status"].isin(statuses), axis=0)
    )
    if "cell_count" in names and "flags" in cysts:
        values.loc[has_flag(cysts, CystFlag.CUT_BY_EDGE), "cell_count"] = np.nan
    # A setting matters only in the cysts that a test uses. The excluded share uses more of them,
    # and the features that need one layer use fewer.
    settings = cysts[[confounder.column for confounder in design.confounders]]
    is_tested = cysts["status"].isin(statuses)
    values = values.join(settings[is_tested])
    is_one_layer = cysts.get("is_one_layer", 1) == 1
    values = values.join(settings[is_tested & is_one_layer].add_suffix(_OF_ONE_LAYER))
    if EXCLUDED_SHARE in names:
        values[EXCLUDED_SHARE] = exclusion_indicator(cysts)
        values = values.join(settings[values[EXCLUDED_SHARE].notna()].add_suffix(_OF_ALL_CYSTS))
    mixed = mixed_features(cysts, values[names])
    values = pd.concat(
        [values, *(each.indicators(cysts, values) for each in mixed.values())], axis=1
    )
    log_scale = [] if design.as_in_paper else list(filter(is_log_scale, names))
    if design.factor and design.factor == design.time:
        overall = UnitTable.of(codes | {"level": same}, values, log_scale)
        return overall, UnitTable.of(codes | {"time": same}, values, log_scale), mixed
    units = UnitTable.of(codes, values, log_scale)
    return units, units, mixed


def _tested_cysts(feature: str) -> str:
    """Give the ending of the settings' columns that cover the cysts which a feature's test uses."""
    if feature == EXCLUDED_SHARE:
        return _OF_ALL_CYSTS
    return _OF_ONE_LAYER if needs_one_layer(feature) else ""


def is_gradient(feature: str) -> bool:
    """Say whether a feature is a change from the top of a cyst to its bottom."""
    column = cyst_column(feature)
    return column is not None and column.summary == "gradient"


def is_fraction(feature: str) -> bool:
    """Say whether a feature is a part of a cyst, such as of its cells, from 0 to 1."""
    column = cyst_column(feature)
    return column is not None and column.is_share


class _TestRunner:
    """The tests between the groups of one table of cysts."""

    def __init__(self, cysts: pd.DataFrame, design: Design, statuses: Sequence[str]) -> None:
        self._design = design
        self._unit = unit_of_analysis(cysts, design)
        self._features = design.all_features
        self._shares = {EXCLUDED_SHARE, *cysts.select_dtypes([bool, "boolean"])}
        self._overall, self._by_level, self._mixed = _unit_tables(cysts, design, statuses)
        self._conditions = design.groups(cysts, "condition")
        self._levels = design.groups(cysts, design.factor) if design.factor else []
        # A control whose every image failed has no cyst, and the others can still be compared.
        self._control = design.control if design.control in self._conditions else None

    def rows(self) -> list[Row]:
        """Give every test, feature by feature."""
        rows: list[Row] = []
        units, conditions = self._by_level, self._conditions
        overall = self._models(self._overall, "condition", conditions)
        by_level = [
            self._models(units, "condition", conditions, level=level)
            for level in range(len(self._levels))
        ]
        for a, b in pairs_to_compare(conditions, self._control):
            rows += self._between_conditions(a, b, overall)
            if len(self._levels) > 1:
                rows += self._within_levels(a, b, by_level)
        of_levels = self._models(units, "level", self._levels)
        for a, b in pairs_to_compare(self._levels, None):
            contrast = Contrast(units, [units.where(level=level) for level in (a, b)], "condition")
            names = self._levels[a], self._levels[b]
            family = f"between {self._design.factor}"
            rows += self._compare_features(contrast, of_levels, names, family)
        rows += self._gradients_against_zero()
        ranks = {feature: rank for rank, feature in enumerate(self._features)}
        return sorted(rows, key=lambda row: ranks[row["feature"]])

    def _models(
        self, units: UnitTable, compared: str, groups: Sequence[str], **wanted: int
    ) -> Models:
        """Set up each feature's model of all the `groups`, on the rows that have these codes."""
        if len(groups) < MIN_CONDITIONS or self._design.as_in_paper:
            return {}
        rows = units.where(**wanted) if wanted else np.arange(len(units.keys["unit"]))
        return {feature: units.model(feature, compared, rows) for feature in self._features}

    def _row(
        self, feature: str, names: tuple[str, str], within: str, family: str, result: TestResult
    ) -> Row:
        row = _row(feature, names, within, family, self._unit, result)
        row["scale"] = "log" if feature in self._overall.logged else "linear"
        row["is_share"] = feature in self._shares or is_fraction(feature)
        return row

    def _overall_contrast(self, *conditions: int) -> Contrast:
        groups = [self._overall.where(condition=condition) for condition in conditions]
        return Contrast(self._overall, groups, "level")

    def _between_conditions(self, a: int, b: int, models: Models) -> Iterator[Row]:
        """Compare two conditions over all levels of the second factor."""
        names = self._conditions[a], self._conditions[b]
        families = {**self._design.families, **dict.fromkeys(self._design.primary, "primary")}
        for row in self._compare_features(self._overall_contrast(a, b), models, names, "features"):
            yield row | {"family": families.get(row["feature"], "features")}

    def _within_levels(self, a: int, b: int, models: Sequence[Models]) -> Iterator[Row]:
        """Compare two conditions at each level, and each later level's effect with the first's."""
        units = self._by_level
        names = (self._conditions[a], self._conditions[b])

        def contrast_at(*levels: int) -> Contrast:
            groups = [
                np.concatenate([units.where(condition=c, level=level) for level in levels])
                for c in (a, b)
            ]
            return Contrast(units, groups, "level")

        for level, name in enumerate(self._levels):
            yield from self._compare_features(
                contrast_at(level), models[level], names, f"within {self._design.factor}", name
            )
        for first, later in pairs_to_compare(self._levels, self._levels[0]):
            contrast = contrast_at(first, later)
            at_first = self._differences_by_feature(contrast_at(first))
            at_later = self._differences_by_feature(contrast_at(later))
            within = f"{self._levels[later]} against {self._levels[first]}"
            if len(contrast.strata) < 2:
                continue
            for feature in self._features:
                of_a, of_b = contrast.means(feature)
                result = compare_changes(of_a, of_b)
                if feature in units.logged and not np.isnan(result.effect):
                    # A ratio of ratios has a size in the feature's unit only against some mean.
                    mean = float(np.nanmean(of_b[1]))
                    result = replace(result, mean_a=mean - result.effect, mean_b=mean)
                result = self._with_ways(result, contrast, feature)
                row = self._row(feature, names, within, "interaction", result)
                yield row | confounded_fields(feature, at_first[feature] + at_later[feature])

    def _gradients_against_zero(self) -> Iterator[Row]:
        """Test each bottom-to-top gradient against 0, within each condition."""
        for code, condition in enumerate(self._conditions):
            contrast = self._overall_contrast(code)
            for feature in self._features:
                if is_gradient(feature):
                    result = inference.one_sample_t(mean_over_levels(*contrast.means(feature)))
                    yield self._row(feature, (condition, ""), "", "gradients", result)

    def _compare_features(
        self,
        contrast: Contrast,
        models: Models,
        names: tuple[str, str],
        family: str,
        within: str = "",
    ) -> Iterator[Row]:
        """Yield a row for each feature, with no p where an acquisition setting confounds it."""
        for feature, differences in self._differences_by_feature(contrast).items():
            result = self._test(contrast, feature, models.get(feature))
            counts = zip(names, (result.n_a, result.n_b), strict=True)
            if empty := [name for name, count in counts if not count]:
                result = replace(result, note=f"There is no value to test in {' or '.join(empty)}.")
            result = self._with_ways(result, contrast, feature)
            row = self._row(feature, names, within, family, result)
            yield row | confounded_fields(feature, differences)

    def _with_ways(self, result: TestResult, contrast: Contrast, feature: str) -> TestResult:
        mixed = self._mixed.get(feature)
        return with_note(result, mixed.note(contrast)) if mixed else result

    def _test(self, contrast: Contrast, feature: str, model: ConditionModel | None) -> TestResult:
        a, b = contrast.means(feature)
        if feature in self._shares:
            floor = _sampling_error((a, b), contrast.counts(feature), in_model=bool(model))
            return compare_groups(a, b, is_share=self._unit == "cyst", min_error=floor, model=model)
        if self._design.as_in_paper:
            return inference.paper_test(mean_over_levels(a), mean_over_levels(b))
        return compare_groups(a, b, model=model)

    def _differences_by_feature(self, contrast: Contrast) -> dict[str, list[SettingDifference]]:
        suffixes = {feature: _tested_cysts(feature) for feature in self._features}
        found = {each: self._setting_differences(contrast, each) for each in {*suffixes.values()}}
        ways = {feature: mixed.differences(contrast) for feature, mixed in self._mixed.items()}
        return {name: found[suffix] + ways.get(name, []) for name, suffix in suffixes.items()}

    def _setting_differences(self, contrast: Contrast, suffix: str) -> list[SettingDifference]:
        """Find the settings of the microscope in which the two groups differ."""

        def means(column: str) -> TestResult:
            a, b = contrast.means(column + suffix)
            if self._design.as_in_paper:
                return inference.welch_t(mean_over_levels(a), mean_over_levels(b))
            return compare_groups(a, b)

        found = (each.difference(means(each.column)) for each in self._design.confounders)
        return [difference for difference in found if difference]

    def differences_between(self, a: str, b: str, feature: str) -> list[SettingDifference]:
        """Find the acquisition settings in which two conditions differ, for a feature's test."""
        contrast = self._overall_contrast(self._conditions.index(a), self._conditions.index(b))
        return self._setting_differences(contrast, _tested_cysts(feature))


def _row(
    feature: str, names: tuple[str, str], within: str, family: str, unit: str, result: TestResult
) -> Row:
    keys = dict(zip(_KEYS, [feature, *names, within, family], strict=True))
    usual = {"unit": unit, "scale": "linear", "is_share": False, "confounded_by": ""}
    return keys | usual | vars(result)


def _sampling_error(shares: Sequence[Array], counts: Sequence[Array], *, in_model: bool) -> float:
    """Compute the binomial standard error of a difference of two shares (Agresti and Caffo).

    Without this floor, 0% against 100% in every culture would have no variance, and so no test.
    With a model's many degrees of freedom, that would still make a finding of 0 in 3 cysts
    against 3 in 3. There the floor is at least the error of cysts dealt out at random.
    """
    ones = np.array([np.nansum(share * count) for share, count in zip(shares, counts, strict=True)])
    totals = np.array([np.nansum(count) for count in counts])
    if not ones.any():
        return 0
    variance = ((ones + 1) * (totals - ones + 1) / (totals + 2) ** 3).sum()
    if in_model and totals.all():
        common = ones.sum() / totals.sum()
        of_one_cyst = common * (1 - common) * totals.sum() / (totals.sum() - 1)
        variance = max(variance, of_one_cyst * (1 / totals).sum())
    return float(variance**0.5)


def _trend_rows(cells: pd.DataFrame, design: Design, tests: _TestRunner) -> Iterator[Row]:
    """Run the paper's tests for trend along ordered bins. They count every cell as independent."""
    conditions = design.groups(cells, "condition")
    known = cells.dropna(subset=["scutoid", "z_position", "xy_position"])
    for condition, members in known.groupby("condition"):
        for axis in ("z_position", "xy_position"):
            result = inference.chi_square_trend(
                bin_indices(members[axis], POSITION_BINS), members["scutoid"].to_numpy(int) == 1
            )
            yield _row(f"scutoid over {axis}", (str(condition), ""), "", "trends", "cell", result)
    if design.control is not None and design.control not in conditions:
        return
    for a, b in pairs_to_compare(conditions, design.control):
        names = conditions[a], conditions[b]
        both = design.at_shared_times(cells[cells["condition"].isin(names)])
        for feature in PAPER_FEATURES:
            if cells[feature].isna().all():
                continue
            differences = tests.differences_between(*names, feature)
            mapped = cartography_table(both, feature, "condition", quartiles=design.quartiles)
            for band, name in enumerate(BANDS):
                members = mapped[mapped["band"] == band]
                result = inference.chi_square_trend(
                    bin_indices(members["elevation_deg"], ELEVATION_BINS),
                    (members["group"] == names[1]).to_numpy(bool),
                )
                tested = f"{feature} band {name} over elevation"
                row = _row(tested, names, "", "trends", "cell", result)
                yield row | confounded_fields(feature, differences)
