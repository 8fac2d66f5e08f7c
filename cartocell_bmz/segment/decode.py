"""Probability maps to cells. Sizes are in voxels of the model's grid, so they scale with cells."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from cartocell_bmz.grid import Array, VoxelSize
from cartocell_bmz.measure.cavities import cavities
from cartocell_bmz.segment.decode_paper import decode_biapy, decode_paper
from cartocell_bmz.segment.maps import Maps
from cartocell_bmz.segment.merge import merge_across_weak_walls
from cartocell_bmz.segment.voronoi import fill_to_nearest, without_small

_SMALLEST_TISSUE = 3000
# Tissue averages over 0.9, and blurred noise that passes for it about 0.7.
_LEAST_MEAN_REGION = 0.8
_SMALLEST_CELL = 200
_SMALLEST_LUMEN = 8
_PEAK_SMOOTHING = 1.0
_SEED_LEVEL = 0.4
_WEAKEST_WALL = 0.15


def decode_distance(maps: Maps, voxel_size: VoxelSize) -> Array:
    """Flood from the peaks of the distance map, then join pieces with no wall between them."""
    region = _sure_tissue(maps["region"])
    depth = ndimage.gaussian_filter(maps["distance"], _PEAK_SMOOTHING)
    peaks = region & (depth > _SEED_LEVEL) & (depth == ndimage.maximum_filter(depth, 3))
    wall = maps["contour"] - maps["distance"]
    pieces = watershed(wall, ndimage.label(peaks)[0], mask=region)
    cells = merge_across_weak_walls(pieces, wall, _WEAKEST_WALL)
    # A piece of region with no core is haze or debris, not part of some distant cell.
    flooded = cells > 0
    territory = flooded | _gaps_between_cells(flooded, maps["lumen"])
    return fill_to_nearest(without_small(cells, _SMALLEST_CELL), territory, voxel_size)


def _sure_tissue(region: Array) -> Array:
    """Keep the pieces that are as large as a cell, and that the network does not merely suspect."""
    pieces, _ = ndimage.label(region > 0.5)
    inside = pieces > 0
    sizes, sums = (np.bincount(pieces[inside], w, minlength=1) for w in (None, region[inside]))
    return np.asarray(((sizes >= _SMALLEST_TISSUE) & (sums >= _LEAST_MEAN_REGION * sizes))[pieces])


def _gaps_between_cells(tissue: Array, lumen: Array) -> Array:
    """Find holes that are specks, or that are smaller than a cell and do not look like lumen."""
    holes = cavities(tissue).ravel()
    sizes = np.bincount(holes)
    unlike_lumen = np.bincount(holes, lumen.ravel()) < 0.25 * sizes
    is_gap = (sizes < _SMALLEST_LUMEN) | (unlike_lumen & (sizes < _SMALLEST_CELL))
    is_gap[0] = False
    return np.asarray(is_gap[holes].reshape(tissue.shape))


DECODERS: dict[str, Callable[[Maps, VoxelSize], Array]] = {
    "distance": decode_distance,
    "paper": decode_paper,
    "biapy": decode_biapy,
}
