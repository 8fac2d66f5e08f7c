"""Bringing outline channels to a model's grid, as one stack."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import SATURATED_PERCENT, Array, Shape, VoxelSize
from cartocell_bmz.segment.resample import resample_image, resampled_shape

MAX_WORKING_VOXELS = 100_000_000


def working_shape(
    shape: Sequence[int], voxel_size: VoxelSize, model_voxel_size: VoxelSize, scale: float
) -> Shape:
    """Give the shape on which cells `scale` times the model's look as the model's do."""
    z, y, x = (step * scale for step in model_voxel_size)
    working = resampled_shape(shape, voxel_size, (z, y, x))
    if math.prod(working) > MAX_WORKING_VOXELS:
        extent = " x ".join(f"{n * step:.0f}" for n, step in zip(shape, voxel_size, strict=True))
        raise CartoCellError(
            f"The stack spans {extent} µm, which is over {MAX_WORKING_VOXELS // 10**6} million "
            "voxels on the model's grid. Check the voxel size and --cell-size, or crop it."
        )
    return working


def outline_stack(channels: Iterable[Array], shape: Shape) -> Array:
    """Resample each channel and stretch it to 0-1, then average them."""
    stretched = []
    for channel in channels:
        if channel.dtype.kind == "f" and not np.isfinite(channel).all():
            raise CartoCellError(
                "The image holds NaN or infinite values. Replace them with the background level."
            )
        stretched.append(stretch_contrast(resample_image(channel, shape)))
    return np.asarray(np.mean(stretched, axis=0))


def stretch_contrast(stack: Array) -> Array:
    """Map the paper's two percentiles to 0 and 1. A flat stack becomes all 0."""
    low, high = np.percentile(stack, [SATURATED_PERCENT, 100 - SATURATED_PERCENT]).tolist()
    # Resampling leaves rounding errors in a flat stack, which must not become contrast.
    if high - low <= 1e-5 * abs(high):
        return np.zeros(stack.shape, np.float32)
    return np.asarray(((stack - low) / (high - low)).clip(0, 1), np.float32)
