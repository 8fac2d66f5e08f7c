"""Probability maps to cells. Sizes are in voxels of the model's grid, so they scale with cells."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from cartocell_bmz.grid import Array, VoxelSize
from cartocell_bmz.measure.cavities import cavities
from cartocell_bmz.segment.decode_paper import decode_biapy, decode_paper
from cartocell_bmz.segment.maps import Maps
from cartocell_bmz.segment.merge import Pieces
from cartocell_bmz.segment.voronoi import fill_to_nearest, without_small

_SMALLEST_TISSUE = 3000
# Tissue averages over 0.9, and blurred noise that passes for it about 0.7.
_LEAST_MEAN_REGION = 0.8
_SMALLEST_CELL = 60
_SMALLEST_LUMEN = 8
_LIKELY_LUMEN = 0.2
_LARGEST_GAP = 200
_FAINTEST_LINING = 0.4
_PEAK_SMOOTHING = 0.8
_SEED_LEVEL = 0.3
_DEPTH_IN_FLOODING = 0.3


def decode_distance(maps: Maps, voxel_size: VoxelSize) -> Array:
    """Flood from the peaks of the distance map, then join the pieces that make one cell."""
    pieces = _flooded(maps)
    cells = Pieces.of(pieces, maps).owners()[pieces]
    # A lumen as small as a cell looks much like one, so less than an even chance will do.
    ids = cells.ravel()
    cells *= (np.bincount(ids, maps["lumen"].ravel()) <= _LIKELY_LUMEN * np.bincount(ids))[cells]
    # A piece of region with no core is haze or debris, not part of some distant cell.
    territory = (cells > 0) | _gaps_between_cells(cells > 0, maps)
    return fill_to_nearest(without_small(cells, _SMALLEST_CELL), territory, voxel_size)


def _flooded(maps: Maps) -> Array:
    """Cut the tissue into pieces, so finely that none should span two cells."""
    region = _sure_tissue(maps["region"])
    depth = ndimage.gaussian_filter(maps["distance"], _PEAK_SMOOTHING)
    peaks = region & (depth > _SEED_LEVEL) & (depth == ndimage.maximum_filter(depth, 3))
    wall = maps["contour"] - _DEPTH_IN_FLOODING * maps["distance"]
    return np.asarray(watershed(wall, ndimage.label(peaks)[0], mask=region))


def _sure_tissue(region: Array) -> Array:
    """Keep the pieces that are as large as a cell, and that the network does not merely suspect."""
    pieces, _ = ndimage.label(region > 0.5)
    inside = pieces > 0
    sizes, sums = (np.bincount(pieces[inside], w, minlength=1) for w in (None, region[inside]))
    return np.asarray(((sizes >= _SMALLEST_TISSUE) & (sums >= _LEAST_MEAN_REGION * sizes))[pieces])


def _gaps_between_cells(tissue: Array, maps: Maps) -> Array:
    """Find the holes that are specks, that are small and unlike a lumen, or have no lining."""
    holes = cavities(tissue)
    sizes = np.bincount(holes.ravel())
    unlike_lumen = np.bincount(holes.ravel(), maps["lumen"].ravel()) < 0.25 * sizes
    rim = (holes > 0) & ndimage.binary_dilation(tissue)
    lining, faces = (np.bincount(holes[rim], v, len(sizes)) for v in (maps["contour"][rim], None))
    is_gap = (sizes < _SMALLEST_LUMEN) | (unlike_lumen & (sizes < _LARGEST_GAP))
    is_gap |= lining < _FAINTEST_LINING * faces
    is_gap[0] = False
    return np.asarray(is_gap[holes])


DECODERS: dict[str, Callable[[Maps, VoxelSize], Array]] = {
    "distance": decode_distance,
    "paper": decode_paper,
    "biapy": decode_biapy,
}
