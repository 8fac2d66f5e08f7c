"""From one image's cells to its record's tables and pictures, and its files' bytes."""

import hashlib
from functools import partial

import numpy as np

from cartocell_bmz.batch.records import Record, stored
from cartocell_bmz.batch.tables import MEASURED
from cartocell_bmz.grid import Array
from cartocell_bmz.io.labels import encode_labels
from cartocell_bmz.io.source import Source
from cartocell_bmz.measure.marks import Marks, groups_in, with_marks
from cartocell_bmz.measure.pipeline import measure_cells
from cartocell_bmz.report.field_picture import draw_field
from cartocell_bmz.report.overlay import draw_overlay
from cartocell_bmz.report.pictures import jpeg_text, png_bytes
from cartocell_bmz.report.views import view_cysts


def measured_files(
    record: Record, raw: Source | None, cells: Array, outlines: Array | None, marks: Marks
) -> dict[str, bytes]:
    """Fill in the record, and give the content of the image's files by kind."""
    voxel_size = record.voxel_size_um
    assert voxel_size
    readers = [partial(raw.read_channel, n) for n in range(len(raw.channel_names))] if raw else []
    if outlines is not None and len(outlines) == len(readers):
        readers = [partial(np.asarray, channel) for channel in outlines]
    measured = measure_cells(cells, voxel_size, readers, record.settings, groups_in(marks))
    measured = with_marks(measured, marks)
    arrays = outlines, measured.cell_labels, measured.lumen_labels
    if len(measured.cysts) > 1:
        picture = draw_field(*arrays[:2], measured.cells, voxel_size)
        record.field = jpeg_text(picture)
    else:
        picture, record.field = draw_overlay(*arrays, voxel_size), None
    files = {
        "labels": encode_labels(measured.cell_labels, voxel_size),
        "lumens": encode_labels(measured.lumen_labels, voxel_size),
        "overlay": png_bytes(picture),
    }
    record.views = view_cysts(*arrays, measured.cells, voxel_size)
    record.tables = {name: stored(getattr(measured, name)) for name in MEASURED}
    record.notes = list(dict.fromkeys([*record.notes, *measured.notes]))
    record.channel_names, record.top_in_file = (
        (list(raw.channel_names), raw.top) if raw else ([], None)
    )
    record.status, record.labels_sha256 = "ok", hashlib.sha256(files["labels"]).hexdigest()
    return files
