"""How likely each cell is to be right, from how well it agrees with the network's own maps.

The network says, voxel by voxel, where walls are, how large the cell is and where its centre lies.
A cell that was wrongly joined, split or made up contradicts some of that.
"""

import numpy as np
from scipy.special import expit

from cartocell_bmz.grid import (
    MDCK_CELL_SIZE,
    WORKING_VOXEL_SIZE,
    Array,
    ball_diameter,
    flat_steps,
    percentiles,
)
from cartocell_bmz.segment.maps import Maps, octaves, voted_centres

# A logistic regression on simulated stacks: `python models/fit_confidence.py` prints it.
_INTERCEPT = -5.11
_WEIGHTS = {
    "log_scatter": -3.35,
    "too_large": -2.17,
    "too_small": 2.2,
    "rim_wall": 7.44,
    "inner_wall": -9.12,
    "rim_depth": -3.91,
    "depth": 0.12,
    "log_outside": 0.26,
}
_BRIGHTEST_PERCENT = 2
_SAMPLED_EVERY = 3
"""A cell has a thousand voxels, so a third of them give the same means."""


def doubt_of_cells(cells: Array, maps: Maps) -> Array:
    """Give a row for each id from 0: its confidence, and how unfamiliar the image is there."""
    signs = signs_of_error(cells, maps)
    odds = _INTERCEPT + sum(weight * signs[name] for name, weight in _WEIGHTS.items())
    return np.column_stack([expit(odds) * (1 - signs["unfamiliar"]), signs["unfamiliar"]])


def looks_unfamiliar(stack: Array, maps: Maps) -> bool:
    """Say whether what is bright in a crop is something other than cell outlines."""
    sparse, unfamiliar = stack[::2, ::2, ::2], maps["unfamiliar"][::2, ::2, ::2]
    return bool(
        unfamiliar[sparse >= percentiles(sparse, [100 - _BRIGHTEST_PERCENT])[0]].mean() > 0.5
    )


def signs_of_error(cells: Array, maps: Maps) -> dict[str, Array]:
    """Measure, for each id from 0, the things that tell wrong cells from right ones."""
    where = np.unravel_index(np.flatnonzero(cells > 0)[::_SAMPLED_EVERY], cells.shape)
    owner, count = cells[where], int(cells.max()) + 1
    voxels = np.maximum(np.bincount(owner, minlength=count), 1)

    def mean(values: Array, among: Array | None = None) -> Array:
        if among is None:
            return np.asarray(np.bincount(owner, values, count) / voxels)
        total = np.bincount(owner[among], values[among], count)
        return np.asarray(total / np.maximum(np.bincount(owner[among], minlength=count), 1))

    diameter = ball_diameter(_SAMPLED_EVERY * voxels * np.prod(WORKING_VOXEL_SIZE))
    centroid = np.column_stack([mean(axis) for axis in where])
    miss = np.linalg.norm(
        (voted_centres(maps, where) - centroid[owner]) * WORKING_VOXEL_SIZE, axis=1
    )
    too_large = np.log2(diameter / MDCK_CELL_SIZE) - mean(octaves(maps["size"][where]))
    on_rim, contour = _is_on_rim(cells, where), maps["contour"][where]
    depth = maps["distance"][where]
    return {
        "log_scatter": np.log(mean(miss) / diameter + 0.01),
        "too_large": too_large.clip(0, 0.6),
        "too_small": (-too_large).clip(0, 0.6),
        "rim_wall": mean(contour, on_rim),
        "inner_wall": mean(contour, ~on_rim),
        "rim_depth": mean(depth, on_rim),
        "depth": mean(depth),
        "log_outside": np.log(1.002 - mean(maps["region"][where])),
        "unfamiliar": mean(maps["unfamiliar"][where]),
    }


def _is_on_rim(cells: Array, where: tuple[Array, ...]) -> Array:
    padded = np.pad(cells, 1, "edge")
    steps = flat_steps(padded)
    index = sum((at + 1) * step for at, step in zip(where, steps, strict=True))
    beside = [padded.take(index + step) for step in (*steps, *-steps)]
    return np.asarray((padded.take(index) != beside).any(axis=0))
