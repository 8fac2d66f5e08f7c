"""A batch, from its jobs to a finished results folder."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.design import plan_study
from cartocell_bmz.batch.lock import locked
from cartocell_bmz.batch.rebuild import rebuild
from cartocell_bmz.batch.records import ModelUsed, Record, Run
from cartocell_bmz.batch.results import Results
from cartocell_bmz.batch.resume import Earlier, checksum, survey
from cartocell_bmz.batch.samples import row_settings
from cartocell_bmz.batch.settings import ImageSettings, Settings
from cartocell_bmz.batch.task import Outcome, Task, perform
from cartocell_bmz.batch.worklist import Job, name_jobs
from cartocell_bmz.errors import CartoCellError
from cartocell_bmz.io.sheet import read_sheet

_log = logging.getLogger(__name__)


def run_batch(
    jobs: Sequence[Job],
    output: Path,
    settings: Settings,
    model: ModelUsed | None,
    *,
    overwrite: bool,
) -> pd.DataFrame:
    """Do the jobs that the folder lacks, rebuild its tables and report, and give `images.csv`."""
    results = Results(output)
    before = results.read_run() if results.run_file.exists() else None
    sheet = read_sheet(settings.samples) if settings.samples else None
    run = Run(
        settings=settings,
        model=model,
        sheet=sheet,
        images=name_jobs(jobs, before.images if before else []),
    )
    tasks = _tasks(jobs, run)
    with locked(output):
        before = results.read_run() if results.run_file.exists() else None
        earlier = survey(results, before, tasks, overwrite=overwrite)
        waiting = [task for task in tasks if task.record.image not in earlier.done]
        if earlier.done:
            _log.info("%d of %d images are done already.", len(earlier.done), len(tasks))
        outcomes = _with_progress(map(perform, map(_with_checksum, waiting)), len(waiting))
        first = _until_a_success(outcomes, output) if earlier.outdated and not earlier.done else []
        _clear(results, before, earlier)
        results.write_run(run)
        for batch in (first, outcomes):
            for record, files in batch:
                results.write_image(record, files)
        return rebuild(results, run)


def _tasks(jobs: Sequence[Job], run: Run) -> list[Task]:
    """Give each job its own settings, having checked all that can be checked beforehand."""
    channel_count = max(len((job.intensities or job.source).channel_names) for job in jobs)
    study, tasks = plan_study(run.settings, run.sheet, run.images, channel_count), []
    for job, planned in zip(jobs, run.images, strict=True):
        own = row_settings(run.sheet, study.rows[planned.image]) if run.sheet else {}
        record = Record(
            **dict(planned), settings=run.settings.part(ImageSettings, **own), model=run.model
        )
        tasks.append(Task(job, record, run.settings.model, run.settings.device))
    return tasks


def _with_checksum(task: Task) -> Task:
    return replace(
        task, record=task.record.model_copy(update={"source_sha256": checksum(task.job.files)})
    )


def _until_a_success(outcomes: Iterator[Outcome], output: Path) -> list[Outcome]:
    """Hold outcomes back, so that a mistyped option cannot trade good results for none."""
    held = []
    for outcome in outcomes:
        held.append(outcome)
        if outcome[0].status == "ok":
            return held
    raise CartoCellError(
        f"Every image failed, so the earlier results in {output} are left as they were."
    )


def _clear(results: Results, before: Run | None, earlier: Earlier) -> None:
    """Remove what no longer holds, so that a run that is cut short leaves nothing misleading."""
    if not before:
        return
    if earlier.outdated:
        _log.info("Deleting the earlier results of %d images.", len(earlier.outdated))
    gone = [
        path
        for old in before.images
        if old.image not in earlier.done
        for path in results.files_of(old.image)
    ]
    for path in [*results.rebuilt_files(), *gone, *results.folder.glob("**/.partial-*")]:
        path.unlink(missing_ok=True)


def _with_progress(outcomes: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    start = time.monotonic()
    for number, (record, files) in enumerate(outcomes, start=1):
        seconds = (time.monotonic() - start) / number * (count - number)
        left = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
        progress = f"{number}/{count}" + f", {left} left" * (number < count)
        _log.info("[%s] %s: %s", progress, record.image, _summary(record))
        yield record, files


def _summary(record: Record) -> str:
    if record.status == "failed":
        return f"FAILED. {record.reason}"
    counts = {noun: len(record.tables[f"{noun}s"]["cyst"]) for noun in ("cyst", "cell", "lumen")}
    found = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return " ".join([f"{found}.", *record.notes])
