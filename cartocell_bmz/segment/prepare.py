"""Bringing outline channels to a model's grid, as one stack."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtri

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import SATURATED_PERCENT, Array, Shape, VoxelSize
from cartocell_bmz.segment.resample import resample_image, resampled_shape

MAX_WORKING_VOXELS = 100_000_000

_NOISE_TOLERANCE = 0.02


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


def is_featureless(stack: Array) -> bool:
    """Say whether a stack is flat, or has the bell-shaped histogram of noise alone.

    Blurred noise looks like tissue to a network. Stained tissue gives a long bright tail.
    """
    shares = np.array([0.005, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995])
    levels, normal = np.quantile(stack, shares), ndtri(shares)
    expected = np.polyval(np.polyfit(normal, levels, 1), normal)
    return bool(np.abs(levels - expected).max() <= _NOISE_TOLERANCE * np.ptp(levels))


def stretch_contrast(stack: Array) -> Array:
    """Map the paper's two percentiles to 0 and 1. A flat stack becomes all 0."""
    low, high = np.percentile(stack, [SATURATED_PERCENT, 100 - SATURATED_PERCENT]).tolist()
    # Resampling leaves rounding errors in a flat stack, which must not become contrast.
    if high - low <= 1e-5 * abs(high):
        return np.zeros(stack.shape, np.float32)
    return np.asarray(((stack - low) / (high - low)).clip(0, 1), np.float32)
