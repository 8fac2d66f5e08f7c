"""Voronoi filling, by which neighbours come to share their walls."""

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


def without_small(labels: Array, fewest_voxels: float) -> Array:
    """Erase every label that has fewer voxels."""
    return np.where((np.bincount(labels.ravel()) >= fewest_voxels)[labels], labels, 0)
