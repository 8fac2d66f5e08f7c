"""Voronoi filling, and the cavities that it leaves empty."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cartocell_bmz.grid import Array, VoxelSize


def fill_to_nearest(cells: Array, territory: Array, voxel_size: VoxelSize) -> Array:
    """Give each unlabelled voxel of `territory` to the cell nearest to it in µm."""
    labelled = cells > 0
    gaps = np.argwhere(territory & ~labelled)
    if not len(gaps) or not labelled.any():
        return cells
    rim = np.argwhere(labelled & ~ndimage.binary_erosion(labelled))
    nearest = rim[KDTree(rim * voxel_size).query(gaps * voxel_size)[1]]
    filled = cells.copy()
    filled[tuple(gaps.T)] = cells[tuple(nearest.T)]
    return filled


def cavities(tissue: Array) -> Array:
    """Number the spaces that a mask encloses, from the largest down."""
    spaces, _ = ndimage.label(~tissue)
    sizes = np.bincount(spaces.ravel())
    sizes[0] = 0
    for axis in range(3):
        sizes[spaces.take([0, -1], axis)] = 0
    enclosed = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    numbers = np.zeros(len(sizes), np.uint32)
    numbers[enclosed] = np.arange(1, len(enclosed) + 1)
    return np.asarray(numbers[spaces])


def without_small(labels: Array, fewest_voxels: float) -> Array:
    """Erase every label that has fewer voxels."""
    return np.where((np.bincount(labels.ravel()) >= fewest_voxels)[labels], labels, 0)
