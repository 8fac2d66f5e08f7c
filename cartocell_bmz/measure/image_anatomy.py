"""The final cells, lumens and cysts of a label image. Measuring changes none of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cartocell_bmz.core.grid import Array, VoxelSize
from cartocell_bmz.core.labels import as_ids
from cartocell_bmz.core.notes import Note, NoteCode
from cartocell_bmz.core.threads import map_in_threads
from cartocell_bmz.measure.anatomy import Anatomy, RegionKind, cluster_anatomy
from cartocell_bmz.measure.clusters import CystGroups, find_clusters
from cartocell_bmz.measure.repair import repair_clusters
from cartocell_bmz.measure.tidy import WIDEST_GAP_UM, TidyLabels, tidy_labels

_REMOVED_WHERE_MISSING = Note(
    NoteCode.LABELS_REPAIRED, "Labels were removed from the part that was not imaged."
)
_CELLS_DO_NOT_TOUCH = Note(
    NoteCode.CELLS_DO_NOT_TOUCH,
    f"No cells touch, or come within {WIDEST_GAP_UM:g} µm. Labels must fill whole cells.",
)
_FEWEST_CELLS_TO_EXPECT_CONTACT = 10


class CystIndex(NamedTuple):
    """Where one cyst of an image is to be found."""

    cluster: int
    """The index of its cluster in `ImageAnatomy.clusters`."""
    number: int
    """Its number in that cluster, from 0."""
    lumen_ids: Array
    """The ids of its lumens in the lumen image, in the order of `Anatomy.lumens`."""


@dataclass(frozen=True)
class ImageAnatomy:
    """An image's cells, with the lumens and cysts that they form.

    Attributes
    ----------
    cells
        (z, y, x) cell ids, after the changes that `notes` lists.
    clusters
        The anatomy of each cluster of touching cells. Each holds several arrays of its crop.
    notes
        What was changed in the labels.
    lumen_seeds
        (n, 3) one voxel of each label that was taken as a lumen.
    spacing, z_correction, groups, missing
        What it was found with.
    """

    cells: Array
    clusters: list[Anatomy]
    notes: list[Note]
    lumen_seeds: Array
    spacing: VoxelSize
    z_correction: float
    groups: CystGroups | None
    missing: Array | None

    @property
    def voxel_size(self) -> VoxelSize:
        """The spacing after the z correction, as z, y, x in µm."""
        return _corrected(self.spacing, self.z_correction)

    @property
    def is_mostly_sheets(self) -> bool:
        """Whether most cells lie in clusters that are sheets."""
        in_sheets = sum(anatomy.cluster.count for anatomy in self.clusters if anatomy.sheet)
        return in_sheets > sum(anatomy.cluster.count for anatomy in self.clusters) / 2

    @cached_property
    def cysts(self) -> list[CystIndex]:
        """The cysts in the order of the tables: by their lowest cell id."""
        by_first_cell = sorted(
            (anatomy.cluster.ids[anatomy.members(number, RegionKind.CELL)].min(), index, number)
            for index, anatomy in enumerate(self.clusters)
            for number in range(anatomy.cyst.max() + 1)
        )
        cysts = []
        next_id = 1
        for _, index, number in by_first_cell:
            count = len(self.clusters[index].lumens(number))
            cysts.append(CystIndex(index, number, np.arange(next_id, next_id + count)))
            next_id += count
        return cysts

    @cached_property
    def lumens(self) -> Array:
        """(z, y, x) lumen ids, numbered cyst by cyst, and within a cyst from the largest down."""
        count = sum(len(cyst.lumen_ids) for cyst in self.cysts)
        labels = np.zeros(self.cells.shape, np.promote_types(np.uint16, np.min_scalar_type(count)))
        id_of_region = [np.zeros(len(anatomy.kind), labels.dtype) for anatomy in self.clusters]
        for cyst in self.cysts:
            regions = self.clusters[cyst.cluster].lumens(cyst.number)
            id_of_region[cyst.cluster][regions] = cyst.lumen_ids
        for anatomy, ids in zip(self.clusters, id_of_region, strict=True):
            if not ids.any():
                continue
            inner = anatomy.regions[1:-1, 1:-1, 1:-1]
            start = anatomy.cluster.corner + 1
            crop = labels[*map(slice, start, start + inner.shape)]
            for plane, regions in zip(crop, inner, strict=True):
                plane += ids.take(regions)
        return labels

    def with_z_correction(self, z_correction: float, threads: int = 1) -> "ImageAnatomy":
        """Return the anatomy of the very same cells at another z step."""
        if z_correction == self.z_correction:
            return self
        voxel_size = _corrected(self.spacing, z_correction)
        clusters = _cluster_anatomies(self.cells, voxel_size, self.groups, self.missing, threads)
        return replace(self, clusters=list(clusters), z_correction=z_correction)


def find_anatomy(
    labels: Array,
    spacing: VoxelSize,
    *,
    missing: Array | None = None,
    threads: int = 1,
    tidy: bool = True,
    lumen_label: int | None = None,
    z_correction: float = 1,
    groups: CystGroups | None = None,
) -> ImageAnatomy:
    """Tidy and repair a label image, and find its lumens and cysts.

    Parameters
    ----------
    labels
        (z, y, x) cell ids, with 0 for the background. The array is never changed.
    spacing
        The voxel size as z, y, x in µm, before the z correction.
    missing
        A (z, y, x) mask of what was not imaged. It counts as outside the stack, and labels are
        erased there.
    threads
        The number of threads; 0 for one on each core.
    tidy
        Whether to look for the conventions of other programs: a label for the background or for
        a lumen, gaps between cells, and ids that several cysts share.
    lumen_label
        With `tidy`: an id that is known to stand for lumens.
    z_correction
        The factor by which the z step is multiplied.
    groups
        The cysts that the user defined in proofreading.

    Returns
    -------
    ImageAnatomy
        The final labels, which are ready to be measured.
    """
    voxel_size = _corrected(spacing, z_correction)
    tidied = TidyLabels(as_ids(labels), [], np.zeros((0, 3), int))
    if tidy:
        tidied = tidy_labels(tidied.cells, voxel_size, lumen_label)
    cells = tidied.cells
    notes = list(tidied.notes)
    if missing is not None and cells[missing].any():
        cells = cells * ~missing
        notes.append(_REMOVED_WHERE_MISSING)
    cells, clusters, repairs = repair_clusters(
        cells, _cluster_anatomies(cells, voxel_size, groups, missing, threads)
    )
    notes += repairs
    is_single = [anatomy.cluster.count == 1 for anatomy in clusters]
    if len(is_single) >= _FEWEST_CELLS_TO_EXPECT_CONTACT and all(is_single):
        notes.append(_CELLS_DO_NOT_TOUCH)
    return ImageAnatomy(
        cells, clusters, notes, tidied.lumen_seeds, spacing, z_correction, groups, missing
    )


def _corrected(spacing: VoxelSize, z_correction: float) -> VoxelSize:
    z, y, x = spacing
    return z * z_correction, y, x


def _cluster_anatomies(
    cells: Array,
    voxel_size: VoxelSize,
    groups: CystGroups | None,
    missing: Array | None,
    threads: int,
) -> Iterator[Anatomy]:
    clusters = find_clusters(cells, groups, missing)
    return map_in_threads(
        lambda each: cluster_anatomy(each, voxel_size, threads), clusters, threads
    )
