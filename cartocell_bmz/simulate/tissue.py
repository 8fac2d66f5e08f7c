"""Epithelia as exact labels: an outline, its lumens, and relaxed Voronoi cells between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from skimage.measure import label
from skimage.segmentation import relabel_sequential

from cartocell_bmz.choices import Kind
from cartocell_bmz.grid import WORKING_VOXEL_SIZE, Array, VoxelSize
from cartocell_bmz.segment.voronoi import fill_to_nearest
from cartocell_bmz.simulate.smooth import log_uniform, smooth_noise

_MARGIN_UM = 8.0
_FEWEST_CELLS = 8


@dataclass(frozen=True)
class Tissue:
    """Cell ids and lumen ids on one grid; 0 is neither."""

    cells: Array
    lumens: Array
    voxel_size: VoxelSize


@dataclass(frozen=True)
class _Body:
    """A tissue before it is cut into cells. Both depths are positive within the wall, in µm."""

    below_basal: Array
    above_apical: Array
    cell_volume: float
    single_layer: bool


def grow_tissue(
    rng: np.random.Generator, kind: Kind = "cyst", voxel_size: VoxelSize = WORKING_VOXEL_SIZE
) -> Tissue:
    """Draw one tissue. A `cyst` or `small-lumen` is one closed layer round one lumen."""
    if kind == "touching":
        return _touching(rng, voxel_size)
    if kind == "cells-in-lumen":
        return _with_cells_in_lumen(rng, grow_tissue(rng, "cyst", voxel_size))
    return _cut_into_cells(rng, _BODIES[kind](rng, voxel_size), voxel_size)


def _touching(rng: np.random.Generator, voxel_size: VoxelSize) -> Tissue:
    """Press two cysts together along x, by about 2 µm."""
    left, right = (grow_tissue(rng, "cyst", voxel_size) for _ in range(2))
    tips = [np.argwhere(tissue.cells > 0) for tissue in (left, right)]
    shift = tips[0][tips[0][:, 2].argmax()] - tips[1][tips[1][:, 2].argmin()]
    shift[2] -= round(2 / voxel_size[2])
    left_corner, right_corner = np.maximum(-shift, 0), np.maximum(shift, 0)
    shape = np.maximum(left_corner + left.cells.shape, right_corner + right.cells.shape)
    cells, cavity = np.zeros(shape, np.uint16), np.zeros(shape, bool)
    for tissue, corner in ((right, right_corner), (left, left_corner)):
        box = tuple(map(slice, corner, corner + tissue.cells.shape))
        cavity[box] |= tissue.lumens > 0
        cells[box] = np.where(tissue.cells > 0, tissue.cells + cells.max(), cells[box])
    return _tidy(cells, cavity & (cells == 0), voxel_size)


def _with_cells_in_lumen(rng: np.random.Generator, cyst: Tissue) -> Tissue:
    """Add rounded cells that rest on the apical surface."""
    cells, cavity = cyst.cells.copy(), cyst.lumens > 0
    positions = np.argwhere(cavity)
    room = ndimage.distance_transform_edt(cavity, sampling=cyst.voxel_size)[cavity]
    for _ in range(rng.integers(1, 4)):
        radius = min(rng.uniform(3.5, 6), 0.6 * room.max())
        centre = rng.choice(positions[np.abs(room - 0.7 * radius) < max(cyst.voxel_size)])
        ball = np.linalg.norm((positions - centre) * cyst.voxel_size, axis=1) < radius
        cells[tuple(positions[ball].T)] = cells.max() + 1
    return _tidy(cells, cavity & (cells == 0), cyst.voxel_size)


def _cut_into_cells(rng: np.random.Generator, body: _Body, voxel_size: VoxelSize) -> Tissue:
    wall = (body.below_basal > 0) & (body.above_apical > 0)
    shape = wall.shape
    positions: Array = np.argwhere(wall) * np.array(voxel_size, np.float32)
    # The short warp bends walls; the long one stretches whole groups of cells.
    for length_um, shift_um in ((4, rng.uniform(0.15, 0.7)), (10, rng.uniform(0, 3))):
        for axis in range(3):
            positions[:, axis] += shift_um * smooth_noise(rng, shape, length_um, voxel_size)[wall]
    basal, apical = body.below_basal[wall], body.above_apical[wall]

    count = max(_FEWEST_CELLS, round(len(positions) * np.prod(voxel_size) / body.cell_volume))
    sites = positions[np.abs(basal - apical) < max(voxel_size)] if body.single_layer else positions
    distances, nearest = KDTree(_relaxed_seeds(rng, sites, count)).query(positions, k=2)

    # Free faces are domed: they fall back where two cells meet.
    groove = np.exp(-(distances[:, 1] - distances[:, 0]) / 3.5)
    outside = basal < groove * rng.uniform(0, 1.8)
    inside = apical < groove * rng.uniform(0, 1.2)
    cells = np.zeros(shape, np.uint16)
    cells[wall] = np.where(outside | inside, 0, nearest[:, 0] + 1)
    cavity = (body.below_basal > 0) & ~wall
    cavity[wall] = inside & ~outside
    return _tidy(cells, cavity, voxel_size)


def _relaxed_seeds(rng: np.random.Generator, sites: Array, count: int) -> Array:
    sites = sites[rng.integers(len(sites), size=60 * count)]
    seeds = sites[:count].copy()
    for _ in range(rng.integers(3, 12)):
        owner = KDTree(seeds).query(sites)[1]
        sums = seeds.copy()
        np.add.at(sums, owner, sites)
        seeds = sums / (np.bincount(owner, minlength=count)[:, None] + 1)
    # Seeds off the mid-surface tilt the walls, which is what makes scutoids.
    return np.asarray(seeds + rng.normal(0, rng.uniform(0.1, 0.6), seeds.shape))


def _tidy(cells: Array, cavity: Array, voxel_size: VoxelSize) -> Tissue:
    """Give stray pieces of cells, and gaps that are no lumen, to the nearest whole cell."""
    pieces = label(cells, connectivity=1)
    sizes = np.bincount(pieces.ravel())
    owner = np.zeros(len(sizes), int)
    owner[pieces] = cells
    largest = np.zeros(owner.max() + 1, int)
    np.maximum.at(largest, owner, sizes)
    kept = (sizes == largest[owner]) & (sizes * np.prod(voxel_size) > 60) & (owner > 0)
    holes = label(cavity, connectivity=1)
    lumen = (np.bincount(holes.ravel()) * np.prod(voxel_size) > 15)[holes] & cavity
    tissue = ndimage.binary_fill_holes((cells > 0) | cavity) & ~lumen
    cells = fill_to_nearest(np.where(kept[pieces], cells, 0), tissue, voxel_size)
    return Tissue(
        relabel_sequential(cells)[0].astype(np.uint16),
        label(lumen, connectivity=1).astype(np.uint16),
        voxel_size,
    )


def _positions(half_extent: Array, voxel_size: VoxelSize) -> Array:
    """Give the (z, y, x, 3) positions of a box round the origin."""
    axes = [
        np.arange(-half, half, step, dtype=np.float32)
        for half, step in zip(half_extent, voxel_size, strict=True)
    ]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def _lumpy_ellipsoid(
    rng: np.random.Generator, radius: float, spread: float, voxel_size: VoxelSize
) -> tuple[Array, Array]:
    """Give each voxel's depth below a turned, dented ellipsoid, and its position."""
    stretch = rng.uniform(-spread, spread, 3)
    radii = radius * np.exp(stretch - stretch.mean())
    turn = Rotation.random(rng=rng).as_matrix()
    positions = _positions(np.linalg.norm(turn * radii, axis=1) + _MARGIN_UM, voxel_size)
    level = (1 - np.linalg.norm(positions @ (turn / radii), axis=-1)) * radius
    dents = smooth_noise(rng, level.shape, 0.45 * radius, voxel_size).clip(-2, 2)
    inside = level + dents * rng.uniform(0.01, 0.06) * radius > 0
    return ndimage.distance_transform_edt(inside, sampling=voxel_size), positions


def _cyst(rng: np.random.Generator, voxel_size: VoxelSize) -> _Body:
    scale = rng.uniform(0.85, 1.3)
    radius = rng.uniform(14, 30) * scale
    depth, positions = _lumpy_ellipsoid(rng, radius, 0.22, voxel_size)
    flat = rng.random() < 0.1
    height = min((rng.uniform(4.5, 6) if flat else rng.uniform(6, 13)) * scale, 0.6 * depth.max())
    footprint = (rng.uniform(80, 160) if flat else rng.uniform(45, 95)) * scale**2
    return _wall(rng, depth, positions, radius, height, footprint, None, voxel_size)


def grow_cyst(
    rng: np.random.Generator, radius: float, height: float, taller_on_top: float
) -> Tissue:
    """Draw a cyst of a given radius and cell height in µm, on the working grid.

    The cells on the last slice are taller than those at the equator by the share `taller_on_top`.
    """
    depth, positions = _lumpy_ellipsoid(rng, radius, 0.15, WORKING_VOXEL_SIZE)
    body = _wall(rng, depth, positions, radius, height, 70, taller_on_top, WORKING_VOXEL_SIZE)
    return _cut_into_cells(rng, body, WORKING_VOXEL_SIZE)


def _wall(
    rng: np.random.Generator,
    depth: Array,
    positions: Array,
    radius: float,
    height: float,
    footprint: float,
    taller_on_top: float | None,
    voxel_size: VoxelSize,
) -> _Body:
    uneven = rng.uniform(0.03, 0.12) * smooth_noise(rng, depth.shape, radius / 2, voxel_size)
    # Real cells are taller towards one pole.
    lean = rng.uniform(-0.2, 0.2) if taller_on_top is None else taller_on_top
    polar = lean * positions[..., 0] / radius
    heights = height * (1 + (uneven + polar).clip(-0.3, 0.3))
    return _Body(depth, heights - depth, height * footprint, True)


def _small_lumen(rng: np.random.Generator, voxel_size: VoxelSize) -> _Body:
    lumen_radius = rng.uniform(2.2, 4.8)
    depth, positions = _lumpy_ellipsoid(rng, lumen_radius + rng.uniform(8, 14), 0.12, voxel_size)
    squeeze = np.exp(rng.uniform(-0.2, 0.2, 3))
    from_centre = np.linalg.norm((positions - rng.normal(0, 0.7, 3)) * squeeze, axis=-1)
    return _Body(depth, from_centre - lumen_radius, log_uniform(rng, 450, 1600), True)


def _tube(rng: np.random.Generator, voxel_size: VoxelSize) -> _Body:
    lumen_radius, height = log_uniform(rng, 0.6, 3.5), rng.uniform(7, 14)
    along = np.linspace(-1, 1, 400)[:, None]
    heading = Rotation.from_euler("yx", [rng.normal(0, 0.3), rng.uniform(0, np.pi)])
    axis = heading.apply(along * [0, 0, 30] + along**2 * [rng.normal(0, 3), rng.normal(0, 8), 0])
    half_extent = np.abs(axis).max(axis=0) + lumen_radius + height + _MARGIN_UM
    off_axis = np.ones(_positions(half_extent, voxel_size).shape[:3], bool)
    off_axis[tuple(((axis + half_extent) / voxel_size).astype(int).T)] = False
    distance = ndimage.distance_transform_edt(off_axis, sampling=voxel_size)
    swell = smooth_noise(rng, distance.shape, 10, voxel_size).clip(-2, 2)
    return _Body(
        (lumen_radius + height) * (1 + 0.07 * swell) - distance,
        distance - lumen_radius * (1 + 0.15 * swell),
        height * log_uniform(rng, 35, 140),
        True,
    )


def _solid(rng: np.random.Generator, voxel_size: VoxelSize) -> _Body:
    depth, _ = _lumpy_ellipsoid(rng, rng.uniform(13, 27), 0.25, voxel_size)
    return _Body(depth, np.full(depth.shape, np.inf), log_uniform(rng, 400, 2000), False)


def _multi_lumen(rng: np.random.Generator, voxel_size: VoxelSize) -> _Body:
    depth, positions = _lumpy_ellipsoid(rng, rng.uniform(22, 30), 0.25, voxel_size)
    above_apical = np.full(depth.shape, np.inf)
    for _ in range(rng.integers(2, 5)):
        room = np.minimum(depth, above_apical) - 7
        candidates = np.argwhere(room > 3)
        if not len(candidates):
            break
        centre = tuple(rng.choice(candidates))
        distance = np.linalg.norm(positions - positions[centre], axis=-1)
        above_apical = np.minimum(above_apical, distance - room[centre])
    return _Body(depth, above_apical, log_uniform(rng, 500, 1400), False)


_BODIES: dict[Kind, Callable[[np.random.Generator, VoxelSize], _Body]] = {
    "cyst": _cyst,
    "small-lumen": _small_lumen,
    "tube": _tube,
    "solid": _solid,
    "multi-lumen": _multi_lumen,
}
