"""The share of each group among the spheroids of a condition, and of each of its cultures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cartocell_bmz.stats.design import Design
from cartocell_bmz.stats.inference import one_sample_t, wilson


def group_shares(spheroids: pd.DataFrame, groups: Sequence[str], design: Design) -> pd.DataFrame:
    """Give the table of `shares.csv`, from `condition`, `group` and, optionally, `replicate`."""
    if "replicate" in spheroids:
        spheroids = design.in_order(spheroids, "replicate")
    spheroids = design.in_order(spheroids, "condition")
    rows = [
        {"condition": condition, "group": group} | row
        for condition, own in spheroids.groupby("condition", sort=False)
        for group in groups
        for row in _rows(own, group)
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["condition", "replicate"])


def _rows(spheroids: pd.DataFrame, group: str) -> Iterator[dict[str, Any]]:
    def counted(own: pd.DataFrame, replicate: Any) -> dict[str, Any]:
        count = int((own["group"] == group).sum())
        low, high = wilson(count, len(own))
        shares = {"share": count / len(own), "share_low": low, "share_high": high}
        return {"replicate": replicate, "count": count, "out_of": len(own)} | shares

    whole, cultures = counted(spheroids, ""), []
    if "replicate" in spheroids:
        cultures = [counted(own, name) for name, own in spheroids.groupby("replicate", sort=False)]
    if len(cultures) > 1:
        # Cultures weigh the same. Their scatter widens the interval, and never narrows it.
        found = one_sample_t(np.array([culture["share"] for culture in cultures]))
        low, high = wilson(found.effect * len(spheroids), len(spheroids))
        whole["share"] = found.effect
        whole["share_low"] = max(np.nanmin([low, found.effect_low]), 0)
        whole["share_high"] = min(np.nanmax([high, found.effect_high]), 1)
        if len(cultures) == 2:
            whole["share_low"] = min(culture["share_low"] for culture in cultures)
            whole["share_high"] = max(culture["share_high"] for culture in cultures)
    yield whole
    yield from cultures
