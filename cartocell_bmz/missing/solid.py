"""Telling solid patches of a mask from the scatter that noise makes."""

import numpy as np

from cartocell_bmz.grid import Array, grown

IN_PLANE = np.array([0, 1, 1])

_SMALLEST_BLACK_SQUARE, _LARGEST_BLACK_SQUARE = 7, 41
"""In pixels, and odd. Smaller patches are dark noise, or single bad values."""
_CHANCE_OF_A_BLACK_ROW = 0.001


def covered_by_squares(mask: Array, side: int, overhang: int = 0) -> Array:
    """Keep what squares of an odd side cover within a plane, and whole rows and columns.

    Squares that may `overhang` the frame by some pixels reach into the tip of a wedge.
    """
    steps = side // 2 * IN_PLANE
    others = np.pad(~mask, [(0, 0), (overhang, overhang), (overhang, overhang)])
    centres = ~grown(np.pad(others, [(0, 0), (1, 1), (1, 1)], constant_values=True), steps)
    frame = slice(overhang + 1, -overhang - 1)
    solid = (grown(centres, steps) if centres.any() else centres)[:, frame, frame].copy()
    for axis in (1, 2):
        if mask.shape[axis] >= side:
            solid |= mask.all(axis=axis, keepdims=True)
    return solid


def solid_black(is_black: Array) -> Array:
    """Keep the black patches that are too large for the image's own scatter of zeros to make."""
    side = _SMALLEST_BLACK_SQUARE
    solid = covered_by_squares(is_black, side, overhang=side - 1)
    if not solid.any() or solid.all():
        return solid
    share = np.count_nonzero(is_black & ~solid) / np.count_nonzero(~solid)
    length = np.log(_CHANCE_OF_A_BLACK_ROW) / np.log(max(share, _CHANCE_OF_A_BLACK_ROW))
    needed = int(min(length, _LARGEST_BLACK_SQUARE)) // 2 * 2 + 1
    return covered_by_squares(is_black, needed, overhang=needed - 1) if needed > side else solid
