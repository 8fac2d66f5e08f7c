"""The same results folder from any program's label images."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cartocell_bmz.batch.corrections.refresh import up_to_date
from cartocell_bmz.batch.remeasure import (
    check_room_for_results,
    design_of,
    stands_for_saved_labels,
    with_same_measuring,
    with_tops_and_times,
)
from cartocell_bmz.batch.results import Results
from cartocell_bmz.batch.run import run_batch
from cartocell_bmz.batch.settings import ImageSettings, Settings
from cartocell_bmz.batch.worklist import Job, as_paths, find_sources, name_jobs
from cartocell_bmz.errors import UsageError, listed
from cartocell_bmz.io.labels import label_source
from cartocell_bmz.io.source import Source

_ROLE = re.compile(r"[_. -](cp_masks|labels?|masks?|seg|segmentation|image|img|raw)$")


def measure_files(
    labels: str | Path | Sequence[str | Path],
    output: str | Path,
    settings: Settings | None = None,
    *,
    images: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Measure and compare label images, and give the `images.csv` table.

    `images` is a file or folder with the raw stacks, named like the labels. It adds intensities,
    and backgrounds to the pictures. A results folder among the `labels` stands for its corrected
    labels, with their tops and times; alone, it brings its sheet and report settings too.
    """
    settings = settings or Settings()
    given, output = as_paths(labels), Path(output)
    folders = {path: up_to_date(path) for path in given if (path / "run.json").exists()}
    for path in given:
        if path not in folders and path.resolve() == output.resolve():
            check_room_for_results(path)
    saved = {path for path, folder in folders.items() if stands_for_saved_labels(*folder, output)}
    inputs = [path / "labels" if path in saved else path for path in given]
    origin = None
    if len(given) == len(folders) == 1:
        _, run = folders[given[0]]
        origin = design_of(run, settings, saved_labels=bool(saved), has_images=images is not None)
    settings = with_same_measuring(
        settings, [(run, path in saved) for path, (_, run) in folders.items()]
    )
    # Labels have no channels, so three axes can only be z, y, x, whatever the raw stacks have.
    order = settings.axes if settings.axes and len(settings.axes) == 3 else None
    reading = ImageSettings(axes=order or "ZYX", force_axes=settings.force_axes and bool(order))
    jobs = [Job(source) for source in find_sources(inputs, reading)]
    for path in saved:
        jobs = [_corrections_first(job, Results(path)) for job in jobs]
    if images is not None:
        jobs = _paired(jobs, find_sources([Path(images)], settings), Path(images))
    jobs = [replace(job, verdicts=_verdicts_on(job.source.path)) for job in jobs]
    jobs = with_tops_and_times(jobs)
    return run_batch(jobs, output, settings, None, overwrite=overwrite, origin=origin)


def _corrections_first(job: Job, results: Results) -> Job:
    path = job.source.path
    is_own = path.parent.parent.resolve() == results.folder.resolve()
    present = results.present_labels(path) if is_own else path
    return job if present == path else Job(label_source(present.absolute()))


def _verdicts_on(labels: Path) -> Path | None:
    record = Results(labels.parent.parent).record_file(labels.stem)
    return record if labels.parent.parent.name == "corrected" and record.exists() else None


def _paired(jobs: Sequence[Job], raws: Sequence[Source], origin: Path) -> list[Job]:
    """Give each label image the raw stack of its name, less an ending such as `_labels`."""
    if len(jobs) == len(raws) == 1 and origin.is_file():
        return [Job(jobs[0].source, raws[0])]
    label_files = {job.source.path.resolve() for job in jobs}
    raws = [raw for raw in raws if raw.path.resolve() not in label_files]
    named = dict(
        zip(
            (p.image.casefold() for p in name_jobs([Job(raw) for raw in raws], [])),
            raws,
            strict=True,
        )
    )
    by_stem: dict[str, list[Source]] = {}
    for name, raw in named.items():
        by_stem.setdefault(_ROLE.sub("", name), []).append(raw)
    paired, alone = [], []
    for job, planned in zip(jobs, name_jobs(jobs, []), strict=True):
        name = planned.image.casefold()
        found = [named[name]] if name in named else by_stem.get(_ROLE.sub("", name), [])
        if len(found) == 1:
            paired.append(Job(job.source, found[0]))
        else:
            alone.append(job.source.path)
    if alone:
        raise UsageError(
            f"{origin} does not hold exactly one image named like each of: {listed(alone)}."
        )
    return paired
