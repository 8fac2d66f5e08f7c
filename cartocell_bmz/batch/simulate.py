"""Writing simulated stacks with their truth."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cartocell_bmz.choices import Kind
from cartocell_bmz.errors import UsageError
from cartocell_bmz.grid import WORKING_VOXEL_SIZE, VoxelSize
from cartocell_bmz.io.labels import write_labels, write_stack
from cartocell_bmz.simulate.sample import simulate_cyst

_log = logging.getLogger(__name__)


def write_samples(
    folder: Path,
    seeds: Sequence[int],
    kind: Kind = "cyst",
    voxel_size: VoxelSize = WORKING_VOXEL_SIZE,
    *,
    overwrite: bool = False,
) -> None:
    """Save one stack per seed under the same name in `images`, `labels` and `lumens`."""
    paths = {
        seed: [folder / part / f"{kind}_{seed:04}.tif" for part in ("images", "labels", "lumens")]
        for seed in seeds
    }
    in_the_way = [path for files in paths.values() for path in files if path.exists()]
    if in_the_way and not overwrite:
        raise UsageError(f"{in_the_way[0]} exists. Give another folder with -o, or --overwrite.")
    for number, (seed, (image, labels, lumens)) in enumerate(paths.items(), start=1):
        sample = simulate_cyst(seed, kind, voxel_size)
        write_stack(image, sample.image)
        write_labels(labels, sample.cells)
        write_labels(lumens, sample.lumens)
        _log.info("[%d/%d] %s: %d cells", number, len(seeds), image, sample.cells.max())
