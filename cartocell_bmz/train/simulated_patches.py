"""Training patches rendered afresh from simulated tissues, so that no image is seen twice."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import ndimage

from cartocell_bmz.choices import Kind
from cartocell_bmz.grid import SATURATED_PERCENT, WORKING_VOXEL_SIZE, Array, Shape
from cartocell_bmz.simulate import microscope
from cartocell_bmz.simulate.smooth import log_uniform, smooth_noise
from cartocell_bmz.simulate.stain import stain
from cartocell_bmz.simulate.tissue import Tissue, grow_tissue
from cartocell_bmz.train.recipe import Recipe
from cartocell_bmz.train.targets import Truth

_KINDS: tuple[Kind, ...] = (
    *("cyst", "tube", "cyst", "small-lumen", "cyst", "solid", "touching"),
    *("cyst", "tube", "small-lumen", "cyst", "cells-in-lumen", "multi-lumen"),
)
_BLUR_MARGIN = (7, 2, 2)
_EMPTY_SHARE = 0.03
_COARSE_Z_SHARE = 0.2


def training_tissue(seed: int, index: int) -> Truth:
    """Grow one tissue, from a stream of random numbers that `simulate` cannot reach."""
    rng = np.random.default_rng(np.random.SeedSequence([seed, index], spawn_key=[1]))
    tissue = grow_tissue(rng, _KINDS[index % len(_KINDS)])
    return Truth.of(tissue.cells, tissue.lumens)


def validation_patches(recipe: Recipe) -> list[tuple[Array, Array]]:
    """Render fixed patches of tissues that the recipe does not train on."""
    indices = range(recipe.simulated_tissues, recipe.simulated_tissues * 11 // 10 + 1)
    tissues = [training_tissue(recipe.seed, index) for index in indices]
    patches = SimulatedPatches(tissues, recipe.patch, list(recipe.map_weights))
    return list(islice(patches.stream(np.random.default_rng(recipe.seed)), 2 * len(tissues)))


class SimulatedPatches:
    """An endless supply of image and target patches."""

    def __init__(self, tissues: Sequence[Truth], shape: Shape, maps: Sequence[str]) -> None:
        self._tissues, self._shape, self._maps = tissues, shape, maps
        self._cell_boxes = [ndimage.find_objects(tissue.cells) for tissue in tissues]

    @property
    def grid_size(self) -> int:
        """As many patches as would cover every tissue."""
        return sum(
            int(np.ceil(np.divide(t.cells.shape, self._shape)).prod()) for t in self._tissues
        )

    def stream(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Yield an image in 0-1 and its (channel, z, y, x) targets, without end."""
        while True:
            yield self._draw(rng)

    def _draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        if rng.random() < _EMPTY_SHARE:
            return _empty(rng, self._shape), np.zeros((len(self._maps), *self._shape), np.float32)
        truth = self._cut(rng)
        dye = stain(rng, Tissue(truth.cells, truth.lumens, WORKING_VOXEL_SIZE))
        light = microscope.focus(rng, dye, WORKING_VOXEL_SIZE)
        if rng.random() < _COARSE_Z_SHARE:
            image = _detect_in_coarse_steps(rng, light)
        else:
            image = microscope.detect(rng, light, WORKING_VOXEL_SIZE)
        inner = tuple(slice(margin, -margin) for margin in _BLUR_MARGIN)
        # A whole stack is stretched at once, so any one patch may come out dim or clipped.
        image = _stretched(image, gain=log_uniform(rng, 0.45, 1.6))
        return image[inner], truth.maps(self._maps)[:, *inner]

    def _cut(self, rng: np.random.Generator) -> Truth:
        """Cut a randomly flipped window, with room for the blur, near a random cell."""
        index = int(rng.integers(len(self._tissues)))
        tissue, boxes = self._tissues[index], self._cell_boxes[index]
        cell = boxes[rng.integers(len(boxes))]
        swap = rng.random() < 0.5
        sizes = np.add(self._shape, 2 * np.array(_BLUR_MARGIN))[[0, 2, 1] if swap else [0, 1, 2]]
        indices = []
        for side, size, extent in zip(cell, sizes, tissue.cells.shape, strict=True):
            start = (side.start + side.stop - size) // 2 + round(rng.normal(0, size / 8))
            indices.append(
                np.arange(start, start + size).clip(0, extent - 1)[:: rng.choice([-1, 1])]
            )
        volumes = [v[np.ix_(*indices)] for v in (tissue.cells, tissue.lumens, tissue.distance)]
        return Truth(*(volume.swapaxes(1, 2) if swap else volume for volume in volumes))


def _detect_in_coarse_steps(rng: np.random.Generator, light: Array) -> Array:
    """Record planes 1-3 µm apart and interpolate between them, as `predict` would."""
    planes = np.arange(len(light))
    taken = np.arange(0, len(light), log_uniform(rng, 1.0, 3.0) / WORKING_VOXEL_SIZE[0])
    image = microscope.detect(rng, _between_planes(light, taken), WORKING_VOXEL_SIZE)
    return _between_planes(image, np.interp(planes, taken, np.arange(len(taken))))


def _between_planes(volume: Array, positions: Array) -> Array:
    below = positions.astype(int)
    share = (positions - below).astype(np.float32)[:, None, None]
    above = np.minimum(below + 1, len(volume) - 1)
    return np.asarray(volume[below] * (1 - share) + volume[above] * share)


def _empty(rng: np.random.Generator, shape: Shape) -> Array:
    """Give noise on uneven light, stretched as hard as a stack with no tissue would be."""
    shading = rng.uniform(0, 0.4) * smooth_noise(rng, shape, rng.uniform(8, 30), WORKING_VOXEL_SIZE)
    light = np.exp(shading * (rng.random() < 0.5)) * log_uniform(rng, 0.002, 1)
    if rng.random() < 0.1:
        return np.zeros(shape, np.float32)
    if rng.random() < 0.3:
        return _stretched(_detect_in_coarse_steps(rng, light), gain=1)
    return _stretched(microscope.detect(rng, light, WORKING_VOXEL_SIZE), gain=1)


def _stretched(image: Array, gain: float) -> Array:
    low, high = np.percentile(image, [SATURATED_PERCENT, 100 - SATURATED_PERCENT])
    return np.asarray(((image - low) * gain / (high - low + 1e-6)).clip(0, 1), np.float32)
