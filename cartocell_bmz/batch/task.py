"""The work on one image, from its file to its record and its files' bytes."""

import hashlib
import io
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from cartocell_bmz import columns
from cartocell_bmz.batch.names import printable
from cartocell_bmz.batch.polarity.image import classified
from cartocell_bmz.batch.records import ModelUsed, Record, stored
from cartocell_bmz.batch.results import Results
from cartocell_bmz.batch.settings import ImageSettings
from cartocell_bmz.batch.tables import MEASURED
from cartocell_bmz.batch.worklist import Job
from cartocell_bmz.choices import Device
from cartocell_bmz.errors import CartoCellError, listed
from cartocell_bmz.grid import Array, VoxelSize
from cartocell_bmz.io.images import naming
from cartocell_bmz.io.labels import encode_labels, label_ids
from cartocell_bmz.io.rois import read_rois
from cartocell_bmz.io.source import Source
from cartocell_bmz.measure.doubt import Doubt, with_doubt
from cartocell_bmz.measure.pipeline import measure_cells
from cartocell_bmz.report.field_picture import draw_field
from cartocell_bmz.report.overlay import draw_overlay
from cartocell_bmz.report.views import encoded, view_cysts
from cartocell_bmz.runtime.classifier import Classifier
from cartocell_bmz.runtime.description import Description
from cartocell_bmz.runtime.model import Model
from cartocell_bmz.runtime.package import open_any_package
from cartocell_bmz.segment.pipeline import find_cells

Outcome = tuple[Record, dict[str, bytes]]
"""A record, and the content of the image's files by kind."""


@dataclass(frozen=True)
class Task:
    """A job with all that is needed to do it."""

    job: Job
    record: Record
    """What is known beforehand. With no model in it, the job's source holds labels."""
    model: str | Path
    device: Device
    has_own_channels: bool = False
    """Whether the sample sheet names its outline channels."""
    threads: int = 0
    """For the network; 0 takes all cores."""


def describe_model(model: Model | Classifier) -> ModelUsed:
    """Say which network runs, and on what."""
    return ModelUsed(
        name=model.description.name,
        sha256=model.package.checksums,
        engine=model.engine.name,
        device=model.engine.device,
        precision=model.engine.precision,
        groups=model.description.groups if isinstance(model, Classifier) else [],
    )


def failed(record: Record, reason: str) -> Outcome:
    """Give the outcome of an image that could not be done."""
    return record.model_copy(update={"status": "failed", "reason": printable(reason)}), {}


def died(task: Task) -> Outcome:
    """Give the outcome of an image whose process was lost."""
    advice = "It may have run out of memory: use fewer --workers, or crop it."
    return failed(
        task.record, f"{task.job.source.path}: the process that worked on it died. {advice}"
    )


def perform(task: Task) -> Outcome:
    """Process one image. What is wrong with it goes into its record."""
    record, path = task.record.model_copy(deep=True), task.job.source.path
    try:
        with naming(path):
            if record.settings.task == "polarity":
                return record, _classified(task, record)
            labelled = _segmented(task, record) if record.model else _given(task.job, record)
            return record, _measured(task.job, record, *labelled)
    except CartoCellError as error:
        return failed(record, str(error))
    except MemoryError:
        return failed(
            record, f"{path}: it does not fit in memory. Crop it, or close other programs."
        )
    except Exception as error:  # A fault of ours on one image must not cost the batch.
        return failed(record, f"{path}: cartocell-bmz has a fault ({error!r}). Please report it.")


@lru_cache(maxsize=1)
def _loaded(
    model: str | Path, device: Device, threads: int, checksums: tuple[str, ...]
) -> Model | Classifier:
    package = open_any_package(model)
    kind = Model if isinstance(package.description, Description) else Classifier
    loaded = kind(package, device, threads)
    if tuple(loaded.package.checksums.values()) != checksums:
        raise CartoCellError(f"The model {model} changed while the run went on. Run it again.")
    return loaded


def _model_for(task: Task, record: Record) -> Model | Classifier:
    assert record.model
    model = _loaded(task.model, task.device, task.threads, tuple(record.model.sha256.values()))
    record.model = describe_model(model)
    return model


def _classified(task: Task, record: Record) -> dict[str, bytes]:
    source, classifier = task.job.source, _model_for(task, record)
    assert isinstance(classifier, Classifier)
    source.check_size(may_be_flat=True)
    _voxel_size(source, record)
    return classified(source, record, classifier)


def _segmented(task: Task, record: Record) -> tuple[Array, Array, Doubt]:
    source, settings = task.job.source, record.settings
    source.check_size()
    voxel_size, channels = _voxel_size(source, record), source.channel_indices(settings.channel)
    model, outlines = _model_for(task, record), []
    assert isinstance(model, Model)
    if task.job.rois:
        with naming(task.job.rois):
            outlines = read_rois(task.job.rois)
            if any(
                (o.min(axis=0) >= source.shape[1:]).any() or (o.max(axis=0) <= 0).any()
                for o in outlines
            ):
                raise CartoCellError("A ROI lies outside the image. Were they drawn on another?")
    image = source.read_channels(channels)
    found = find_cells(image, voxel_size, model, settings.cell_size, outlines)
    record.notes += found.notes
    record.cell_size_um = found.cell_size
    record.cell_size_from = (
        "given" if settings.cell_size else "default" if found.is_size_assumed else "image"
    )
    # Readers give black for planes whose data is missing. A detector never does.
    is_lit = image.any(axis=(2, 3)).all(axis=0)
    if not is_lit.all() and is_lit.any() and image[:, is_lit, 0, 0].all():
        record.notes.append(
            f"Slices {listed(np.flatnonzero(~is_lit) + 1, 8)} are black: data may be missing."
        )
    return found.cells, image, found.doubt


def _given(job: Job, record: Record) -> tuple[Array, Array | None, Doubt | None]:
    source, raw = job.source, job.intensities
    ids, doubt = label_ids(source), _recorded_doubt(source.path)
    _voxel_size(raw if raw and not all(source.stated_voxel_size) else source, record)
    if not raw:
        return ids, None, doubt
    with naming(raw.path):
        raw.check_size()
        if raw.shape != source.shape:
            raise CartoCellError(
                f"Its shape is {raw.shape}, but that of the labels {source.shape}."
            )
        shown = raw.channel_indices(record.settings.channel or range(1, len(raw.channel_names) + 1))
        return ids, raw.read_channels(shown), doubt


def _recorded_doubt(labels: Path) -> Doubt | None:
    """Keep the network's doubt about labels that `predict` wrote and nobody has changed."""
    results = Results(labels.parent.parent)
    record = results.read_record(labels.stem) if results.run_file.exists() else None
    if record and "confidence" in record.tables.get("cells", {}) and record.vouches_for(labels):
        return Doubt.in_table(columns.typed("cells", pd.DataFrame(record.tables["cells"])))
    return None


def _voxel_size(source: Source, record: Record) -> VoxelSize:
    settings: ImageSettings = record.settings
    used = source.voxel_size(settings.voxel_size, force=settings.force_voxel_size)
    pairs = zip(used, settings.voxel_size or used, strict=True)
    if not all(math.isclose(own, given, rel_tol=0.01) for own, given in pairs):
        sizes = " ".join(f"{step:g}" for step in used)
        record.notes.append(
            f"It has its own voxel size, so {sizes} µm was used; --force-voxel-size replaces it."
        )
    record.shape, record.voxel_size_um = source.shape, used
    return used


def _measured(
    job: Job, record: Record, cells: Array, outlines: Array | None, doubt: Doubt | None
) -> dict[str, bytes]:
    raw, voxel_size = job.source if record.model else job.intensities, record.voxel_size_um
    assert voxel_size
    readers = [partial(raw.read_channel, n) for n in range(len(raw.channel_names))] if raw else []
    if outlines is not None and len(outlines) == len(readers):
        readers = [partial(np.asarray, channel) for channel in outlines]
    measured = measure_cells(cells, voxel_size, readers, record.settings)
    if doubt:
        measured = with_doubt(measured, doubt)
    arrays = outlines, measured.cell_labels, measured.lumen_labels
    overlay = io.BytesIO()
    if len(measured.cysts) > 1:
        picture = draw_field(*arrays[:2], measured.cells, voxel_size)
        record.field = encoded(picture)
    else:
        picture = draw_overlay(*arrays, voxel_size)
    picture.save(overlay, "PNG")
    files = {
        "labels": encode_labels(measured.cell_labels, voxel_size),
        "lumens": encode_labels(measured.lumen_labels, voxel_size),
        "overlay": overlay.getvalue(),
    }
    record.views = view_cysts(*arrays, measured.cells, voxel_size)
    record.tables = {name: stored(getattr(measured, name)) for name in MEASURED}
    record.notes += measured.notes
    record.channel_names, record.top_in_file = (
        (list(raw.channel_names), raw.top) if raw else ([], None)
    )
    record.status, record.labels_sha256 = "ok", hashlib.sha256(files["labels"]).hexdigest()
    return files
