"""`predict` for images whose voxels are too large to show cells: each cyst is measured whole."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cartocell_bmz.analyses.acquisition import describe_channel
from cartocell_bmz.analyses.cysts.channel_roles import ChannelRoles
from cartocell_bmz.analyses.cysts.pictures import draw_pictures
from cartocell_bmz.analyses.cysts.record import CystRecord, CystResult
from cartocell_bmz.analyses.cysts.rois import rois_of
from cartocell_bmz.batch.task import Task
from cartocell_bmz.core import columns
from cartocell_bmz.core.errors import CartoCellError
from cartocell_bmz.core.grid import MDCK_CELL_SIZE, Array, VoxelSize
from cartocell_bmz.core.missing.filling import fill_channels
from cartocell_bmz.core.missing.record import pack_mask
from cartocell_bmz.core.notes import Note, NoteCode
from cartocell_bmz.io.labels import encode_labels
from cartocell_bmz.measure.whole_cysts import measure_whole_cysts
from cartocell_bmz.report.pictures.cyst_views import cyst_boxes
from cartocell_bmz.report.pictures.slices import CystSlices
from cartocell_bmz.results.records import ChannelRecord, as_stored
from cartocell_bmz.segment.prepare import check_voxel_size
from cartocell_bmz.segment.resolution import shows_cells
from cartocell_bmz.segment.whole_cysts.pipeline import find_whole_cysts
from cartocell_bmz.settings.runs import CystImageSettings

BYTES_PER_VOXEL = 60
"""The memory that finding whole cysts takes, at most, for each voxel of the image."""


def is_measured_whole(settings: CystImageSettings, voxel_size: VoxelSize, plane_count: int) -> bool:
    """Say whether an image's cysts are measured whole, and not cell by cell.

    Only the header and the options decide, so equal acquisitions are always treated alike.

    Parameters
    ----------
    settings
        For `measure_as`, `cell_size` and `monolayer`.
    voxel_size
        z, y, x in µm.
    plane_count
        A single plane has no z step to judge.
    """
    if settings.measure_as != "auto":
        return settings.measure_as == "whole"
    if settings.monolayer or plane_count == 1:
        return False
    return not shows_cells(voxel_size, settings.cell_size)


def process_whole_cysts(task: Task[CystRecord]) -> tuple[CystResult, dict[str, bytes]]:
    """Find, measure and draw the whole cysts of one stack.

    Returns
    -------
    result, files
        What its record keeps, and the content of its files by kind.
    """
    source, settings = task.job.source, task.record.settings
    voxel_size = task.voxel_size()
    check_voxel_size(voxel_size, settings.cell_size)
    if min(source.shape) == 1:
        raise CartoCellError("It is a single plane, and --measure-as whole needs a stack.")
    cell_size = settings.cell_size or MDCK_CELL_SIZE
    of_planes = _check_z_step(voxel_size[0], cell_size, settings)
    roles = ChannelRoles.of(source, settings)
    stacks = roles.read(source)
    found = find_whole_cysts(
        list(stacks.background),
        voxel_size,
        cell_size,
        rois_of(task.job),
        are_nuclei=settings.nuclei_only,
    )
    channel_records: dict[int, ChannelRecord] = {}
    numbers = np.arange(1, found.cysts.max() + 1)
    walls = found.cysts.astype(np.uint32) * (found.lumens == 0)
    boxes = cyst_boxes(walls, pd.DataFrame({"cyst": numbers, "cell": numbers}))
    slices = CystSlices(boxes, found.cysts.shape, voxel_size)

    def read_channel(index: int) -> Array:
        """Read a channel, and describe it while it is in memory."""
        channel = stacks.by_index[index] if index in stacks.by_index else source.read_channel(index)
        tissue = channel[(found.cysts > 0) & (found.lumens == 0)]
        channel_records[index + 1] = describe_channel(source, index, roles.role_of(index), tissue)
        slices.add_channel(index, channel)
        return channel

    z, y, x = voxel_size
    readers = [partial(read_channel, index) for index in range(len(source.channel_names))]
    measured = measure_whole_cysts(found, (z * settings.z_correction, y, x), readers)
    declared = columns.tables(len(readers))
    tables = {"cysts": measured.cysts, "lumens": measured.lumens}
    tables |= {n: columns.conform_table(pd.DataFrame(), declared[n]) for n in ("cells", "edges")}

    images = {"labels": np.zeros_like(found.cysts), "lumens": found.lumens, "cysts": found.cysts}
    files = {kind: encode_labels(ids, voxel_size=voxel_size) for kind, ids in images.items()}
    background = fill_channels(stacks.background, found.missing, voxel_size)
    pictures = draw_pictures(
        background, walls, found.lumens, boxes, voxel_size, slices, source.channel_names, roles
    )
    result = CystResult(
        shape=found.cysts.shape,
        voxel_size_um=voxel_size,
        models=[],
        channel_names=list(source.channel_names),
        channels=channel_records,
        notes=[*task.reading_notes(), *_notes(settings, len(boxes)), *of_planes, *measured.notes],
        labels_sha256=hashlib.sha256(files["labels"]).hexdigest(),
        top_in_file=source.top,
        missing=pack_mask(found.missing),
        tables={name: as_stored(table) for name, table in tables.items()},
        views=pictures.views,
        field_picture=pictures.field,
        nuclear_channel=None if roles.nuclei is None else roles.nuclei + 1,
        apical_channel=None if roles.apical is None else roles.apical + 1,
        measured_as="whole",
    )
    return result, files | pictures.files


def _check_z_step(step: float, cell_size: float, settings: CystImageSettings) -> list[Note]:
    """Refuse planes between which a cyst's wall can lie unseen, or warn if the user insists."""
    if step <= cell_size:
        return []
    text = (
        f"Its planes are {step:g} µm apart, which is more than a cell of {cell_size:g} µm. So "
        "volumes and lumens can be far off, and a cyst can fall into pieces."
    )
    if settings.measure_as == "auto":
        raise CartoCellError(
            f"{text} If your cells are larger, give --cell-size. To measure it all the same, give "
            "--measure-as whole, and check the gallery."
        )
    return [Note(NoteCode.WHOLE_CYSTS, text)]


def _notes(settings: CystImageSettings, cyst_count: int) -> Sequence[Note]:
    text = "Its cysts were measured whole, with no cells."
    if settings.measure_as == "auto":
        text = (
            f"Its voxels are too large for cells of {settings.cell_size or MDCK_CELL_SIZE:g} µm, "
            "so its cysts were measured whole. If your cells are larger, give --cell-size."
        )
    if settings.nuclei_only:
        text += " A lumen is the space with no nuclei, which is too large where cells are tall."
    notes = [Note(NoteCode.WHOLE_CYSTS, text)]
    if not cyst_count:
        text = "No cysts were found. If there are some, check the channel and the voxel size."
        notes.append(Note(NoteCode.NO_CELLS, text))
    return notes
