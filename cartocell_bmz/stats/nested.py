"""Reducing cysts to independent units, and picking the test that their layout allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cartocell_bmz.grid import Array
from cartocell_bmz.stats import inference
from cartocell_bmz.stats.inference import FEWEST_UNITS, Finding


@dataclass(frozen=True)
class Units:
    """Each feature's mean by condition, level of the second factor and unit, or NaN."""

    conditions: list[str]
    levels: list[str]
    means: dict[str, Array]
    counts: Array
    """The specimens behind each mean, used or not."""

    @classmethod
    def of(cls, cysts: pd.DataFrame, values: pd.DataFrame) -> "Units":
        """Average `values` by the `condition`, `level`, `unit` and `specimen` columns of `cysts`.

        A specimen's rows are averaged first, so a time series counts as one cyst.
        """
        keys = [pd.factorize(cysts[name]) for name in ("condition", "level", "unit", "specimen")]
        specimens = values.astype(float).groupby([codes for codes, _ in keys]).mean()
        units = specimens.groupby(level=[0, 1, 2]).mean()
        units["count"] = specimens.groupby(level=[0, 1, 2]).size()
        cube = np.full((units.shape[1], *(len(names) for _, names in keys[:3])), np.nan)
        cube[:, *(units.index.get_level_values(k) for k in range(3))] = units.to_numpy().T
        return cls(
            list(keys[0][1]),
            list(keys[1][1]),
            dict(zip(values.columns, cube, strict=False)),
            cube[-1],
        )


def unit_means(table: Array) -> Array:
    """Average a (level, unit) table over its levels, for the units that have any."""
    return (
        np.asarray(np.nanmean(table[:, ~np.isnan(table).all(axis=0)], axis=0))
        if table.size
        else np.zeros(0)
    )


def compare(a: Array, b: Array, *, is_share: bool = False, least_error: float = 0) -> Finding:
    """Compare two (level, unit) tables, like level with like.

    Units in both groups make the test paired. Each unit gives one value however many levels it
    has, so a culture that responds in its own way cannot pass for a general effect.
    """
    shared = ~np.isnan(a).all(axis=1) & ~np.isnan(b).all(axis=1)
    if not shared.any() and not (np.isnan(a).all() or np.isnan(b).all()):
        counts = len(unit_means(a)), len(unit_means(b))
        return Finding("none", *counts, note="The groups share no level of the other factor.")
    if shared.any():
        a, b = a[shared], b[shared]
    in_a, in_b = ~np.isnan(a), ~np.isnan(b)
    both = in_a & in_b
    pairs, units = int(both.any(axis=0).sum()), int((in_a | in_b).any(axis=0).sum())
    if (pairs >= FEWEST_UNITS and pairs >= units / 2) or 0 < pairs == units:
        first, second = (unit_means(np.where(both, t, np.nan)) for t in (a, b))
        found = inference.paired_t(first, second, least_error)
        return _noting(found, f"Left out for lack of a partner: {units - pairs}." * (units > pairs))

    mix = np.concatenate([_level_shares(in_a), _level_shares(in_b)])
    values = (unit_means(a), unit_means(b))
    if len(mix) and np.ptp(mix, axis=0).max() > 1e-9:
        found = inference.adjusted_t(*values, mix)
    elif is_share and np.isin(np.concatenate(values), (0, 1)).all():
        found = inference.fisher_exact(*values)
    else:
        found = inference.welch_t(*values, least_error)
    return _noting(found, "Too few pairs for a paired test." * (pairs > 0))


def interaction(a: Array, b: Array) -> Finding:
    """Test whether the change from the first to the second of two levels differs between groups."""
    changes = [(table[1] - table[0])[None] for table in (a, b)]
    if all(len(unit_means(change)) >= FEWEST_UNITS for change in changes):
        return compare(*changes)
    effects = [(b[level] - a[level])[None] for level in range(2)]
    if all(len(unit_means(effect)) >= FEWEST_UNITS for effect in effects):
        # Each level has cultures of its own, so the means are not those of a and b.
        return replace(compare(*effects), mean_a=np.nan, mean_b=np.nan)
    return inference.welch_interaction(
        *(unit_means(table[[level]]) for table in (a, b) for level in range(2))
    )


def _level_shares(present: Array) -> Array:
    present = present[:, present.any(axis=0)]
    return np.asarray((present / present.sum(axis=0)).T)


def _noting(finding: Finding, note: str) -> Finding:
    return replace(finding, note=f"{finding.note} {note}".strip())


def contrasts(names: Sequence[str], control: str | None) -> list[tuple[int, int]]:
    """Set each group against the control or, with none, every group against every later one."""
    if control is not None:
        first = list(names).index(control)
        return [(first, other) for other in range(len(names)) if other != first]
    return [(a, b) for a in range(len(names)) for b in range(a + 1, len(names))]
