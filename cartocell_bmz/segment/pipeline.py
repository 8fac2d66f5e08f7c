"""One image to cells on its own grid."""

from collections.abc import Sequence
from functools import partial

from cartocell_bmz.grid import Array, VoxelSize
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


def find_cells(
    stacks: Array,
    voxel_size: VoxelSize,
    model: Model,
    cell_size: float,
    outlines: Sequence[Array] = (),
) -> tuple[Array, int]:
    """Give the cells of (channel, z, y, x) `stacks`, and how many stray ones were left out.

    `outlines` stand in for detection.
    """
    check_voxel_size(voxel_size, cell_size)
    use, shape, channels = model.description.use, stacks.shape[1:], list(stacks)
    scale = cell_size / use.cell_size_um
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

    return segment_field(Field(channels, objects, to_working, is_drawn=bool(outlines)), decode)
