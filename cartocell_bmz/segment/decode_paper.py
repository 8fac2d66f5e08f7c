"""Probability maps to cells, as the CartoCell authors do it for their own models."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from cartocell_bmz.grid import Array, VoxelSize
from cartocell_bmz.segment.voronoi import fill_to_nearest, without_small

_SMALLEST_SEED = 5
_CLOSING_RADIUS = 5


def decode_paper(maps: Mapping[str, Array], voxel_size: VoxelSize) -> Array:
    """The post-processing of Andrés-San Román et al. 2023. It fills lumens under about 7 µm."""
    interior = maps["interior"]
    markers = without_small(
        ndimage.label((interior > 0.2) & (maps["contour"] < 0.2))[0], _SMALLEST_SEED
    )
    if not markers.any():
        return markers
    cells = watershed(-interior, markers, mask=interior > 0.25)
    territory = _closed(maps["region"] > _otsu(maps["region"]))
    return fill_to_nearest(cells * territory, territory, voxel_size)


def decode_biapy(maps: Mapping[str, Array], voxel_size: VoxelSize) -> Array:
    """BiaPy's decoding of the CartoCell models on BioImage.IO, with thresholds from the maps."""
    interior, contour, region = (maps[name] for name in ("interior", "contour", "region"))
    level = _otsu(interior)
    seeds = (interior > level) & (contour < _otsu(contour))
    markers = without_small(ndimage.label(seeds)[0], _SMALLEST_SEED)
    cells = watershed(-interior, markers, mask=interior > level / 2)
    territory = region > _otsu(region)
    return fill_to_nearest(cells * territory, territory, voxel_size)


def _otsu(values: Array) -> float:
    return float(threshold_otsu(values.ravel()))


def _closed(mask: Array) -> Array:
    """Close with a ball. Two distance maps do that far faster than dilation and erosion."""
    if not mask.any():
        return mask
    margin = _CLOSING_RADIUS + 1
    grown = ndimage.distance_transform_edt(~np.pad(mask, margin)) <= _CLOSING_RADIUS
    closed = ndimage.distance_transform_edt(grown) > _CLOSING_RADIUS
    return np.asarray(closed[(slice(margin, -margin),) * 3])
