"""One image to cells on its own grid."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cartocell_bmz.errors import listed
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

_SMALLEST_CYST = 1000
"""In voxels of the coarse grid: a ball of about three cells across."""


def find_cells(
    stacks: Array,
    voxel_size: VoxelSize,
    model: Model,
    cell_size: float,
    outlines: Sequence[Array] = (),
) -> tuple[Array, list[str]]:
    """Give the cells of (channel, z, y, x) `stacks`, and a sentence on all that was left out.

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

    cells, strays = segment_field(Field(channels, objects, to_working, bool(outlines)), decode)
    notes = [f"Stray cells, alone or in clumps of under 4, left unlabelled: {strays}."] * bool(
        strays
    )
    if barren := _barren(objects, cells, voxel_size):
        notes.append(f"No cells were found in the objects near (y, x) = {listed(barren, 8)} µm.")
    if not cells.any():
        extent = " x ".join(f"{n * step:.3g}" for n, step in zip(shape, voxel_size, strict=True))
        notes.append(
            f"No cells of about {cell_size:g} µm were found in {extent} µm. "
            "If there are some, check the channel, the voxel size and --cell-size."
        )
    return cells, notes


def _barren(objects: Array, cells: Array, voxel_size: VoxelSize) -> list[str]:
    """Place the objects that are as large as a cyst and hold no cell."""
    centres = [
        ((np.arange(n) + 0.5) * size / n).astype(int)
        for n, size in zip(objects.shape, cells.shape, strict=True)
    ]
    sizes = np.bincount(objects.ravel())
    sizes[[0, *np.unique(objects[cells[np.ix_(*centres)] > 0])]] = 0
    places = (
        np.argwhere(objects == n).mean(axis=0) + 0.5
        for n in np.flatnonzero(sizes >= _SMALLEST_CYST)
    )
    return [
        "({1:.0f}, {2:.0f})".format(*place * cells.shape / objects.shape * voxel_size)
        for place in places
    ]
