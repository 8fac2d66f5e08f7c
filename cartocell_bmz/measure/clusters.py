"""Splitting a label image into clusters of touching cells, so that each is measured in a crop.

A cluster is a connected component of the labelled voxels. It may hold several cysts that touch.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cartocell_bmz.core.cavities import label_spaces
from cartocell_bmz.core.grid import Array, padded_crop
from cartocell_bmz.core.runs import Runs

MISSING_MARGIN = 3
"""In voxels. Predicted labels stop up to two voxels short of missing data."""

MOST_RUNS_IN_ONE_PIECE = 1_000_000
"""A cluster with more runs of voxels along x would take over 1 GiB to measure in one piece."""

CystGroups = Mapping[int, int]
"""A group number by cell id. The user has declared the cells of each group to be one cyst."""


@dataclass(frozen=True)
class CellCluster:
    """Cells that touch, with any that float inside them, in a crop with a border of one voxel.

    Attributes
    ----------
    cells
        The (z, y, x) crop, in which the cells are numbered from 1.
    ids
        For each of those numbers, the cell's id in the image. The first entry is 0.
    corner
        The crop's first voxel in the image; -1 where its border lies outside the stack.
    unseen
        A mask of the crop's voxels that lie outside the stack, or were not imaged.
    has_stray_piece
        For each number, whether its id also occurs in another cluster.
    group
        For each number, the cyst that the user put the cell in, or else 0.
    missing_nearby
        A mask of what was not imaged, in a crop that is `MISSING_MARGIN` wider on every side.
        None if all of that was imaged.
    is_large
        Whether it is measured in blocks. Its arrays then have the narrowest type that will do.
    """

    cells: Array
    ids: Array
    corner: Array
    unseen: Array
    has_stray_piece: Array
    group: Array
    missing_nearby: Array | None = None
    is_large: bool = False

    @property
    def count(self) -> int:
        """The number of cells."""
        return len(self.ids) - 1


def cluster_of_each_run(runs: Runs) -> Array:
    """Give each run the number of its cluster. A cluster that floats inside another joins it."""
    cluster = runs.foreground_components()
    members = split_by_group(np.arange(len(cluster)), cluster)
    low, high = map(np.array, zip(*(runs[own].bounds() for own in members), strict=True))
    first_voxel = runs.start[[own[0] for own in members]]
    enclosing = np.arange(len(members))
    for host in np.argsort((high - low).prod(axis=1)):
        within = np.flatnonzero((low > low[host]).all(axis=1) & (high < high[host]).all(axis=1))
        if len(within):
            own = runs[members[host]]
            own = replace(own, start=own.start - low[host])
            spaces, is_enclosed = label_spaces(~own.decode(tuple(high[host] - low[host]), bool))
            enclosing[within[is_enclosed[spaces[*(first_voxel[within] - low[host]).T]]]] = host
    return np.asarray(enclosing[cluster])


def split_by_group(items: Array, group: Array) -> list[Array]:
    """Split `items` into an array for each value of `group`, in ascending order of those."""
    order = np.argsort(group, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(group[order])) + 1)


def label_parts(runs: Runs, cluster: Array) -> tuple[Array, Array, Array]:
    """Divide each label into parts, one for each cluster in which it occurs.

    Returns, for each run, its part's number, that part's voxel count, and whether it is the
    label's largest part.
    """
    keys, part = np.unique(runs.label * (cluster.max() + 1) + cluster, return_inverse=True)
    voxels = np.bincount(part, runs.length)
    label = keys // (cluster.max() + 1)
    order = np.lexsort((-voxels, label))
    is_largest = np.zeros(len(keys), bool)
    is_largest[order[np.unique(label[order], return_index=True)[1]]] = True
    return part, voxels[part], is_largest[part]


def find_clusters(
    labels: Array, groups: CystGroups | None = None, missing: Array | None = None
) -> Iterator[CellCluster]:
    """Yield each cluster of a label image. A cell belongs to the one that holds most of it.

    Parameters
    ----------
    labels
        A (z, y, x) label image.
    groups
        The cysts that the user defined. The cells of one group always share a cluster.
    missing
        A (z, y, x) mask of what was not imaged.
    """
    runs = Runs.encode(labels)
    if not len(runs.label):
        return
    cluster = cluster_of_each_run(runs)
    groups = groups or {}
    for group in set(groups.values()):
        joined = cluster[np.isin(runs.label, [cell for cell in groups if groups[cell] == group])]
        cluster[np.isin(cluster, joined)] = joined.max(initial=0)
    _, _, is_largest = label_parts(runs, cluster)
    strays = np.unique(runs.label[~is_largest])
    for members in split_by_group(np.flatnonzero(is_largest), cluster[is_largest]):
        yield _crop_cluster(runs[members], labels.shape, strays, groups, missing)


def _crop_cluster(
    runs: Runs,
    image_shape: tuple[int, ...],
    strays: Array,
    groups: CystGroups,
    missing: Array | None,
) -> CellCluster:
    ids = np.union1d(runs.label, [0])
    low, high = runs.bounds()
    corner = low - 1
    end = high + 1
    local = Runs(np.searchsorted(ids, runs.label), runs.start - corner, runs.length)
    is_large = len(runs.label) > MOST_RUNS_IN_ONE_PIECE
    cells = local.decode(tuple(end - corner), number_type(len(ids), is_large))
    unseen = np.zeros(cells.shape, bool)
    for axis in range(3):
        if corner[axis] < 0:
            np.moveaxis(unseen, axis, 0)[0] = True
        if end[axis] > image_shape[axis]:
            np.moveaxis(unseen, axis, 0)[-1] = True
    missing_nearby = None
    if missing is not None:
        missing_nearby = _crop_missing(missing, corner - MISSING_MARGIN, end + MISSING_MARGIN)
    if missing_nearby is not None:
        unseen |= trim_margin(missing_nearby)
    group = np.array([groups.get(cell, 0) for cell in ids.tolist()])
    has_stray_piece = np.isin(ids, strays)
    return CellCluster(cells, ids, corner, unseen, has_stray_piece, group, missing_nearby, is_large)


def number_type(size: int, is_large: bool) -> type[np.integer]:
    """Give the type for a cluster's crop of `size` cells or regions."""
    return np.uint16 if is_large and size < 2**16 else np.int32


def _crop_missing(missing: Array, corner: Array, end: Array) -> Array | None:
    """Crop a mask to a box that may overhang it, or return None if it is empty there."""
    crop = padded_crop(missing, corner, end)
    return crop if crop.any() else None


def trim_margin(missing_nearby: Array) -> Array:
    """Crop a mask from the shape of a cluster's `missing_nearby` to that of its `cells`."""
    inner = slice(MISSING_MARGIN, -MISSING_MARGIN)
    return missing_nearby[inner, inner, inner]
