"""A label image as runs of voxels along x, which are some ten times fewer than its voxels."""

from dataclasses import dataclass

import numpy as np

from cartocell_bmz.grid import Array


@dataclass(frozen=True)
class Runs:
    """Each run's label, and the (z, y, x) of its first voxel, and its length."""

    label: Array
    start: Array
    length: Array

    @classmethod
    def of(cls, labels: Array) -> "Runs":
        """Encode every label but 0."""
        begins = np.ones(labels.shape, bool)
        np.not_equal(labels[..., 1:], labels[..., :-1], out=begins[..., 1:])
        first = np.flatnonzero(begins)
        length = np.diff(first, append=labels.size)
        label = labels.ravel()[first]
        kept = label != 0
        start = np.column_stack(np.unravel_index(first[kept], labels.shape))
        return cls(label[kept].astype(np.int64), start, length[kept])

    def __getitem__(self, chosen: Array) -> "Runs":
        return Runs(self.label[chosen], self.start[chosen], self.length[chosen])

    def bounds(self) -> tuple[Array, Array]:
        """Give the first voxel of the bounding box, and one past its last."""
        last = self.start + np.outer(self.length - 1, [0, 0, 1])
        return self.start.min(axis=0), last.max(axis=0) + 1

    def voxel_counts(self, size: int = 0) -> Array:
        """Count each label's voxels."""
        return np.bincount(self.label, self.length, size)
