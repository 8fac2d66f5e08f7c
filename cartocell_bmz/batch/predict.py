"""The whole job: microscope files in, a results folder out."""

import hashlib
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.results import ModelUsed, Record, Results, Run
from cartocell_bmz.batch.settings import Settings
from cartocell_bmz.batch.worklist import Job, find_files, list_jobs
from cartocell_bmz.errors import CartoCellError, UsageError
from cartocell_bmz.grid import VoxelSize
from cartocell_bmz.io.atomic import replacing
from cartocell_bmz.io.images import naming, read_source
from cartocell_bmz.io.labels import write_labels
from cartocell_bmz.io.source import Source
from cartocell_bmz.report.overlay import draw_overlay
from cartocell_bmz.runtime.model import Model, load_model
from cartocell_bmz.segment.pipeline import segment_image
from cartocell_bmz.segment.prepare import working_shape

_log = logging.getLogger(__name__)


def predict(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Segment files, or folders of them, into a results folder, and give the `images.csv` table.

    An image that fails gets a row that says why, and the others still run.
    """
    settings = settings or Settings()
    files = find_files([Path(p) for p in ([inputs] if isinstance(inputs, str | Path) else inputs)])
    jobs = list_jobs(files, settings.axes)
    results = Results(Path(output))
    old_files = results.files_to_replace([job.name for job in jobs], overwrite=overwrite)
    if both := {path.resolve() for path in old_files} & {path.resolve() for path in files}:
        raise UsageError(f"The results would replace the input {min(both)}. Give another -o.")

    model = load_model(settings.model, settings.device)
    _log.info("Model '%s' on %s.", model.description.name, model.engine)
    run = Run(settings=settings, model=_described(model))
    for path in old_files:
        path.unlink()
    results.write_json(results.run_file, run)
    records: list[Record] = []
    try:
        for number, job in enumerate(jobs, start=1):
            record = _process(job, run, model, results)
            results.write_json(results.record(job.name), record)
            records.append(record)
            _log.info("[%d/%d] %s: %s", number, len(jobs), job.name, _outcome(record))
    finally:
        table = results.write_tables(records)
    return table


def _described(model: Model) -> ModelUsed:
    return ModelUsed(
        name=model.description.name,
        sha256=model.package.checksums,
        engine=model.engine.name,
        device=model.engine.device,
        precision=model.engine.precision,
    )


def _outcome(record: Record) -> str:
    if record.status == "failed":
        return f"FAILED. {record.reason}"
    plural = "" if record.lumen_count == 1 else "s"
    return f"{record.cell_count} cells, {record.lumen_count} lumen{plural}"


def _process(job: Job, run: Run, model: Model, results: Results) -> Record:
    source = _printable(str(job.path.resolve()))
    record = Record(**dict(run), image=job.name, source=source, status="failed")
    try:
        if isinstance(job.source, CartoCellError):
            raise job.source
        _segment(job.source, record, model, results)
    except CartoCellError as error:
        record.reason = _printable(str(error))
    except MemoryError:
        record.reason = f"{source}: it does not fit in memory. Crop it, or close other programs."
    return record


def _printable(text: str) -> str:
    """Replace the bytes of a file name that are not text, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def _segment(source: Source, record: Record, model: Model, results: Results) -> None:
    settings, use = record.settings, model.description.use
    with naming(source.path):
        record.part, record.shape = source.part, source.shape
        source.check_size()
        record.voxel_size_um = voxel_size = _voxel_size(source, settings)
        channels = source.channel_indices(settings.channel)
        record.channels = [index + 1 for index in channels]
        # This refuses a stack that is too large before it is read.
        working_shape(
            source.shape, voxel_size, use.voxel_size_um, settings.cell_size / use.cell_size_um
        )
        with source.path.open("rb") as file:
            record.source_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        image = read_source(source, voxel_size, channels)
        found = segment_image(image, model, settings.cell_size)

    write_labels(results.labels(record.image), found.cells)
    write_labels(results.lumens(record.image), found.lumens)
    with replacing(results.overlay(record.image)) as partial:
        arrays = image.to_numpy(), found.cells.to_numpy(), found.lumens.to_numpy()
        draw_overlay(*arrays, voxel_size).save(partial)
    record.status, record.cell_count, record.lumen_count = "ok", found.cell_count, found.lumen_count


def _voxel_size(source: Source, settings: Settings) -> VoxelSize:
    used = source.voxel_size(settings.voxel_size, force=settings.force_voxel_size)
    pairs = zip(used, settings.voxel_size or used, strict=True)
    if not all(math.isclose(own, given, rel_tol=0.01) for own, given in pairs):
        _log.warning(
            "%s has its own voxel size, so %g %g %g µm is used. --force-voxel-size replaces it.",
            source.path,
            *used,
        )
    return used
