"""`export --format mesh`: files of surfaces for each image and kind of object."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cartocell_bmz.core.errors import UsageError
from cartocell_bmz.core.grid import VoxelSize
from cartocell_bmz.core.threads import one_blas_thread
from cartocell_bmz.export.contents import (
    SPHEROIDS,
    TERRITORIES,
    Contents,
    LabelGroup,
    Series,
)
from cartocell_bmz.export.mesh_files import write_glb, write_pvd, write_vtu
from cartocell_bmz.export.surfaces import surfaces
from cartocell_bmz.export.targets import Target
from cartocell_bmz.io.labels import read_ids

_BYTES_PER_OBJECT = 200_000


class _Objects(NamedTuple):
    """One kind of object in one image: all that another process needs to write its files."""

    label_file: Path
    voxel_size: VoxelSize
    group: LabelGroup
    rows: pd.DataFrame


def mesh_targets(contents: Contents, output: Path) -> Iterator[Target]:
    """Plan the files of each image's cells, lumens and nuclei, and the lists of a movie's."""
    for series in contents.series:
        if SPHEROIDS in series.groups:
            raise UsageError(
                "`polarity` outlines a spheroid in one plane, which gives no mesh. "
                "Give --format ome-zarr."
            )
        groups = [group for group in series.groups if group != TERRITORIES]
        for frame in series.frames:
            for group in groups:
                stem = f"{frame.record.image}_{group.name}"
                paths = [output / f"{stem}.vtu", output / f"{stem}.glb"]
                objects = _Objects(
                    contents.label_file(frame, group),
                    frame.voxel_size,
                    group,
                    contents.rows(frame, group),
                )
                write = partial(_write_objects, objects, *paths, is_in_movie=bool(series.times))
                yield Target(paths, write, _BYTES_PER_OBJECT * len(objects.rows))
        if series.times:
            yield from (_movie_target(series, group, output) for group in groups)


def _movie_target(series: Series, group: LabelGroup, output: Path) -> Target:
    path = output / f"{series.name}_{group.name}.pvd"
    files = {
        series.times[frame.place]: output / f"{frame.record.image}_{group.name}.vtu"
        for frame in series.frames
    }
    return Target([path], partial(write_pvd, path, files))


@one_blas_thread()
def _write_objects(objects: _Objects, vtu: Path, glb: Path, *, is_in_movie: bool) -> None:
    found = dict(surfaces(read_ids(objects.label_file), objects.voxel_size))
    rows = objects.rows.set_index(objects.group.id_column).reindex(found).reset_index()
    # A movie needs its empty frames too, or ParaView would go on showing the frame before.
    if found or is_in_movie:
        write_vtu(vtu, found, rows)
    else:
        vtu.unlink(missing_ok=True)
    if found:
        write_glb(glb, found, rows, objects.group.noun)
    else:
        glb.unlink(missing_ok=True)
