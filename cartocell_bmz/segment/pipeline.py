"""One image to cells and lumens on its own grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import MDCK_CELL_SIZE, Array
from cartocell_bmz.image import SPACE, voxel_size_of
from cartocell_bmz.measure.pipeline import cells_and_lumens
from cartocell_bmz.measure.runs import Runs
from cartocell_bmz.runtime.model import Model
from cartocell_bmz.segment.decode import DECODERS
from cartocell_bmz.segment.detect import (
    COARSE_IN_WORKING_VOXELS,
    find_objects,
    objects_from_outlines,
)
from cartocell_bmz.segment.field import Field, segment_field
from cartocell_bmz.segment.prepare import check_finite, check_voxel_size, working_shape
from cartocell_bmz.segment.resample import resampled_shape


@dataclass(frozen=True)
class Segmentation:
    """Cell ids and lumen ids as (z, y, x) arrays with the image's coordinates; 0 is neither.

    A lumen is a space that cells enclose.
    """

    cells: xr.DataArray
    lumens: xr.DataArray

    @property
    def cell_count(self) -> int:
        """The number of cells."""
        return len(np.unique(Runs.of(self.cells.to_numpy()).label))

    @property
    def lumen_count(self) -> int:
        """The number of lumens."""
        return int(self.lumens.max())


def segment_image(
    image: xr.DataArray, model: Model, cell_size: float = MDCK_CELL_SIZE
) -> Segmentation:
    """Find the cells of a cropped cyst or of a whole field.

    Parameters
    ----------
    image
        Axes z, y, x in any order, with coordinates in µm. Every `channel`, if there is such an
        axis, is taken to show cell outlines.
    model
        From `load_model`.
    cell_size
        Diameter in µm of a ball with a typical cell's volume.
    """
    cells, _ = find_cells(image, model, cell_size)
    both = cells_and_lumens(cells.to_numpy(), voxel_size_of(cells))
    return Segmentation(*(cells.copy(data=labels) for labels in both))


def find_cells(
    image: xr.DataArray, model: Model, cell_size: float, outlines: Sequence[Array] = ()
) -> tuple[xr.DataArray, int]:
    """Give the cells, and how many stray ones were left out. `outlines` stand in for detection."""
    voxel_size, use = voxel_size_of(image), model.description.use
    if others := set(image.dims) - {"channel", *SPACE}:
        raise CartoCellError(f"Select one index along {sorted(map(str, others))} first.")
    check_voxel_size(voxel_size, cell_size)
    stacks = image.transpose(..., *SPACE).to_numpy()
    shape, scale = stacks.shape[-3:], cell_size / use.cell_size_um
    channels = list(stacks.reshape(-1, *shape))
    for channel in channels:
        check_finite(channel)

    z, y, x = (step * scale * COARSE_IN_WORKING_VOXELS for step in use.voxel_size_um)
    coarse = resampled_shape(shape, voxel_size, (z, y, x))
    objects = (
        objects_from_outlines(outlines, shape, coarse)
        if outlines
        else find_objects(channels, coarse)
    )
    to_working = partial(
        working_shape, voxel_size=voxel_size, model_voxel_size=use.voxel_size_um, scale=scale
    )

    def decode(stack: Array) -> Array:
        return DECODERS[use.decoder](model.probabilities(stack), use.voxel_size_um)

    cells, strays = segment_field(
        Field(channels, objects, to_working, is_drawn=bool(outlines)), decode
    )
    return xr.DataArray(cells, {axis: image[axis].variable for axis in SPACE}, SPACE), strays
