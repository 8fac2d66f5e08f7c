"""A batch, from its jobs to a finished results folder."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from cartocell_bmz.batch.analysis import Analysis
from cartocell_bmz.batch.cluster import on_dask
from cartocell_bmz.batch.launch import has_head_start
from cartocell_bmz.batch.local import default_worker_count, on_local_processes
from cartocell_bmz.batch.resume import compare_with_earlier_run, delete_outdated
from cartocell_bmz.batch.task import Outcome, Task, perform
from cartocell_bmz.batch.worklist import Job, files_of, name_jobs
from cartocell_bmz.core.errors import CartoCellError, UsageError, describe_validation_error
from cartocell_bmz.io.checksums import checksum, stat_signature
from cartocell_bmz.io.sheets.user_table import SheetRow
from cartocell_bmz.io.source import StatedVoxelSize
from cartocell_bmz.results.folder import RecordT
from cartocell_bmz.results.records import Record, Run, RunSettingsT
from cartocell_bmz.results.saved_settings import (
    sheet_sources_in,
    with_saved_settings,
    without_sheet,
)
from cartocell_bmz.settings.runs import ImageSettings, RunSettings
from cartocell_bmz.study.images import PlannedImage
from cartocell_bmz.study.sheet_rows import match_rows, row_settings

_log = logging.getLogger(__name__)


def run_batch(
    analysis: Analysis[RunSettingsT, RecordT],
    jobs: Sequence[Job],
    output: Path,
    settings: RunSettingsT,
    *,
    overwrite: bool,
    origin: Run[RunSettingsT] | None = None,
) -> pd.DataFrame:
    """Do the jobs that a results folder lacks, and rebuild its tables and its report.

    Parameters
    ----------
    analysis, jobs, output, settings
        What to do, to which stacks, into which folder, and how.
    overwrite
        Whether earlier results that do not belong to this run may be deleted.
    origin
        Another run, whose sample sheet and report settings hold if `output` has none.

    Returns
    -------
    pandas.DataFrame
        `images.csv`. A shard gives only the `image`, `status` and `reason` of its own jobs.
    """
    folder = analysis.folder_at(output)
    before = folder.earlier_run()
    images = name_jobs(jobs, before.images if before else [], folder.longest_image_name)
    jobs = analysis.with_side_files(jobs, images, settings)
    followed = _run_to_follow(before, origin, images, overwrite)
    settings, sheet = with_saved_settings(settings, followed, images)
    run = analysis.layout.run_type(
        analysis=analysis.name,
        settings=settings,
        models=[],
        sheet=sheet,
        images=images,
    )
    tasks = analysis.with_own_settings(_make_tasks(analysis, jobs, run), run)
    if model := analysis.choose_model(settings, tasks):
        run.models = model.networks
        tasks = [replace(task, model=model) for task in tasks]
    analysis.check(tasks, run, output)

    shard_index, shard_count = settings.shard_numbers or (1, 1)
    own = tasks[shard_index - 1 :: shard_count]
    with folder.locked(settings.shard_numbers):
        folder.report_files().check_none_is_open()
        earlier = compare_with_earlier_run(folder, tasks, own, overwrite=overwrite)
        waiting = [task for task in own if task.record.image not in earlier.done]
        if len(waiting) < len(own):
            _log.info("%d of %d images are done already.", len(own) - len(waiting), len(own))
        with closing(_perform_all(waiting, len(tasks), settings, output)) as performed:
            outcomes = _with_progress(performed, len(waiting))
            could_lose_all = earlier.outdated and waiting and not earlier.done
            held_back = _until_a_success(outcomes, output) if could_lose_all else []
            with folder.shards_lock():
                redone = [task.record.image for task in waiting]
                if before:
                    analysis.save_corrections(folder, {*redone, *earlier.outdated})
                delete_outdated(folder, run, earlier, redone)
                folder.write_run(run)
            for record, files in chain(held_back, outcomes):
                folder.write_image(record, files)
        if not settings.shard:
            return analysis.rebuild(folder, run)
        records = folder.automatic_records(run.limited_to({task.record.image for task in own}))
        rows = [(record.image, record.status, record.reason) for record in records]
        return pd.DataFrame(rows, columns=["image", "status", "reason"])


def _run_to_follow(
    before: Run[RunSettingsT] | None,
    origin: Run[RunSettingsT] | None,
    images: Sequence[PlannedImage],
    overwrite: bool,
) -> Run[RunSettingsT] | None:
    """Choose the run whose sample sheet and report settings hold where none are given."""
    if not before:
        return origin
    shares_images = {old.image for old in before.images} & {new.image for new in images}
    if overwrite and before.sheet and not shares_images:
        _log.info("All the images are new, so the earlier sample sheet is not kept.")
        return origin or without_sheet(before)
    if origin and origin.sheet and not sheet_sources_in(before.settings):
        return before.model_copy(update={"sheet": origin.sheet})
    return before


def _make_tasks(
    analysis: Analysis[RunSettingsT, RecordT],
    jobs: Sequence[Job],
    run: Run[RunSettingsT],
) -> list[Task[RecordT]]:
    """Give each job its own settings, with what its row of the sample sheet sets."""
    rows = match_rows(run.sheet, run.images) if run.sheet else {}
    tasks = []
    for job, planned in zip(jobs, run.images, strict=True):
        settings = run.settings.for_image()
        from_sheet = {}
        if run.sheet and (row := rows.get(planned.image)):
            from_sheet = row_settings(run.sheet, row, _known_voxel_size(job, run.settings))
            settings = settings_for_row(run, row, from_sheet)
        record = analysis.layout.record_type(**dict(planned), settings=settings)
        named_job = job.with_channel_names(settings.channel_names)
        tasks.append(Task(analysis, named_job, record, columns_from_sheet=frozenset(from_sheet)))
    return tasks


def settings_for_row(run: Run[Any], row: SheetRow, from_sheet: dict[str, Any]) -> ImageSettings:
    """Lay what `row_settings` has read from a row over the run's settings, or name the line."""
    assert run.sheet
    try:
        settings: ImageSettings = run.settings.for_image(**from_sheet)
    except ValidationError as error:
        problem = describe_validation_error(error)
        raise UsageError(f"{run.sheet.origin}, line {row.line}: {problem}.") from error
    return settings


def _known_voxel_size(job: Job, settings: RunSettings) -> StatedVoxelSize:
    """Give each axis's step as the files and the options have it, if they do."""
    given: StatedVoxelSize | None = settings.voxel_size
    if job.raw:
        given = job.raw.known_voxel_size(given, force=settings.force_voxel_size)
    return job.source.known_voxel_size(given, force=settings.force_voxel_size)


def _perform_all(
    tasks: Sequence[Task[Any]], batch_size: int, settings: RunSettings, output: Path
) -> Generator[Outcome, None, None]:
    """Yield the outcomes in the order in which they finish."""
    # The fields of an OME-Zarr plate share one folder, which is slow to go through.
    signature = cache(stat_signature)
    ready = (_with_checksums(task, signature(tuple(task.job.files))) for task in tasks)
    if tasks and settings.is_on_cluster:
        yield from on_dask(ready, settings, output)
    elif tasks and batch_size > 1:
        worker_count = min(settings.workers or default_worker_count(tasks), len(tasks))
        yield from on_local_processes(ready, worker_count)
    elif tasks and has_head_start():
        # The command has just started, so this process has yet to load what draws the report.
        yield from on_local_processes(ready, 1, tasks[0].analysis.report_modules)
    else:
        # A crash on a lone image takes no other with it, so it needs no process of its own.
        yield from map(perform, ready)


def _with_checksums(task: Task[Any], state: str | None) -> Task[Any]:
    job = task.job
    known = {
        "source_state": state,
        "source_sha256": checksum(job.files),
        "stack_sha256": checksum(files_of(job.raw or job.source)),
    }
    return replace(task, record=task.record.model_copy(update=known))


def _until_a_success(outcomes: Iterator[Outcome], output: Path) -> list[Outcome]:
    """Hold outcomes back, so that a mistyped option cannot trade good results for none."""
    held_back = []
    for outcome in outcomes:
        held_back.append(outcome)
        if outcome.record.result:
            return held_back
    raise CartoCellError(
        f"Every image failed, so the earlier results in {output} are left as they were."
    )


def _with_progress(outcomes: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    start = time.monotonic()
    for number, outcome in enumerate(outcomes, start=1):
        progress = f"{number}/{count}"
        if number < count:
            seconds = (time.monotonic() - start) / number * (count - number)
            progress += (
                f", {seconds:.0f} s left" if seconds < 100 else f", {seconds / 60:.0f} min left"
            )
        _log.info("[%s] %s: %s", progress, outcome.record.image, _describe(outcome.record))
        yield outcome


def _describe(record: Record[Any, Any]) -> str:
    if not record.result:
        return f"FAILED. {record.reason}"
    found = [
        f"{count} {noun}" if count == 1 else f"{count} {noun}s"
        for noun, count in record.counts_to_announce().items()
    ]
    return " ".join([f"{', '.join(found) or 'done'}.", *record.result.notes])
