"""What a reader knows of one stack before any voxel is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.grid import Array, Shape, VoxelSize

StatedVoxelSize = tuple[float | None, float | None, float | None]

MAX_CHANNEL_VOXELS = 1_000_000_000


@dataclass(frozen=True)
class Source:
    """One 3D stack in a file, which may hold several."""

    path: Path
    part: str
    """Which stack of the file it is, such as `s2_t07`; empty if it is the only one."""
    shape: Shape
    dtype: np.dtype[np.generic]
    stated_voxel_size: StatedVoxelSize
    channel_names: tuple[str, ...]
    """One per channel; empty where the file gives none."""
    read_channel: Callable[[int], Array]
    """Read channel number 0, 1, ... as (z, y, x)."""

    def check_size(self) -> None:
        """Refuse what is no 3D stack of brightness values, or too large to hold."""
        size = " x ".join(map(str, self.shape))
        if min(self.shape) < 2:
            raise CartoCellError(f"It is {size} voxels (z, y, x), not a 3D stack. Give a z-stack.")
        if math.prod(self.shape) > MAX_CHANNEL_VOXELS:
            raise CartoCellError(f"It is {size} voxels, over the limit of a billion. Crop it.")
        if self.dtype.kind not in "buif":
            raise CartoCellError(f"Its voxels are {self.dtype}. Save it with real numbers.")

    def voxel_size(self, given: VoxelSize | None = None, *, force: bool = False) -> VoxelSize:
        """Give the file's own spacing, with `given` for the axes that it says nothing of."""
        stated = (None, None, None) if force else self.stated_voxel_size
        z, y, x = (own or other for own, other in zip(stated, given or (None,) * 3, strict=True))
        if z is None or y is None or x is None:
            missing = ", ".join(axis for axis, step in zip("zyx", stated, strict=True) if not step)
            raise CartoCellError(
                f"It states no voxel size along {missing}. Give --voxel-size Z Y X, in µm."
            )
        return z, y, x

    def channel_indices(self, wanted: Sequence[str | int]) -> list[int]:
        """Resolve names, or numbers from 1. None need be given if there is only one channel."""
        if not wanted and len(self.channel_names) > 1:
            raise CartoCellError(
                f"It has several channels ({self.channel_list}). "
                "Give --channel once for each that shows cell outlines."
            )
        return sorted({self._channel_index(str(channel).strip()) for channel in wanted or [1]})

    @property
    def channel_list(self) -> str:
        """The channels as users may name them."""
        return ", ".join(f"{n} {name}".strip() for n, name in enumerate(self.channel_names, 1))

    def _channel_index(self, wanted: str) -> int:
        names = [name.strip().casefold() for name in self.channel_names]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
        if wanted and names.count(wanted.casefold()) == 1:
            return names.index(wanted.casefold())
        raise CartoCellError(
            f"'{wanted}' is not one of its channels ({self.channel_list}). "
            "Give --channel with one of these numbers."
        )
