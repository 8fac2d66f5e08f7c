"""Training patches from a user's own image and label pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from cartocell_bmz.batch.settings import ImageSettings
from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.grid import MDCK_CELL_SIZE, WORKING_VOXEL_SIZE, Array
from cartocell_bmz.io.images import naming, only_source
from cartocell_bmz.io.labels import label_ids, label_source, pair_by_name
from cartocell_bmz.measure.cavities import cavities
from cartocell_bmz.segment.prepare import outline_stack, working_shape
from cartocell_bmz.segment.resample import resample_labels
from cartocell_bmz.train.augment import cut_patch
from cartocell_bmz.train.recipe import Recipe
from cartocell_bmz.train.targets import Truth


@dataclass(frozen=True)
class LabelledStack:
    """An image in 0-1 and its truth, on the working grid."""

    name: str
    image: Array
    truth: Truth


def load_pairs(images: Path, labels: Path, settings: ImageSettings) -> list[LabelledStack]:
    """Read every pair, prepared as `predict` prepares images, or list all that is wrong."""
    stacks, problems = [], []
    for name, paths in pair_by_name(images, labels).items():
        try:
            stacks.append(_load_pair(name, *paths, settings))
        except CartoCellError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(["These files cannot be trained on:", *problems]))
    return stacks


def _load_pair(
    name: str, image_path: Path, label_path: Path, settings: ImageSettings
) -> LabelledStack:
    with naming(image_path):
        source = only_source(image_path, settings.axes, force_axes=settings.force_axes)
        source.check_size()
        voxel_size = source.voxel_size(settings.voxel_size, force=settings.force_voxel_size)
        scale = settings.cell_size / MDCK_CELL_SIZE
        shape = working_shape(source.shape, voxel_size, WORKING_VOXEL_SIZE, scale)
        channels = map(source.read_channel, source.channel_indices(settings.channel))
        image = outline_stack(channels, shape)
    with naming(label_path):
        ids = label_ids(label_source(label_path))
        if ids.shape != source.shape:
            raise CartoCellError(f"Its shape is {ids.shape}, but its image's is {source.shape}.")
        used = np.union1d(ids, np.zeros(1, ids.dtype))
        if len(used) < 3:
            raise CartoCellError("It has fewer than two cells. Give each cell an id of its own.")
    cells = resample_labels(np.searchsorted(used, ids).astype(np.uint32), shape)
    return LabelledStack(name, image, Truth.of(cells, cavities(cells > 0) > 0))


class LabelledPatches:
    """Patches on a fixed grid that covers each stack, as in the paper."""

    def __init__(self, stacks: Sequence[LabelledStack], recipe: Recipe) -> None:
        self._recipe = recipe
        self._grid = [
            (stack, np.array(corner))
            for stack in stacks
            for corner in product(*map(_starts, stack.image.shape, recipe.patch))
        ]

    @property
    def grid_size(self) -> int:
        """The number of patches in one pass."""
        return len(self._grid)

    def stream(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Yield augmented patches, pass after pass, each pass in a new order."""
        while True:
            for index in rng.permutation(self.grid_size):
                yield self._patch(index, rng)

    def unchanged(self) -> list[tuple[Array, Array]]:
        """Give one pass with no augmentation, for validation."""
        return [self._patch(index, None) for index in range(self.grid_size)]

    def _patch(self, index: int, rng: np.random.Generator | None) -> tuple[Array, Array]:
        (stack, corner), recipe = self._grid[index], self._recipe
        if rng and recipe.network == "compact":
            # Strided layers tell odd voxels from even ones, so the grid must not stand still.
            corner = corner + rng.integers(-8, 9, 3)
        image, truth = cut_patch(
            stack.image, stack.truth, corner, recipe.patch, rng, warp=recipe.elastic_warp
        )
        return image, truth.maps(list(recipe.map_weights))


def _starts(length: int, side: int) -> list[int]:
    count = math.ceil(length / side)
    return [round(start) for start in np.linspace(0, max(length - side, 0), count)]
