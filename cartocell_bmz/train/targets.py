"""The maps that a network learns to give, made from cell labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries

from cartocell_bmz.grid import WORKING_VOXEL_SIZE, Array


@dataclass(frozen=True)
class Truth:
    """Labels of one stack on the working grid, with the one map that a patch cannot give."""

    cells: Array
    lumens: Array
    distance: Array

    @classmethod
    def of(cls, cells: Array, lumens: Array) -> "Truth":
        """Add each voxel's distance to its cell's edge, as a share of that cell's largest."""
        distance = np.zeros(cells.shape, np.float16)
        for cell, box in enumerate(ndimage.find_objects(cells), start=1):
            if box is None:
                continue
            # The stack's own edge is no wall, so the box grows only where the stack goes on.
            box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            inside = cells[box] == cell
            depth = ndimage.distance_transform_edt(inside, sampling=WORKING_VOXEL_SIZE)
            distance[box][inside] = depth[inside] / depth.max()
        return cls(cells, lumens, distance)

    def maps(self, names: Sequence[str]) -> Array:
        """Stack the named target maps as (channel, z, y, x)."""
        contour = find_boundaries(self.cells, connectivity=1, mode="thick")
        region = self.cells > 0
        known = {
            "contour": contour,
            "region": region,
            "interior": region & ~contour,
            "lumen": self.lumens > 0,
            "distance": self.distance,
        }
        return np.stack([known[name] for name in names], dtype=np.float32)
