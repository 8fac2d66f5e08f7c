"""The parts that every report has."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cartocell_bmz.core.columns import unit_of
from cartocell_bmz.core.flags import Flag
from cartocell_bmz.report.content import CystReport, PolarityReport, Report
from cartocell_bmz.report.methods import write_methods
from cartocell_bmz.report.pages.acquisition import HEADINGS, settings_rows
from cartocell_bmz.report.pages.effects import Effects
from cartocell_bmz.report.pages.rendering import Rows, render, rows_of
from cartocell_bmz.stats.experiment import EXCLUDED_SHARE, is_fraction
from cartocell_bmz.stats.inference import ALPHA
from cartocell_bmz.stats.unflagged import effect_without_flagged, has_moved


@dataclass(frozen=True)
class TestSummary:
    """The rows of `tests.csv`, sorted into the tables that a report shows."""

    comparisons: Rows
    """The tests between conditions, over all levels of the second factor."""
    findings: Rows
    """Those of them that are significant."""
    moved: Rows
    """Those whose effect has another size without the flagged cysts or spheroids."""
    confounded: Rows
    """Those without a p because an acquisition setting differs."""
    findings_by_level: Rows
    """Significant tests at one level of the second factor, and significant interactions."""
    other_findings: Rows
    by_family: dict[str, Rows]
    has_p: bool
    """Whether any test gave a p."""
    is_paired: bool
    """Whether any comparison is made within cultures or plates."""

    @classmethod
    def of(cls, content: Report) -> Self:
        """Sort a report's tests."""
        tests = content.tests
        comparisons = content.comparisons
        others = tests[tests["p_adjusted"] < ALPHA].drop(comparisons.index, errors="ignore")
        return cls(
            comparisons=rows_of(comparisons),
            findings=rows_of(content.findings),
            moved=rows_of(comparisons[has_moved(comparisons)]),
            confounded=rows_of(comparisons[comparisons["confounded_by"] != ""]),
            findings_by_level=rows_of(others[others["within"] != ""]),
            other_findings=rows_of(others[others["within"] == ""]),
            by_family={name: rows_of(rows) for name, rows in tests.groupby("family", sort=False)},
            has_p=bool(tests["p"].notna().any()),
            is_paired=bool(comparisons["test"].str.match("paired|block-model").any()),
        )


def render_report_page(
    template: str,
    content: CystReport | PolarityReport,
    figure_folder: Path,
    *,
    specimens: pd.DataFrame,
    noun: str,
    unit: str,
    factor: str | None,
    flags: type[Flag],
    **values: Any,
) -> str:
    """Render a template that extends `layout.html`.

    Parameters
    ----------
    template
        Its file name in `assets`.
    content
        The report's tables.
    figure_folder
        Holds the PNG files that the page embeds.
    specimens
        The cysts or spheroids, as they were tested.
    noun
        What the analysis counts: `cyst` or `spheroid`.
    unit
        The unit of analysis: `culture`, `plate` or `well`, or else the same as `noun`.
    factor
        The column of the second factor, if there is one.
    flags
        The analysis's flags, which the page explains.
    **values
        What only this template needs.

    Returns
    -------
    str
        The HTML.
    """
    images = content.images
    return render(
        template,
        figure_folder,
        content=content,
        methods_text=write_methods(content),
        labels=content.labels,
        noun=noun,
        unit=unit,
        factor=factor,
        flag_meanings={flag.value: flag.meaning for flag in flags},
        tests=TestSummary.of(content),
        effects=Effects.of(content, specimens),
        without_flagged=partial(effect_without_flagged, noun=noun),
        conditions=content.design.groups(images, "condition"),
        unit_counts=_unit_counts(specimens),
        unit_of=unit_of,
        shares_of_specimens={EXCLUDED_SHARE, *specimens.select_dtypes(["bool", "boolean"])},
        is_fraction=is_fraction,
        alpha=ALPHA,
        failed_images=rows_of(images[images["status"] == "failed"]),
        noted_images=rows_of(images[images["notes"] != ""]),
        setting_headings=HEADINGS,
        settings_rows=settings_rows(images, content.acquisition),
        **values,
    )


def _unit_counts(specimens: pd.DataFrame) -> list[int]:
    """Count each condition's cultures, plates or wells, if they are known."""
    if "replicate" not in specimens:
        return []
    tested = specimens[specimens["status"] != "excluded"]
    return list(tested.groupby("condition")["replicate"].nunique())
