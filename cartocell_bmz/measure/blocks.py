"""Cutting a large cluster into blocks of whole cells, so that each is measured in little memory.

Lumens, cysts and what the stack cuts are found once, for the whole cluster. A block has its own
cells and all that touch them, so every cell is measured as it would be in the whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import ndimage

from cartocell_bmz.core.grid import Array, corner_of, enclosing_box
from cartocell_bmz.core.threads import map_in_threads
from cartocell_bmz.measure.anatomy import Anatomy
from cartocell_bmz.measure.faces import find_faces, smoothing_for, threads_for_blocks

RUNS_IN_A_BLOCK = 100_000
"""Each run of voxels along x stands for about five faces, which are what takes memory."""

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class BlockAnatomy(Anatomy):
    """A crop of a cluster, in which regions keep their numbers and all that is known of them.

    `runs` are those of its own cells. `faces` are those of all in the crop, at whose border
    other cells end as if unseen.

    Attributes
    ----------
    whole
        The cluster.
    is_own
        For each region, whether it is a cell that this block measures.
    """

    whole: Anatomy = field(kw_only=True)
    is_own: Array = field(kw_only=True)

    @property
    def corner_in_cluster(self) -> Array:
        """Where its crop begins in that of the whole cluster."""
        return np.asarray(self.cluster.corner - self.whole.cluster.corner)

    @cached_property
    def is_open(self) -> Array:
        """For each cyst, whether it is open in the whole cluster."""
        return self.whole.is_open


def map_blocks(
    work: Callable[[BlockAnatomy], _Result], anatomy: Anatomy, threads: int
) -> Iterator[_Result]:
    """Apply a function to blocks, of which each cell of a cluster is in exactly one.

    Each thread holds one block at a time, so a result must not refer to its block.
    """
    cluster = anatomy.cluster
    count = cluster.count
    size = len(anatomy.kind)
    boxes = ndimage.find_objects(cluster.cells)
    corners = np.array([corner_of(box) for box in boxes])
    run_counts = np.bincount(anatomy.runs.label, minlength=size)[1 : count + 1]
    faces = anatomy.faces
    walls = faces[(faces.other > 0) & (faces.other <= count)]
    smoothing = smoothing_for(anatomy.voxel_counts[1 : count + 1], anatomy.voxel_size)

    def cut_out(members: Array) -> BlockAnatomy:
        is_own = np.zeros(size, bool)
        is_own[members + 1] = True
        seen = np.union1d(members + 1, walls.other[is_own[walls.cell]])
        box = enclosing_box([boxes[cell - 1] for cell in seen], 2, anatomy.regions.shape)
        regions = anatomy.regions[box].astype(np.int32)
        for axis in range(3):
            for end in (0, -1):
                side = np.moveaxis(regions, axis, 0)[end]
                side[(side > 0) & (side <= count)] = size - 1
        corner = corner_of(box)
        runs = anatomy.runs[is_own[anatomy.runs.label]]
        crop = replace(
            cluster,
            cells=regions * (regions <= count),
            corner=cluster.corner + corner,
            unseen=regions == size - 1,
            missing_nearby=None,
            is_large=False,
        )
        return BlockAnatomy(
            crop,
            anatomy.voxel_size,
            regions,
            replace(runs, start=runs.start - corner),
            find_faces(regions, count, anatomy.voxel_size, smoothing, corner),
            anatomy.kind,
            anatomy.cyst,
            anatomy.is_cut,
            anatomy.voxel_counts,
            anatomy.sheet,
            whole=anatomy,
            is_own=is_own,
        )

    parts = _bisect(np.arange(count), corners * anatomy.voxel_size, run_counts)
    return map_in_threads(
        lambda members: work(cut_out(members)), parts, threads_for_blocks(threads)
    )


def _bisect(members: Array, positions: Array, run_counts: Array) -> Iterator[Array]:
    """Halve a set of cells across its longest side, until each part is small enough."""
    if run_counts[members].sum() <= RUNS_IN_A_BLOCK or len(members) == 1:
        yield members
        return
    along = positions[members, np.ptp(positions[members], axis=0).argmax()]
    for half in np.array_split(members[np.argsort(along, kind="stable")], 2):
        yield from _bisect(half, positions, run_counts)
