"""The anatomy of a cluster of cells: what each region is, and which cyst it belongs to."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from cartocell_bmz.core.cavities import label_spaces, walled_in
from cartocell_bmz.core.grid import Array, VoxelSize, dilate
from cartocell_bmz.core.labels import count_voxels
from cartocell_bmz.core.runs import Runs
from cartocell_bmz.measure.clusters import CellCluster, number_type
from cartocell_bmz.measure.faces import Faces, find_faces, find_summed_faces, smoothing_for
from cartocell_bmz.measure.sheets import Sheet, recognise_sheet

_SMALLEST_LUMEN_IN_CELLS = 0.05
# Half of a ball shares a third of its surface with the other half; two cysts that touch, far less.
_SHARED_SURFACE_OF_ONE_CYST = 0.2
_ELONGATED_FROM_AREA_RATIO = 1.12
"""A group is elongated if its surface is this much larger than that of a ball of its volume."""
_CELLS_ROUND_AN_OPEN_LUMEN = 0.3


class RegionKind(IntEnum):
    """What a region is."""

    OUTSIDE = 0
    CELL = 1
    LUMEN = 2
    HOLE = 3
    """An enclosed space that is too small to be a lumen."""
    UNSEEN = 4
    """Outside the stack, or not imaged."""


@dataclass(frozen=True)
class Anatomy:
    """The regions of one cluster: its cells, and the spaces in and round them.

    Region 0 is the outside. The cells follow, then the enclosed spaces, and last the unseen.

    Attributes
    ----------
    cluster
        The cells and their crop.
    voxel_size
        z, y, x in µm.
    regions, runs
        The (z, y, x) crop with each voxel's region, and the same as runs.
    faces
        The voxel faces between the cells and any other region. A large cluster has only one for
        each wall between cells, so its cells are measured in the blocks of `blocks.py`.
    kind
        For each region, its `RegionKind`.
    cyst
        For each region, its cyst, counted from 0; -1 for the outside and the unseen.
    is_cut
        For each region, whether it touches the edge of the stack or missing data.
    voxel_counts
        For each region, its number of voxels.
    sheet
        Its two surfaces, if it is one open layer or was declared a monolayer.
    """

    cluster: CellCluster
    voxel_size: VoxelSize
    regions: Array
    runs: Runs
    faces: Faces
    kind: Array
    cyst: Array
    is_cut: Array
    voxel_counts: Array
    sheet: Sheet | None = None

    @property
    def corner_in_cluster(self) -> Array:
        """Where its crop begins in that of the whole cluster, which only a block's is not."""
        return np.zeros(3, int)

    def with_faces(self, faces: Faces) -> "Anatomy":
        """Give a copy with only some of the faces, whose cysts are open where this one's are."""
        copy = replace(self, faces=faces)
        vars(copy)["is_open"] = self.is_open
        return copy

    def members(self, cyst: int, *kinds: RegionKind) -> Array:
        """List a cyst's regions of these kinds."""
        return np.flatnonzero((self.cyst == cyst) & np.isin(self.kind, kinds))

    def lumens(self, cyst: int) -> Array:
        """List the regions that are a cyst's lumens, the largest first."""
        regions = self.members(cyst, RegionKind.LUMEN)
        return regions[np.argsort(-self.voxel_counts[regions], kind="stable")]

    @cached_property
    def is_open(self) -> Array:
        """For each cyst, whether the outside reaches into a hollow that many of its cells line."""
        return np.array([self._is_open(cyst) for cyst in range(self.cyst.max() + 1)])

    def _is_open(self, cyst: int) -> bool:
        if self.sheet:
            return False
        members = self.members(cyst, RegionKind.CELL)
        # The search is slow, and needless if most cells line a lumen.
        at_a_lumen = self.faces.cell[self.kind[self.faces.other] == RegionKind.LUMEN]
        if np.isin(members, at_a_lumen).mean() >= 0.75:
            return False
        tissue = (self.cyst == cyst)[self.regions]
        hollows, count = ndimage.label(walled_in(tissue) & (self.regions == 0))
        faces = self.faces[(self.cyst[self.faces.cell] == cyst) & (self.faces.other == 0)]
        lining_cells = _contact_matrix(
            hollows[*(faces.voxel + faces.steps()).T], faces.cell, count + 1, len(self.kind)
        )
        most_cells = np.diff(lining_cells.indptr)[1:].max(initial=0)
        return bool(most_cells >= max(4, _CELLS_ROUND_AN_OPEN_LUMEN * len(members)))


def cluster_anatomy(cluster: CellCluster, voxel_size: VoxelSize, threads: int = 1) -> Anatomy:
    """Find a cluster's lumens and faces, and split it into cysts.

    Parameters
    ----------
    cluster
        Cells that touch.
    voxel_size
        z, y, x in µm.
    threads
        How many a large cluster may use; 0 for one on each core.
    """
    regions, is_cut_space = _label_regions(cluster)
    runs = Runs.encode(regions)
    count = cluster.count
    size = count + len(is_cut_space) + 2
    voxels = runs.voxel_counts(size)
    cell_voxels = float(np.median(voxels[1 : count + 1]))
    find = partial(find_summed_faces, threads=threads) if cluster.is_large else find_faces
    faces = find(regions, count, voxel_size, smoothing_for(voxels[1 : count + 1], voxel_size))
    contacts = _contact_matrix(faces.cell, faces.other, size, size, faces.area)

    lining_cells = np.bincount(contacts.indices, minlength=size)
    # A space is a lumen if it is large enough, or else if half of the cells line it.
    is_lumen = voxels >= _SMALLEST_LUMEN_IN_CELLS * cell_voxels
    is_lumen |= lining_cells >= max(6, count / 2)
    kind = np.where(is_lumen, RegionKind.LUMEN, RegionKind.HOLE)
    kind[0] = RegionKind.OUTSIDE
    kind[1 : count + 1] = RegionKind.CELL
    kind[-1] = RegionKind.UNSEEN
    is_cut = np.zeros(size, bool)
    is_cut[faces.cell[faces.other == size - 1]] = True
    is_cut[count + 1 : -1] = is_cut_space
    cyst = _assign_cysts(contacts, kind, voxels * np.prod(voxel_size))
    if cluster.group.any():
        cyst = _apply_user_groups(cyst, cluster.group, contacts)
    # The cap of a cut cyst is one open layer too, but it lines a lumen.
    is_hollow = lining_cells[kind == RegionKind.LUMEN].sum() >= count / 2
    sheet = None if is_hollow else recognise_sheet(cluster, faces, voxels)
    return Anatomy(cluster, voxel_size, regions, runs, faces, kind, cyst, is_cut, voxels, sheet)


def _label_regions(cluster: CellCluster) -> tuple[Array, Array]:
    """Add the enclosed spaces to the cells' labels, and say which of those spaces are cut.

    A space may be enclosed by cells alone, or by cells together with the unseen.
    """
    spaces, is_inner = label_spaces((cluster.cells == 0) & ~cluster.unseen)
    is_cut = np.zeros_like(is_inner)
    if cluster.unseen.any():
        is_cut[spaces[dilate(cluster.unseen, np.ones(3, int))]] = True
    if (is_cut & is_inner).any():
        walled = count_voxels(spaces, len(is_inner), walled_in(cluster.cells > 0))
        is_inner &= ~is_cut | (walled > count_voxels(spaces, len(is_inner)) / 2)
    dtype = number_type(cluster.count + is_inner.sum() + 2, cluster.is_large)
    numbers = np.where(is_inner, cluster.count + np.cumsum(is_inner), 0).astype(dtype)
    # Plane by plane, and in place if it can be, since a large cyst's box is mostly empty space.
    regions = spaces if spaces.dtype == dtype else np.empty(spaces.shape, dtype)
    for plane, own, cells in zip(regions, spaces, cluster.cells, strict=True):
        np.add(numbers.take(own), cells, out=plane)
    regions[cluster.unseen] = cluster.count + is_inner.sum() + 1
    return regions, is_cut[is_inner]


def _contact_matrix(
    rows: Array, columns: Array, height: int, width: int, area: Array | None = None
) -> sparse.csr_array:
    """Sum the area, or else the count, of the faces between each pair of regions."""
    weights = np.ones(len(rows)) if area is None else area
    return sparse.coo_array((weights, (rows, columns)), (height, width)).tocsr()


def _assign_cysts(contacts: sparse.csr_array, kind: Array, volume: Array) -> Array:
    """Group cells by the lumen that they line, then merge groups with no neck between them."""
    pairs = contacts.tocoo()
    cell = pairs.row
    other = pairs.col
    area = pairs.data
    lines_lumen = kind[other] == RegionKind.LUMEN
    is_wall = kind[other] == RegionKind.CELL
    has_lumen = np.isin(np.arange(len(kind)), cell[lines_lumen])
    joined = lines_lumen | (is_wall & ~has_lumen[cell] & ~has_lumen[other])
    group = _components(cell[joined], other[joined], len(kind))

    count = group.max() + 1
    apart = group[cell] != group[other]
    surface = np.bincount(group[cell[apart]], area[apart], count)
    between = apart & is_wall
    shared = _contact_matrix(
        group[cell[between]], group[other[between]], count, count, area[between]
    )
    closest = shared.argmax(axis=1)
    most_shared = shared.max(axis=1).toarray().ravel()
    # Two groups are one cyst if they share more area than a neck between two cysts would have.
    # A length of tube shares little surface with the next, but all of its cross-section.
    volume = np.bincount(group, volume, count)
    is_long = surface > _ELONGATED_FROM_AREA_RATIO * np.cbrt(36 * np.pi * volume**2)
    section = np.where(is_long, 4 * np.pi * (volume / np.maximum(surface, 1e-9)) ** 2, np.inf)
    neck = np.minimum(_SHARED_SURFACE_OF_ONE_CYST * surface, section)
    merged = np.flatnonzero((most_shared > 0) & (most_shared >= neck))
    group = _components(merged, closest[merged], count)[group]

    is_hole = kind[other] == RegionKind.HOLE
    group[other[is_hole]] = group[cell[is_hole]]
    in_cyst = ~np.isin(kind, (RegionKind.OUTSIDE, RegionKind.UNSEEN))
    cyst = np.full(len(kind), -1)
    cyst[in_cyst] = np.unique(group[in_cyst], return_inverse=True)[1]
    return cyst


def _apply_user_groups(cyst: Array, group: Array, contacts: sparse.csr_array) -> Array:
    """Make each of the user's groups a cyst. A space goes with the cell that lines most of it."""
    key = cyst.astype(np.int64)
    key[: len(group)] = np.where(group > 0, group + len(cyst), cyst[: len(group)])
    spaces = np.arange(len(group), len(cyst) - 1)
    key[spaces] = key[contacts.argmax(axis=0)[spaces]]
    return np.asarray(np.unique(key, return_inverse=True)[1] - 1)


def _components(first: Array, second: Array, count: int) -> Array:
    """Number the connected components of a graph of `count` nodes with these links."""
    return np.asarray(
        connected_components(_contact_matrix(first, second, count, count), directed=False)[1]
    )
