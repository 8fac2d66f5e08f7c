"""The voxel grid that the models work on. Arrays are z, y, x and lengths are micrometres."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
VoxelSize = tuple[float, float, float]
Shape = tuple[int, int, int]

WORKING_VOXEL_SIZE: VoxelSize = (0.7, 0.62, 0.62)
"""The low-resolution confocal grid of the CartoCell paper."""

MDCK_CELL_SIZE = 11.5
"""Diameter of a ball with the volume of a typical MDCK cell."""

SATURATED_PERCENT = 0.15
"""Share of voxels that the paper's contrast stretch gives up at each end."""


def multiply_axes(volume: Array, matrices: Sequence[Array]) -> Array:
    """Apply one (new, old) matrix along each axis: any separable filter or change of grid."""
    for matrix in matrices:
        volume = np.tensordot(volume, matrix.astype(np.float32), axes=(0, 1))
    return volume


def voxel_steps(length_um: float, voxel_size: VoxelSize) -> Array:
    """Count the voxels, at least one, that a length spans along each axis."""
    return np.asarray(np.maximum(np.round(length_um / np.array(voxel_size)), 1), int)


def grown(mask: Array, steps: Array) -> Array:
    """Dilate with a box. Shifted ORs are ten times as fast as scipy's filters."""
    mask = mask.copy()
    for axis, count in enumerate(steps):
        along = np.moveaxis(mask, axis, 0)
        for _ in range(count):
            along[1:] |= along[:-1]
            along[:-1] |= along[1:]
    return mask


def pair_keys(first: Array, second: Array, size: int) -> Array:
    """Number unordered pairs of ids below `size`. `divmod(key, size)` gives the two back."""
    return np.asarray(np.minimum(first, second).astype(np.int64) * size + np.maximum(first, second))
