"""Smooth random fields and blurs.

Each is one matrix product per axis, which costs the same at any width. That keeps rendering a
small part of a training step.
"""

from collections.abc import Sequence

import numpy as np

from cartocell_bmz.grid import Array, VoxelSize, multiply_axes


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a factor for which doubling is as likely anywhere in the range."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blur(volume: Array, sigmas_um: Sequence[float], voxel_size: VoxelSize) -> Array:
    """Blur with a Gaussian, without darkening the edges."""
    matrices = []
    for size, sigma, step in zip(volume.shape, sigmas_um, voxel_size, strict=True):
        positions = np.arange(size) * step
        weights = _gaussian(positions, positions, sigma)
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
    return multiply_axes(volume, matrices)


def smooth_noise(
    rng: np.random.Generator, shape: Sequence[int], length_um: float, voxel_size: VoxelSize
) -> Array:
    """Draw a Gaussian field of unit variance that changes over about `length_um`."""
    matrices = []
    for size, step in zip(shape, voxel_size, strict=True):
        gap = max(1.5 * length_um, step)
        knots = np.arange(-gap * rng.uniform(1, 2), size * step + gap, gap)
        weights = _gaussian(np.arange(size) * step, knots, max(length_um, gap / 2))
        matrices.append(weights / np.linalg.norm(weights, axis=1, keepdims=True))
    white = rng.standard_normal([matrix.shape[1] for matrix in matrices], dtype=np.float32)
    return multiply_axes(white, matrices)


def _gaussian(targets: Array, sources: Array, sigma: float) -> Array:
    squared = ((targets[:, None] - sources) / sigma) ** 2
    # The far tail is cut because subnormal floats slow a matrix product tenfold.
    return np.where(squared < 30, np.exp(-squared / 2), 0)
