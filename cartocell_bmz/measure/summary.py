"""Where each cell lies in its cyst, and the cyst's means, spreads and gradients."""

import math

import numpy as np

from cartocell_bmz.columns import CELL_FEATURES, POLYGON_SIDES, is_intensity
from cartocell_bmz.grid import Array
from cartocell_bmz.measure.cells import Features

_FEWEST_CELLS_FOR_A_GRADIENT = 5


def positions(cells: Features) -> Features:
    """Place cells round the centroid of all cell voxels, with the last slice as the top."""
    centroids = np.column_stack([cells[f"centroid_{axis}_um"] for axis in "zyx"])
    z, y, x = (centroids - np.average(centroids, axis=0, weights=cells["labelled_volume_um3"])).T
    if len(z) < 2:
        return {}
    from_axis = np.hypot(y, x)
    radius = np.hypot(z, from_axis)
    return {
        "radius": radius / (radius.max() or np.nan),
        "elevation_deg": np.degrees(np.arctan2(z, from_axis)),
        "azimuth_deg": np.degrees(np.arctan2(y, x)),
        "z_position": _from_0_to_1(z),
        "xy_position": _from_0_to_1(from_axis),
    }


def _from_0_to_1(values: Array) -> Array:
    span = np.ptp(values)
    return np.asarray((values - values.min()) / (span if span > 1e-9 else np.nan))


def summarise(cells: Features) -> dict[str, float]:
    """Give each feature's mean, SD and gradient over the cells that have it, and the polygons."""
    row: dict[str, float] = {}
    for name in cells:
        if name not in CELL_FEATURES and not is_intensity(name):
            continue
        defined = ~np.isnan(cells[name])
        values = cells[name][defined]
        if len(values) > 0:
            row[f"mean_{name}"] = values.mean()
        if len(values) > 1:
            row[f"sd_{name}"] = values.std(ddof=1)
        if len(values) >= _FEWEST_CELLS_FOR_A_GRADIENT and "z_position" in cells:
            row[f"gradient_{name}"] = _slope(cells["z_position"][defined], values)
    for side in ("apical", "basal", "lateral"):
        counts = cells[f"{side}_neighbours"][~np.isnan(cells[f"{side}_neighbours"])]
        if len(counts):
            row |= {f"{side}_polygons_{n}": (counts == n).mean() for n in POLYGON_SIDES}
    return row


def _slope(x: Array, y: Array) -> float:
    x = x - x.mean()
    return float(x @ (y - y.mean()) / (x @ x)) if x @ x > 1e-9 else math.nan
