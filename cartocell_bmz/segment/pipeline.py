"""One image to cells and lumens on its own grid."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from skimage.segmentation import relabel_sequential

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import MDCK_CELL_SIZE
from cartocell_bmz.image import SPACE, as_ids, voxel_size_of
from cartocell_bmz.measure.pipeline import cells_and_lumens
from cartocell_bmz.runtime.model import Model
from cartocell_bmz.segment.decode import DECODERS
from cartocell_bmz.segment.prepare import is_featureless, outline_stack, working_shape
from cartocell_bmz.segment.resample import resample_labels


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
        return int(np.count_nonzero(np.bincount(self.cells.to_numpy().ravel())[1:]))

    @property
    def lumen_count(self) -> int:
        """The number of lumens."""
        return int(self.lumens.max())


def segment_image(
    image: xr.DataArray, model: Model, cell_size: float = MDCK_CELL_SIZE
) -> Segmentation:
    """Find the cells of one stack.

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
    cells = find_cells(image, model, cell_size)
    both = cells_and_lumens(cells.to_numpy(), voxel_size_of(cells))
    return Segmentation(*(cells.copy(data=labels) for labels in both))


def find_cells(image: xr.DataArray, model: Model, cell_size: float) -> xr.DataArray:
    """Do as `segment_image` does, without the lumens."""
    voxel_size, use = voxel_size_of(image), model.description.use
    if others := set(image.dims) - {"channel", *SPACE}:
        raise CartoCellError(f"Select one index along {sorted(map(str, others))} first.")
    if not 0 < cell_size < np.inf:
        raise CartoCellError(f"The cell size must be above 0, not {cell_size}.")
    channels = image.transpose(..., *SPACE).to_numpy()
    shape = channels.shape[-3:]
    working = working_shape(shape, voxel_size, use.voxel_size_um, cell_size / use.cell_size_um)
    stack = outline_stack(channels.reshape(-1, *shape), working)
    if is_featureless(stack):
        cells = np.zeros(working, np.int32)
    else:
        cells = DECODERS[use.decoder](model.probabilities(stack), use.voxel_size_um)
    ids = as_ids(relabel_sequential(resample_labels(cells, shape))[0])
    return xr.DataArray(ids, {axis: image[axis].variable for axis in SPACE}, SPACE)
