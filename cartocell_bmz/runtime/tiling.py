"""Running a network over a stack of any shape, in overlapping tiles that are blended."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from cartocell_bmz.grid import Array, Shape


@dataclass(frozen=True)
class _Span:
    """One tile along one axis. The weights of an axis's spans sum to 1 at every voxel."""

    where: slice
    weights: Array


def run_tiled(
    network: Callable[[Array], Array],
    stack: Array,
    tile: Shape,
    halo: Shape,
    size_step: Shape | None = None,
) -> Array:
    """Apply a (z, y, x) to (channel, z, y, x) `network` to all of `stack`.

    With a `size_step`, tiles shrink to what the stack needs and start on multiples of the step,
    so that overlapping tiles pool the same voxels.
    """
    plans = [
        _spans(stack.shape[axis], tile[axis], halo[axis], size_step[axis] if size_step else None)
        for axis in range(3)
    ]
    padding = [
        (0, spans[-1].where.stop - size) for spans, size in zip(plans, stack.shape, strict=True)
    ]
    padded = np.pad(stack, padding, mode="symmetric")
    maps = np.zeros(0, np.float32)
    for z, y, x in product(*plans):
        output = network(padded[z.where, y.where, x.where])
        if not maps.size:
            maps = np.zeros((len(output), *padded.shape), np.float32)
        weights = z.weights[:, None, None] * y.weights[:, None] * x.weights
        maps[:, z.where, y.where, x.where] += output * weights
    return maps[:, *map(slice, stack.shape)]


def _spans(length: int, tile: int, halo: int, size_step: int | None) -> list[_Span]:
    step = size_step or 1
    length = math.ceil(length / step) * step
    count = max(1, math.ceil((length - 2 * halo) / (tile - 2 * halo)))
    if size_step:
        tile = math.ceil((length + (count - 1) * 2 * halo) / (count * step)) * step
    length = max(length, tile)
    starts = [(length - tile) * index // max(count - 1, 1) // step * step for index in range(count)]

    # Trust rises from nothing half a halo inside a cut edge to full one halo further in.
    rising = ((np.arange(tile) + 0.5 - halo / 2) / max(halo, 0.5)).clip(0, 1)
    trust = np.zeros((count, length), np.float32)
    for index, start in enumerate(starts):
        near = rising if index > 0 else 1
        far = rising[::-1] if index < count - 1 else 1
        trust[index, start : start + tile] = np.minimum(near, far)
    trust /= trust.sum(axis=0)
    return [
        _Span(slice(start, start + tile), weights[start : start + tile])
        for start, weights in zip(starts, trust, strict=True)
    ]
