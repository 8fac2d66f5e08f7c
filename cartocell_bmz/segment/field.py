"""Segmenting the objects of a field crop by crop, each with its own contrast.

Objects that touch share one crop, and are decoded together, so no cell is ever claimed twice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cartocell_bmz.grid import SATURATED_PERCENT, Array, Shape
from cartocell_bmz.ids import as_ids
from cartocell_bmz.measure.bodies import lump_of_each_run
from cartocell_bmz.measure.runs import Runs
from cartocell_bmz.segment.prepare import is_featureless, stretch_contrast
from cartocell_bmz.segment.resample import resample_image, resample_labels

_MARGIN = 2
_EXTRA_MARGINS = (0, 5, 15)
_FEWEST_CELLS = 4
_MOST_CONTRAST_IN_A_CROP = 10

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Field:
    """An image's outline channels, and the objects in it on a coarse grid that spans it."""

    channels: Sequence[Array]
    objects: Array
    working_shape: Callable[[Sequence[int]], Shape]
    """The model's grid for a crop of a given shape."""
    is_drawn: bool
    """Whether the user drew the objects, so that only cells within them count."""


def segment_field(field: Field, decode: Callable[[Array], Array]) -> tuple[Array, int]:
    """Give cell ids on the image's grid, and how many stray cells were left out.

    `decode` turns a stack in 0-1 on the model's grid into cells.
    """
    shape = field.channels[0].shape
    labels, count, strays = np.zeros(shape, np.uint16), 0, 0
    clusters, _ = ndimage.label(ndimage.maximum_filter(field.objects > 0, 3))
    for cluster, tight in enumerate(ndimage.find_objects(clusters), start=1):
        for coarse_box, box in _widening(tight, clusters.shape, shape):
            cells, left_out = _cluster_cells(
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
        strays += left_out
    return as_ids(labels), strays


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
    field: Field, coarse_box: Box, box: Box, cluster: Array, decode: Callable[[Array], Array]
) -> tuple[Array, int]:
    """Segment one crop on the model's grid, and keep the cells that belong to the cluster."""
    crops, objects = [channel[box] for channel in field.channels], field.objects[coarse_box]
    working = field.working_shape(crops[0].shape)
    stack = np.mean(
        [_each_stretched(resample_image(crop, working), objects * cluster) for crop in crops],
        axis=0,
    )
    cells = np.zeros(working, np.int32) if is_featureless(stack) else decode(stack)
    runs = Runs.of(cells)
    if not len(runs.label):
        return cells, 0
    middle = runs.start + np.outer(runs.length // 2, [0, 0, 1])
    is_own = (cluster & (objects > 0))[*(middle * objects.shape // working).T]
    # A drawn outline decides cell by cell. Otherwise a lump of cells stays or goes as one.
    if field.is_drawn:
        inside = np.bincount(runs.label, runs.length * is_own) > runs.voxel_counts() / 2
        runs, is_own = runs[inside[runs.label]], is_own[inside[runs.label]]
        if not len(runs.label):
            return np.zeros_like(cells), 0
    lump = lump_of_each_run(runs)
    ours = np.bincount(lump, runs.length * is_own) > 0.1 * np.bincount(lump, runs.length)
    members = np.bincount(lump[np.unique(runs.label, return_index=True)[1]], minlength=len(ours))
    kept = ours & (members >= _FEWEST_CELLS)
    return runs[kept[lump]].painted(working), int(members[ours & ~kept].sum())


def _each_stretched(stack: Array, objects: Array) -> Array:
    """Stretch the contrast of each object as if it had been cropped, blending where they meet."""
    nearest = objects[
        *ndimage.distance_transform_edt(objects == 0, return_distances=False, return_indices=True)
    ]
    present, ends = np.unique(nearest), [SATURATED_PERCENT, 100 - SATURATED_PERCENT]
    if len(present) == 1:
        return stretch_contrast(stack)
    index = [
        np.arange(n) * coarse // n for n, coarse in zip(stack.shape, objects.shape, strict=True)
    ]
    levels, boxes = np.zeros((2, present.max() + 1), np.float32), ndimage.find_objects(objects)
    for number in present:
        near = [
            (i >= side.start - _MARGIN) & (i < side.stop + _MARGIN)
            for i, side in zip(index, boxes[number - 1], strict=True)
        ]
        own = nearest[np.ix_(*(i[n] for i, n in zip(index, near, strict=True)))] == number
        levels[:, number] = np.percentile(stack[np.ix_(*near)][own] if own.any() else stack, ends)
    low, span = levels[0], levels[1] - levels[0]
    # Without a limit, haze that was taken for an object would be raised to a cyst's level.
    span = np.maximum(span, max(span.max() / _MOST_CONTRAST_IN_A_CROP, 1e-30))
    smooth_low, smooth_span = (
        resample_image(values[nearest], stack.shape) for values in (low, np.log(span))
    )
    return np.asarray(((stack - smooth_low) / np.exp(smooth_span)).clip(0, 1))
