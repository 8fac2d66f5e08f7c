"""Voxel grids, bounding boxes and array primitives. Arrays are z, y, x, and lengths are in µm."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
VoxelSize = tuple[float, float, float]
Shape = tuple[int, int, int]
Box = tuple[slice, ...]

WORKING_VOXEL_SIZE: VoxelSize = (0.7, 0.62, 0.62)
"""The low-resolution confocal grid of the CartoCell paper."""

MDCK_CELL_SIZE = 11.5
"""The diameter, in µm, of a ball with the volume of a typical MDCK cell."""

SATURATED_PERCENT = 0.15
"""The percentage of voxels that the paper's contrast stretch clips at each end."""


def multiply_axes(volume: Array, matrices: Sequence[Array]) -> Array:
    """Multiply a volume by one matrix along each axis, to filter or resample it separably.

    Parameters
    ----------
    volume
        A (z, y, x) array.
    matrices
        For each axis, weights of shape (new length, old length).

    Returns
    -------
    numpy.ndarray
        The volume, with the new lengths.
    """
    for matrix in matrices:
        volume = np.tensordot(volume, matrix.astype(np.float32), axes=(0, 1))
    return volume


def voxel_steps(length_um: float, voxel_size: VoxelSize) -> Array:
    """Convert a length to whole voxels along z, y and x, at least one along each."""
    return np.asarray(np.maximum(np.round(length_um / np.array(voxel_size)), 1), int)


def dilate(mask: Array, steps: Array) -> Array:
    """Dilate a mask with a box. Shifted ORs are ten times as fast as SciPy's filters.

    Parameters
    ----------
    mask
        A boolean array with any number of axes.
    steps
        The box's radius in voxels along each axis; 0 leaves that axis alone.

    Returns
    -------
    numpy.ndarray
        A new mask of the same shape.
    """
    mask = mask.copy()
    for axis, count in enumerate(steps):
        along = np.moveaxis(mask, axis, 0)
        reach = 0
        while reach < count:
            # What is dilated by n voxels can be shifted by n + 1 and leave no gap.
            shift = min(reach + 1, count - reach)
            along[shift:] |= along[:-shift]
            along[:-shift] |= along[shift:]
            reach += shift
    return mask


def enclosing_box(boxes: Iterable[Box], margin: Array | int, shape: Sequence[int]) -> Box:
    """Join boxes into the smallest one that holds them all.

    Parameters
    ----------
    boxes
        At least one box.
    margin
        Voxels to add on each side: one number, or one for each axis.
    shape
        The shape of the stack, to which the result is clipped.
    """
    starts, stops = np.array([[(side.start, side.stop) for side in box] for box in boxes]).T
    low = np.maximum(starts.min(axis=1) - margin, 0)
    high = np.minimum(stops.max(axis=1) + margin, shape)
    return tuple(map(slice, low.tolist(), high.tolist()))


def corner_of(box: Box) -> Array:
    """Return the (z, y, x) index of a box's first voxel."""
    return np.array([side.start for side in box])


def padded_crop(volume: Array, corner: Array, end: Array) -> Array:
    """Copy the box from `corner` up to `end`, with zeros where it overhangs the volume."""
    first = np.maximum(corner, 0)
    last = np.minimum(end, volume.shape)
    return np.pad(volume[*map(slice, first, last)], np.transpose([first - corner, end - last]))


def label_boxes(labels: Array, corner: Array | int = 0) -> dict[int, Box]:
    """Find the bounding box of each label.

    Parameters
    ----------
    labels
        A (z, y, x) label image.
    corner
        If it is a crop: the index of its first voxel in the whole stack.

    Returns
    -------
    dict
        The box of each id that occurs, in the whole stack's coordinates.
    """
    shifts = np.broadcast_to(corner, 3).tolist()
    return {
        label: tuple(
            slice(s.start + shift, s.stop + shift) for s, shift in zip(box, shifts, strict=True)
        )
        for label, box in enumerate(ndimage.find_objects(labels), start=1)
        if box
    }


def mask_box(mask: Array, corner: Array | int = 0) -> Box:
    """Find the bounding box of a mask.

    Parameters
    ----------
    mask
        A (z, y, x) boolean mask that is not empty.
    corner
        If it is a crop: the index of its first voxel in the whole stack.

    Returns
    -------
    tuple of slice
        The box, in the whole stack's coordinates.
    """
    from_above = np.asarray(mask.any(axis=0))
    projections = mask.any(axis=(1, 2)), from_above.any(axis=1), from_above.any(axis=0)
    ends = [
        np.flatnonzero(s)[[0, -1]] + shift
        for s, shift in zip(projections, np.broadcast_to(corner, 3), strict=True)
    ]
    return tuple(slice(int(first), int(last) + 1) for first, last in ends)


def resize_nearest(volume: Array, shape: Sequence[int], window: Box | None = None) -> Array:
    """Resize an array to `shape` by nearest-neighbour sampling. Both span the same volume.

    With a `window`, only that part of the result is computed.
    """
    axes = zip(shape, volume.shape, window or [slice(None)] * len(shape), strict=True)
    return np.asarray(
        volume[np.ix_(*((2 * np.arange(n)[side] + 1) * old // (2 * n) for n, old, side in axes))]
    )


def ball_diameter(volume: Any) -> Any:
    """Return the diameter of a ball of this volume, for a number or an array."""
    return np.cbrt(6 / np.pi * volume)


def percentiles(values: Array, percents: Sequence[float]) -> list[float]:
    """Compute what `np.percentile` does, but faster.

    NumPy's vectorised partition is used only when it is asked for one rank at a time.
    """
    flat = values.flatten()
    found = []
    start = 0
    for percent in percents:
        place, fraction = divmod(percent / 100 * (len(flat) - 1), 1)
        rank = int(place)
        # All that lies before the last rank is smaller, and needs no second look.
        start = start if start <= rank else 0
        flat[start:].partition(rank - start)
        start = rank
        low = float(flat[rank])
        found.append(low + fraction * (float(flat[rank + 1 :].min()) - low) if fraction else low)
    return found


def flat_strides(volume: Array) -> Array:
    """Return the strides of a C-contiguous array of this shape, in elements and not in bytes."""
    return np.cumprod([1, *volume.shape[:0:-1]])[::-1]


def pair_keys(first: Array, second: Array, size: int) -> Array:
    """Encode unordered pairs of ids below `size` as integers. `divmod(key, size)` decodes them."""
    return np.asarray(np.minimum(first, second).astype(np.int64) * size + np.maximum(first, second))
