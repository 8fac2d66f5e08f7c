"""Deciding which voxels were not imaged: NaN, infinity, and black that a program put there.

A background that was thresholded, masked or subtracted to zero is black too, so the value does not
tell. The outline does. Stitching, deskewing, lost chunks and aborted stacks leave straight edges,
whereas the edge of a thresholded background follows the tissue.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from scipy import ndimage

from cartocell_bmz.grid import Array, Box, box_of, grown

_SMALLEST_BLACK_SQUARE, _LARGEST_BLACK_SQUARE, _SMALLEST_NAN_SQUARE = 7, 41, 3
"""In pixels, and odd. Smaller patches are dark noise, or single bad values."""
_CHANCE_OF_A_BLACK_ROW = 0.001
_SMALLEST_REGION_IN_SQUARES = 8

_STRAIGHT_LENGTH = 12
_LEAST_STRAIGHT_SHARE, _LEAST_UPRIGHT_SHARE, _LEAST_LIT_SHARE = 0.8, 0.95, 0.4
_MOST_EDGE_VOXELS_SAMPLED = 200_000
_WIDEST_SCATTER_OF_A_LINE = 0.5

_SMALLEST_DROP, _SMALLEST_CUT_FACE = 100, 300
"""In pixels: before a slice that is all black, and before one that is black in part."""
_DROP_OVER_CURVATURE = 3
_SLICES_COMPARED = 3
_ROWS_COMPARED, _SHORTEST_CUT = 8, 10
_ABRUPT_ONSET = 0.6
"""The first row of a disc has at most 0.35 as many pixels as the eighth."""

_BLENDED_RIM = 2
_IN_PLANE = np.array([0, 1, 1])


def find_missing(channel: Array) -> Array | None:
    """Mark the regions of one channel that were not imaged.

    Parameters
    ----------
    channel
        A (z, y, x) stack as it was read.

    Returns
    -------
    missing
        A mask of the same shape, or None if there is no such region. A wholly black channel is
        missing throughout. Single NaN voxels are no region: `fill_missing` interpolates them.
    """
    masks = []
    if channel.dtype.kind == "f" and not (is_finite := np.isfinite(channel)).all():
        masks.append(_solid(~is_finite, _SMALLEST_NAN_SQUARE, may_overhang=False))
    if not channel.all() and (black := _artificial_black(channel == 0)).any():
        masks.append(_with_blended_rim(black, channel))
    return union(masks)


def missing_in_any(channels: Sequence[Array]) -> Array | None:
    """Mark what one of these channels lacks. A wholly black one counts only if all are."""
    return union(map(find_missing, [channel for channel in channels if channel.any()] or channels))


def missing_for_labels(channels: Sequence[Array], labels: Array) -> Array | None:
    """Mark what lay outside the stack for labels that were made from any of these channels.

    That is what all of them lack, and what one lacks if the labels keep out of it.
    """
    found = [find_missing(channel) for channel in channels if channel.any()]
    masks = [mask for mask in found if mask is not None]
    avoided = [mask for mask in masks if not labels[mask].any()]
    if masks and len(masks) == len(found):
        avoided.append(reduce(np.logical_and, masks))
    return union(avoided)


def union(masks: Iterable[Array | None]) -> Array | None:
    """Join masks, and give None if they mark nothing."""
    present = [mask for mask in masks if mask is not None and mask.any()]
    return reduce(np.logical_or, present) if present else None


def _solid(mask: Array, side: int, *, may_overhang: bool = True) -> Array:
    """Keep what squares of this side cover within a plane, and whole rows and columns.

    Squares that overhang the frame reach into the tip of a wedge.
    """
    half = side // 2
    steps = half * _IN_PLANE
    others = np.pad(~mask, [(0, 0), (half, half), (half, half)], constant_values=not may_overhang)
    centres = ~grown(others, steps)
    solid = (grown(centres, steps) if centres.any() else centres)[:, half:-half, half:-half].copy()
    for axis in (1, 2):
        if mask.shape[axis] >= side:
            solid |= mask.all(axis=axis, keepdims=True)
    return solid


def _artificial_black(is_black: Array) -> Array:
    if is_black.all():
        return is_black
    side = _SMALLEST_BLACK_SQUARE
    solid = _solid(is_black, side)
    if not solid.any():
        return solid
    if (needed := _side_beyond_chance(is_black, solid)) > side:
        side = needed
        solid = _solid(is_black, side)
    straight_edged = _straight_edged(solid, is_black, _SMALLEST_REGION_IN_SQUARES * side**2)
    return np.asarray(
        straight_edged | _behind_flat_cuts(solid, is_black) | _behind_slanted_cuts(is_black)
    )


def _side_beyond_chance(is_black: Array, solid: Array) -> int:
    """Give the odd length of a row of zeros that the image's own noise seldom makes."""
    share = (np.count_nonzero(is_black) - np.count_nonzero(solid)) / np.count_nonzero(~solid)
    length = np.log(_CHANCE_OF_A_BLACK_ROW) / np.log(max(share, _CHANCE_OF_A_BLACK_ROW))
    return int(min(length, _LARGEST_BLACK_SQUARE)) // 2 * 2 + 1


def _straight_edged(solid: Array, is_black: Array, fewest_voxels: int) -> Array:
    """Keep the black regions whose edge is straight nearly all the way."""
    regions, count = ndimage.label(solid)
    edge = solid & grown(~solid, _IN_PLANE)
    index = np.flatnonzero(edge)
    index = index[:: len(index) // _MOST_EDGE_VOXELS_SAMPLED + 1]
    places, region = np.array(np.unravel_index(index, edge.shape)), regions.take(index)

    def share_of_edge(holds: Array) -> Array:
        total = np.bincount(region, minlength=count + 1)
        return np.asarray(np.bincount(region, holds, count + 1) / np.maximum(total, 1))

    along_y_or_x = _runs_along(edge, places, 1) | _runs_along(edge, places, 2)
    is_kept = share_of_edge(along_y_or_x) >= _LEAST_STRAIGHT_SHARE
    # An edge of any shape is straight along z if it is the same in all of many planes.
    if len(edge) >= _STRAIGHT_LENGTH:
        is_kept |= share_of_edge(np.asarray(edge.all(axis=0))[*places[1:]]) >= _LEAST_UPRIGHT_SHARE
    # Turning an image leaves corners whose edge follows no axis.
    corners = regions[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    for corner in np.unique(corners[corners > 0]):
        is_kept[corner] |= _is_one_line(places[:, region == corner])
    # Squares that fit among sparse photons have straight edges too, but light does not line them.
    is_kept &= share_of_edge(grown(~is_black, _IN_PLANE).take(index)) > _LEAST_LIT_SHARE
    if is_kept.any():
        sizes = sum(np.bincount(plane.ravel(), minlength=count + 1) for plane in regions)
        is_kept &= sizes >= fewest_voxels
    return np.asarray(is_kept[regions])


def _runs_along(edge: Array, places: Array, axis: int) -> Array:
    """Say for each of the (3, n) `places` whether the edge goes on unbroken along an axis."""
    length, size = np.ones(places.shape[1], int), edge.shape[axis]
    for direction in (-1, 1):
        at, going_on = places.copy(), np.arange(places.shape[1])
        for _ in range(_STRAIGHT_LENGTH - 1):
            at[axis] += direction
            is_edge = (at[axis] >= 0) & (at[axis] < size)
            is_edge[is_edge] = edge[*at[:, is_edge]]
            at, going_on = at[:, is_edge], going_on[is_edge]
            length[going_on] += 1
    return np.asarray(length >= _STRAIGHT_LENGTH)


def _is_one_line(places: Array) -> bool:
    """Say whether (3, n) edge voxels make one straight line, in the plane that has most."""
    in_plane = places[1:, places[0] == np.bincount(places[0], minlength=1).argmax()]
    if in_plane.shape[1] < 3 * _STRAIGHT_LENGTH:
        return False
    return bool(np.linalg.eigvalsh(np.cov(in_plane))[0] < _WIDEST_SCATTER_OF_A_LINE**2)


def _behind_flat_cuts(solid: Array, is_black: Array) -> Array:
    """Find the black behind a flat cut, even where it merges with a background of zeros.

    From slice to slice, the lit area of a round body changes little by little. At a cut it drops.
    """
    missing = np.zeros(solid.shape, bool)
    for axis in range(3):
        black_slices, solid_slices, missing_slices = (
            np.moveaxis(volume, axis, 0) for volume in (is_black, solid, missing)
        )
        black_areas = np.count_nonzero(black_slices, axis=(1, 2))
        for order in (np.s_[:], np.s_[::-1]):
            for first, lost in _drops(black_areas[order]):
                before, behind = black_slices[order][first - 1], solid_slices[order][first:]
                if behind[0].all():
                    _mark_box(np.s_[:, :], behind, missing_slices[order][first:])
                elif first > _SLICES_COMPARED and (face := _cut_face(behind[0], ~before, lost)):
                    _mark_box(face, behind, missing_slices[order][first:])
    return missing


def _drops(black_areas: Array) -> list[tuple[int, int]]:
    """List the slices that lose far more lit area than the few before them, each with its loss."""
    lost = np.diff(black_areas)
    return [
        (int(step) + 1, int(lost[step]))
        for step in np.flatnonzero(lost >= _SMALLEST_DROP)
        if lost[step]
        > _DROP_OVER_CURVATURE * np.abs(lost[max(step - _SLICES_COMPARED, 0) : step]).max(initial=0)
    ]


def _cut_face(solid: Array, was_lit: Array, lost: int) -> Box | None:
    """Find the black rectangle of a slice that took most of the area `lost` since the last."""
    face = solid & was_lit
    if np.count_nonzero(face) < _SMALLEST_CUT_FACE:
        return None
    density = ndimage.uniform_filter(face.astype(np.float32), _STRAIGHT_LENGTH) * face
    rectangle = _widest_rectangle(solid, np.unravel_index(density.argmax(), face.shape))
    if np.count_nonzero(face[rectangle]) < max(lost / 2, _SMALLEST_CUT_FACE):
        return None
    # No wider than the face, or it would take in a background of zeros up to the next cyst.
    corner = np.array([0, *(side.start for side in rectangle)])
    return box_of(face[rectangle][None], corner)[1:]


def _mark_box(rectangle: Box, solid: Array, missing: Array) -> None:
    """Mark a rectangle in `missing`, from the first slice on, for as long as it is all black."""
    for solid_slice, missing_slice in zip(solid, missing, strict=True):
        if not solid_slice[rectangle].all():
            break
        missing_slice[rectangle] = True


def _widest_rectangle(mask: Array, seed: Sequence[np.intp]) -> Box:
    """Grow a rectangle from a pixel of a 2D mask, on all sides in turn, while it fits."""
    top, left = map(int, seed)
    bottom, right, before = top + 1, left + 1, None
    while before != (top, bottom, left, right):
        before = top, bottom, left, right
        if top > 0 and mask[top - 1, left:right].all():
            top -= 1
        if bottom < mask.shape[0] and mask[bottom, left:right].all():
            bottom += 1
        if left > 0 and mask[top:bottom, left - 1].all():
            left -= 1
        if right < mask.shape[1] and mask[top:bottom, right].all():
            right += 1
    return slice(top, bottom), slice(left, right)


def _behind_slanted_cuts(is_black: Array) -> Array:
    """Find the wedges that deskewing leaves, even where they merge with a background of zeros.

    In plane after plane, the first row with any light already has as much as the next few.
    """
    missing = np.zeros(is_black.shape, bool)
    for axis in (1, 2):
        lit_by_row = np.count_nonzero(~is_black, axis=axis)
        for order in (np.s_[:, :], np.s_[:, ::-1]):
            lit = lit_by_row[order]
            first = (lit > 0).argmax(axis=1)[:, None]
            rows = (first + np.arange(_ROWS_COMPARED)).clip(max=lit.shape[1] - 1)
            onset = np.take_along_axis(lit, rows, axis=1)
            is_cut = onset[:, 0] >= np.maximum(_ABRUPT_ONSET * onset.max(axis=1), _SHORTEST_CUT)
            is_cut = ndimage.binary_opening(is_cut, np.ones(_STRAIGHT_LENGTH))
            behind = is_cut[:, None] & (np.arange(lit.shape[1]) < first)
            missing |= np.expand_dims(behind[order], axis)
    return missing


def _with_blended_rim(black: Array, channel: Array) -> Array:
    """Add the voxels that interpolation has mixed with the black: they lie far below all others."""
    near = grown(black, np.full(3, _BLENDED_RIM))
    sparse = np.s_[:, ::3, ::3]
    others = channel[sparse][~near[sparse]]
    others = others[np.isfinite(others)].astype(np.float32)
    if not others.size:
        return black
    darkest, dark = np.percentile(others, [0, 10])
    return np.asarray(black | (near & (channel < 2 * darkest - dark)))
