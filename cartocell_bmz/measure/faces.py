"""The voxel faces between regions, each with the true surface area that it stands for.

Counting faces overstates a ball's area by half. But a surface with unit normal n shows a share
|n_k| of its area to axis k, so weighting each face by its own |n_k| sums to the true area, at any
spacing and any tilt. The normal comes from the faces nearby on the same surface, which keeps the
edges between surfaces sharp.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from cartocell_bmz.core.blocks import Block, split_into_blocks, whole_box, within
from cartocell_bmz.core.grid import (
    Array,
    VoxelSize,
    ball_diameter,
    corner_of,
    flat_strides,
    pair_keys,
)
from cartocell_bmz.core.threads import map_in_threads, resolve_threads

VOXELS_IN_A_BLOCK = 2**22

_MOST_BLOCKS_AT_ONCE = 4
_FACES_IN_CACHE = 2**14
_SMOOTHING_IN_CELL_SIZES = 0.1


@dataclass(frozen=True)
class Faces:
    """One entry for each face of a cell's voxel that meets another region."""

    cell: Array
    other: Array
    voxel: Array
    """The (z, y, x) of the cell's own voxel."""
    axis: Array
    outward: Array
    """+1 if the other region lies further along the axis, else -1."""
    area: Array
    """In µm²."""
    normal: Array
    """The unit (z, y, x) normal of the smooth surface there, pointing out of the cell."""

    def __getitem__(self, chosen: Array) -> "Faces":
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Faces(*(getattr(self, field.name).take(index, axis=0) for field in fields(self)))

    def steps(self) -> Array:
        """Return the (n, 3) step in z, y, x from each voxel across its face."""
        return np.asarray(np.eye(3, dtype=np.int32).take(self.axis, 0) * self.outward[:, None])

    def centres(self, voxel_size: VoxelSize) -> Array:
        """Return the (n, 3) position in z, y, x of each face's centre, in µm."""
        centres = self.voxel.T.astype(float, order="C")
        centres[self.axis, np.arange(len(self.axis))] += self.outward / 2
        return np.asarray((centres * np.reshape(voxel_size, (3, 1))).T)


def smoothing_for(voxel_counts: Array, voxel_size: VoxelSize) -> float:
    """Give the distance in µm over which to average the normals of cells with these sizes."""
    cell_size = ball_diameter(float(np.median(voxel_counts)) * np.prod(voxel_size))
    return float(_SMOOTHING_IN_CELL_SIZES * cell_size)


def find_faces(
    regions: Array,
    cell_count: int,
    voxel_size: VoxelSize,
    smoothing_um: float,
    corner: Array | int = 0,
) -> Faces:
    """Find every face of the cells, with its area and its normal.

    Parameters
    ----------
    regions
        A (z, y, x) label image, in which 1 to `cell_count` are cells. Its border must hold none.
    cell_count
        The number of cells.
    voxel_size
        z, y, x in µm.
    smoothing_um
        The distance over which normals are averaged. At least two voxels are used.
    corner
        If it is a crop: its first voxel in the whole, so that its normals are those of the whole.

    Returns
    -------
    Faces
        A face between two cells is listed twice, once for each.
    """
    flat = regions.ravel()
    strides = flat_strides(regions)
    found = [np.flatnonzero(flat[:-stride] != flat[stride:]) for stride in strides]
    axis: Array = np.repeat(np.arange(3), [len(indices) for indices in found])
    index: Array = np.concatenate(found)
    near: Array = flat[index]
    far: Array = flat[index + strides[axis]]
    near_is_cell, far_is_cell = ((side > 0) & (side <= cell_count) for side in (near, far))
    kept = near_is_cell | far_is_cell
    axis, index, near, far, near_is_cell, far_is_cell = (
        values[kept] for values in (axis, index, near, far, near_is_cell, far_is_cell)
    )
    # These have a row for each axis, along which NumPy is several times as fast.
    voxel = np.array(np.unravel_index(index, regions.shape), np.int32)
    step = axis == np.arange(3)[:, None]

    # A wall is a surface of its own; a lumen or the outside is one surface over all its cells.
    base = int(flat.max()) + 1
    is_wall = near_is_cell & far_is_cell
    surface = np.where(is_wall, pair_keys(near, far, base), np.where(near_is_cell, far, near))
    facing = np.where(np.where(is_wall, near < far, near_is_cell), 1.0, -1.0)
    raw_area = (np.prod(voxel_size) / np.array(voxel_size))[axis]
    position = voxel + (step / 2 + np.reshape(corner, (-1, 1)))
    position *= _in_lattice_steps(voxel_size, smoothing_um)[:, None]
    normal = _normals(surface, position, axis, facing * raw_area) * facing.astype("f4")
    area = raw_area * np.abs(normal[axis, np.arange(len(axis))])

    def both_sides(of_near: Array, of_far: Array) -> Array:
        return np.concatenate([of_near.compress(near_is_cell, 0), of_far.compress(far_is_cell, 0)])

    ones = np.ones(len(axis), np.int32)
    return Faces(
        cell=both_sides(near, far),
        other=both_sides(far, near),
        voxel=both_sides(voxel.T, (voxel + step).T),
        axis=both_sides(axis, axis),
        outward=both_sides(ones, -ones),
        area=both_sides(area, area),
        normal=both_sides(normal.T, -normal.T),
    )


def threads_for_blocks(threads: int) -> int:
    """Limit a number of threads, each of which holds the faces of one block in memory."""
    return min(resolve_threads(threads), _MOST_BLOCKS_AT_ONCE)


def find_summed_faces(
    regions: Array, cell_count: int, voxel_size: VoxelSize, smoothing_um: float, threads: int
) -> Faces:
    """Do as `find_faces` in little memory, block by block, for a large label image.

    One of its faces stands for each wall between two cells, with the area of all. The faces that
    meet any other region are kept one by one, in narrow types.
    """
    halo = np.ceil(2 / _in_lattice_steps(voxel_size, smoothing_um)).astype(int) + 2
    voxel_type = np.min_scalar_type(-max(*regions.shape, 2**8))
    types = (np.int32, np.int32, voxel_type, np.int8, np.int8, np.float32, np.float16)

    def holds_cells(block: Block) -> bool:
        view = regions[block.view]
        return bool(((view > 0) & (view <= cell_count)).any())

    def faces_in_core(block: Block) -> list[Array]:
        view = np.pad(regions[block.view].astype(np.int32), 1)
        corner = corner_of(block.view) - 1
        faces = find_faces(view, cell_count, voxel_size, smoothing_um, corner)
        in_core = np.zeros(view.shape, bool)
        in_core[1:, 1:, 1:][within(block.core, block.view)] = True
        faces = _with_summed_walls(faces, in_core[*faces.voxel.T], cell_count)
        faces = replace(faces, voxel=faces.voxel + corner)
        typed = zip(fields(faces), types, strict=True)
        return [getattr(faces, field.name).astype(dtype) for field, dtype in typed]

    blocks = split_into_blocks(whole_box(regions.shape), VOXELS_IN_A_BLOCK, halo, halo)
    found = map_in_threads(faces_in_core, filter(holds_cells, blocks), threads_for_blocks(threads))
    columns = list(zip(*found, strict=True))
    return Faces(*(np.concatenate(columns.pop(0)) for _ in types))


def _with_summed_walls(faces: Faces, is_chosen: Array, cell_count: int) -> Faces:
    """Select faces, and keep one for each side of each wall, with the area of all."""
    is_wall = (faces.other > 0) & (faces.other <= cell_count)
    on_walls = np.flatnonzero(is_chosen & is_wall)
    free = np.flatnonzero(is_chosen & ~is_wall)
    keys = faces.cell[on_walls].astype(np.int64) * (cell_count + 1) + faces.other[on_walls]
    wall, walls = pd.factorize(keys)
    one_face = np.zeros(len(walls), int)
    one_face[wall] = on_walls
    area = np.concatenate([faces.area[free], np.bincount(wall, faces.area[on_walls])])
    return replace(faces[np.concatenate([free, one_face])], area=area)


def _in_lattice_steps(voxel_size: VoxelSize, smoothing_um: float) -> Array:
    """Give a voxel's size in steps of the lattice on which normals are averaged."""
    return np.asarray(np.divide(voxel_size, max(smoothing_um, 2 * max(voxel_size))))


def _normals(surface: Array, position: Array, axis: Array, signed_area: Array) -> Array:
    """Estimate (3, n) normals, by averaging area vectors on a coarse lattice for each surface."""
    surface = pd.factorize(surface)[0]
    node = position.astype(np.int32)
    fraction = (position - node).astype(np.float32)
    low = np.full((3, surface.max() + 1), node.max(), np.int32)
    high = np.zeros_like(low)
    for k in range(3):
        np.minimum.at(low[k], surface, node[k])
        np.maximum.at(high[k], surface, node[k])
    extent = high - low + 2
    ends = np.cumsum(extent.prod(axis=0))
    _, height, width = extent
    strides = np.stack([height * width, width, np.ones_like(width)])
    origin = ends - extent.prod(axis=0) - (low * strides).sum(axis=0)

    def corners(part: slice) -> Iterator[tuple[Array, Array]]:
        """Yield the eight lattice nodes round some faces, each with its share."""
        z_step, y_step, _ = steps = strides.take(surface[part], axis=1)
        shares = (1 - fraction[:, part], fraction[:, part])
        first = origin[surface[part]] + (node[:, part] * steps).sum(axis=0)
        for z, in_plane in enumerate((first, first + z_step)):
            for y, in_row in enumerate((in_plane, in_plane + y_step)):
                of_row = shares[z][0] * shares[y][1]
                yield in_row, of_row * shares[0][2]
                yield in_row + 1, of_row * shares[1][2]

    parts = [
        slice(start, start + _FACES_IN_CACHE) for start in range(0, len(axis), _FACES_IN_CACHE)
    ]
    vectors = np.zeros((3, ends[-1]), np.float32)
    normal = np.zeros((3, len(axis)), np.float32)
    for part in parts:
        component = axis[part] * ends[-1]
        area = signed_area[part].astype(np.float32)
        for at, share in corners(part):
            np.add.at(vectors.ravel(), component + at, share * area)
    for part in parts:
        for at, share in corners(part):
            for total, values in zip(normal[:, part], vectors, strict=True):
                total += values.take(at) * share
    length = np.sqrt((normal**2).sum(axis=0))
    # A speck's faces cancel, and any direction will do.
    unit = np.divide(normal, length, out=np.full_like(normal, 3**-0.5), where=length > 1e-6)
    return np.asarray(unit)
