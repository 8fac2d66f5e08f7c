"""The paper's augmentation of labelled patches: flips, a turn in x-y, brightness and a warp."""

import numpy as np
from scipy import ndimage

from cartocell_bmz.grid import Array, Shape
from cartocell_bmz.train.targets import Truth

_WARP_SIGMA = 4


def cut_patch(
    image: Array,
    truth: Truth,
    corner: Array,
    shape: Shape,
    rng: np.random.Generator | None,
    *,
    warp: bool = False,
) -> tuple[Array, Truth]:
    """Cut a patch, mirroring at the stack's edges. With `rng`, each change has even odds."""
    half = (np.array(shape)[:, None, None, None] - 1) / 2
    offsets = np.indices(shape) - half
    brightness = 0.0
    if rng:
        offsets *= rng.choice([-1, 1], 3)[:, None, None, None]
        if rng.random() < 0.5:
            angle = rng.uniform(0, 2 * np.pi)
            turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            offsets[1:] = np.tensordot(turn, offsets[1:], axes=1)
        if warp and rng.random() < 0.5:
            shifts = ndimage.gaussian_filter(
                rng.uniform(-1, 1, (2, *shape[1:])), _WARP_SIGMA, axes=(1, 2)
            )
            offsets[1:] += rng.uniform(12, 16) * shifts[:, None]
        if rng.random() < 0.5:
            brightness = rng.uniform(-0.15, 0.15)
    where = offsets + half + corner[:, None, None, None]
    patch = ndimage.map_coordinates(image, where, order=1, mode="reflect")
    # Contours are drawn after the turn, from labels, so that they stay two voxels thick.
    nearest = tuple(
        _mirrored(axis.round().astype(int), size)
        for axis, size in zip(where, image.shape, strict=True)
    )
    moved = Truth(truth.cells[nearest], truth.lumens[nearest], truth.distance[nearest])
    return (patch + brightness).clip(0, 1), moved


def _mirrored(index: Array, size: int) -> Array:
    index = index % (2 * size)
    return np.asarray(np.minimum(index, 2 * size - 1 - index))
