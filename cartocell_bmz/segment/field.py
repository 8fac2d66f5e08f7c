"""Segmenting the objects of a field crop by crop, each with its own contrast.

Objects that touch share one crop, and are decoded together, so no cell is ever claimed twice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cartocell_bmz.grid import WORKING_VOXEL_SIZE, Array, Box, Shape
from cartocell_bmz.ids import as_ids
from cartocell_bmz.measure.anatomy import dissect
from cartocell_bmz.measure.bodies import bodies_of, lump_of_each_run
from cartocell_bmz.measure.runs import Runs
from cartocell_bmz.segment.contrast import each_stretched, levelled
from cartocell_bmz.segment.prepare import is_featureless
from cartocell_bmz.segment.resample import resample_image, resample_labels

_MARGIN = 2
_EXTRA_MARGINS = (0, 5, 15)
_FEWEST_CELLS = 4

Decode = Callable[[Array], tuple[Array, Array]]
"""Turns a stack in 0-1 on the model's grid into cells, and a row of doubt for each id from 0."""


@dataclass(frozen=True)
class Field:
    """An image's outline channels, and the objects in it on a coarse grid that spans it."""

    channels: Sequence[Array]
    objects: Array
    working_shape: Callable[[Sequence[int]], Shape]
    """The model's grid for a crop of a given shape."""
    is_drawn: bool
    """Whether the user drew the objects, so that only cells within them count."""


def segment_field(field: Field, decode: Decode) -> tuple[Array, Array, int]:
    """Give cell ids on the image's grid, a row of doubt for each, and the count of strays."""
    shape = field.channels[0].shape
    labels, count, strays = np.zeros(shape, np.uint16), 0, 0
    rows = [np.zeros((0, 2))]
    clusters, _ = ndimage.label(ndimage.maximum_filter(field.objects > 0, 3))
    for cluster, tight in enumerate(ndimage.find_objects(clusters), start=1):
        for coarse_box, box in _widening(tight, clusters.shape, shape):
            cells, doubt, left_out = _cluster_cells(
                field, coarse_box, box, clusters[coarse_box] == cluster, decode
            )
            if field.is_drawn or not _reaches_a_cut_side(cells, box, shape):
                break
        cells = resample_labels(cells, labels[box].shape)
        # A crop that had to be widened may have taken in this cluster already.
        sizes = np.bincount(cells.ravel())
        is_new = np.bincount(cells[labels[box] > 0], minlength=len(sizes)) < sizes / 2
        is_new[0] = False
        count += int(is_new.sum())
        if count > np.iinfo(labels.dtype).max:
            labels = labels.astype(np.uint32)
        ids = np.where(is_new, count - is_new.sum() + np.cumsum(is_new), 0).astype(labels.dtype)
        np.copyto(labels[box], ids[cells], where=labels[box] == 0)
        rows.append(doubt[np.flatnonzero(is_new)])
        strays += left_out
    return as_ids(labels), np.concatenate(rows), strays


def _widening(tight: Box, coarse: Sequence[int], shape: Sequence[int]) -> Iterator[tuple[Box, Box]]:
    """Yield ever larger boxes, each on the coarse grid and on the image's."""
    for extra in _EXTRA_MARGINS:
        margin = _MARGIN + extra
        low = np.array([max(side.start - margin, 0) for side in tight])
        high = np.minimum([side.stop + margin for side in tight], coarse)
        first, last = low * shape // coarse, -(-high * np.array(shape) // coarse)
        yield tuple(map(slice, low, high)), tuple(map(slice, first.tolist(), last.tolist()))


def _reaches_a_cut_side(cells: Array, box: Box, shape: Sequence[int]) -> bool:
    for axis, (side, size) in enumerate(zip(box, shape, strict=True)):
        planes = np.moveaxis(cells, axis, 0)
        if (side.start > 0 and planes[0].any()) or (side.stop < size and planes[-1].any()):
            return True
    return False


def _cluster_cells(
    field: Field, coarse_box: Box, box: Box, cluster: Array, decode: Decode
) -> tuple[Array, Array, int]:
    """Segment one crop on the model's grid, and keep the cells that belong to the cluster."""
    crops, objects = [channel[box] for channel in field.channels], field.objects[coarse_box]
    working, own = field.working_shape(crops[0].shape), objects * cluster
    level = (levelled(resample_image(crop, working), objects == 0) for crop in crops)
    stack = np.mean([each_stretched(channel, own) for channel in level], axis=0)
    if is_featureless(stack):
        return np.zeros(working, np.int32), np.zeros((1, 2)), 0
    cells, doubt = decode(stack)
    if field.is_drawn:
        cells = _within_outlines(cells, own)
    runs = Runs.of(cells)
    if not len(runs.label):
        return cells, doubt, 0
    lump, is_own = lump_of_each_run(runs), _object_at(runs, own, working) > 0
    ours = np.bincount(lump, runs.length * is_own) > 0.1 * np.bincount(lump, runs.length)
    members = np.bincount(lump[np.unique(runs.label, return_index=True)[1]], minlength=len(ours))
    kept = ours & (members >= _FEWEST_CELLS)
    return runs[kept[lump]].painted(working), doubt, int(members[ours & ~kept].sum())


def _object_at(runs: Runs, objects: Array, shape: Sequence[int]) -> Array:
    middle = runs.start + np.outer(runs.length // 2, [0, 0, 1])
    return np.asarray(objects[*(middle * objects.shape // shape).T])


def _within_outlines(cells: Array, outlines: Array) -> Array:
    """Keep the cells in an outline, but not the edge of a cyst that only reaches into one."""
    runs, cyst_of = Runs.of(cells), np.zeros(cells.max() + 1, int)
    for body in bodies_of(cells):
        cysts = dissect(body, WORKING_VOXEL_SIZE).cyst[1 : body.count + 1]
        cyst_of[body.ids[1:]] = cysts + cyst_of.max() + 1
    outline = _object_at(runs, outlines, cells.shape)
    shared = np.zeros((cyst_of.max() + 1, outlines.max() + 1))
    np.add.at(shared, (cyst_of[runs.label], outline), runs.length)
    is_meant = shared[:, 0] < 0.25 * shared.sum(axis=1)
    is_meant[shared[:, 1:].argmax(axis=0)] = True
    inside = np.bincount(runs.label, runs.length * (outline > 0), len(cyst_of))
    return np.asarray(
        cells * ((inside > runs.voxel_counts(len(cyst_of)) / 2) & is_meant[cyst_of])[cells]
    )
