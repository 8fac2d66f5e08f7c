"""`measure`: any program's label images in, the same results folder out."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cartocell_bmz.analyses.cysts import remeasure
from cartocell_bmz.analyses.cysts.analysis import CystAnalysis, network_seconds, open_model
from cartocell_bmz.analyses.cysts.channel_roles import (
    NO_ROLES,
    ChannelRoles,
    StainStacks,
    check_roles_exist,
)
from cartocell_bmz.analyses.cysts.corrected import open_with_corrections
from cartocell_bmz.analyses.cysts.measuring import (
    CellLabels,
    final_anatomy,
    measure_image,
)
from cartocell_bmz.analyses.cysts.record import CystRecord, CystResult, CystRun
from cartocell_bmz.analyses.models import choose_model, compute_for, model_for, networks_used
from cartocell_bmz.batch.run import run_batch
from cartocell_bmz.batch.task import ModelChoice, Task
from cartocell_bmz.batch.worklist import Job, find_files, find_sources, sources_in
from cartocell_bmz.core.errors import CartoCellError, UsageError, listed
from cartocell_bmz.core.grid import Array
from cartocell_bmz.core.missing.detection import missing_for_labels, missing_in_any
from cartocell_bmz.io.images import name_file_in_errors
from cartocell_bmz.io.label_files import labels_among
from cartocell_bmz.io.labels import is_one_file, label_ids
from cartocell_bmz.io.pairing import NamedFile, pair_by_name
from cartocell_bmz.io.source import Source, check_same_voxel_size
from cartocell_bmz.measure.settings import MeasureSettings
from cartocell_bmz.results.folder import is_results_folder
from cartocell_bmz.results.records import ModelUsed
from cartocell_bmz.segment.model import NUCLEAR_MODEL, Model
from cartocell_bmz.segment.nuclei import find_nuclei
from cartocell_bmz.settings.runs import Settings
from cartocell_bmz.settings.sections import ReadingSettings

_log = logging.getLogger(__name__)


def run_measure(
    given: Sequence[Path], output: Path, settings: Settings, *, images: Path | None, overwrite: bool
) -> pd.DataFrame:
    """Measure and compare the label images in files or folders, and give `images.csv`.

    `images` holds the microscope's stacks. Without it, those that lie beside their labels are used.
    """
    if settings.nuclei_only:
        raise UsageError("--nuclei-only is for `predict`. Leave it out: the labels are the cells.")
    earlier = []
    inputs = []
    for path in given:
        if is_results_folder(path):
            results = remeasure.EarlierRun.of(*open_with_corrections(path), output)
            earlier.append(results)
            inputs.append(path / "labels" if results.means_saved_labels else path)
            continue
        if path.resolve() == output.resolve():
            remeasure.check_room_for_results(path)
        inputs.append(path)
    images_by_labels = labels_among(find_files(inputs))
    has_images = images is not None or any(images_by_labels.values())
    if not has_images and any(results.had_images for results in earlier):
        _log.warning(
            "Only the labels are measured again, so there will be no intensities and no positive "
            "cells. To keep them, add --images with the folder of the microscope's files."
        )
    origin = None
    if len(given) == len(earlier) == 1:
        origin = earlier[0].design_to_keep(settings, has_images=has_images)
    settings = remeasure.with_same_measuring(settings, earlier)

    labels = _label_sources(list(images_by_labels), settings)
    for results in earlier:
        labels = [results.corrected_in_place_of(source) for source in labels]
    if images is None:
        raws = _stacks_beside(labels, images_by_labels, settings)
    else:
        raws = _stacks_named_like(labels, find_sources([images], settings), images)
    jobs = [Job(own, holds_labels=True, raw=raw) for own, raw in zip(labels, raws, strict=True)]
    jobs = remeasure.with_what_results_knew(jobs)
    return run_batch(MeasureAnalysis(), jobs, output, settings, overwrite=overwrite, origin=origin)


class MeasureAnalysis(CystAnalysis):
    """Measure the cells of label images."""

    name = "measure"

    def choose_model(
        self, settings: Settings, tasks: Sequence[Task[CystRecord]]
    ) -> ModelChoice | None:
        """Open the bundled model that finds nuclei, if any are named."""
        if not any(task.record.settings.nuclei for task in tasks):
            return None
        compute = compute_for(settings, network_seconds(tasks))
        opened = [open_model(NUCLEAR_MODEL, compute)]
        return choose_model(NUCLEAR_MODEL, compute, opened, is_on_cluster=settings.is_on_cluster)

    def check(self, tasks: Sequence[Task[CystRecord]], run: CystRun, output: Path) -> None:
        """Stop also if the nuclear or the apical channel cannot be found."""
        super().check(tasks, run, output)
        check_roles_exist(tasks)

    def will_have_nuclei(self, task: Task[CystRecord]) -> bool:
        """Say whether nuclei are named, or come with the labels from a results folder."""
        return super().will_have_nuclei(task) or remeasure.has_saved_nuclei(task.job.source.path)

    def process(self, task: Task[CystRecord]) -> tuple[CystResult, dict[str, bytes]]:
        """Measure one label image, with the intensities of its stack if it has one."""
        source, raw, settings = task.job.source, task.job.raw, task.record.settings
        labels = CellLabels(label_ids(source), task.voxel_size(), notes=task.reading_notes())
        earlier = remeasure.EarlierImage.of(source.path)
        if earlier:
            labels = earlier.with_what_was_known(labels)
        roles, stacks, networks = NO_ROLES, None, list[ModelUsed]()
        if raw:
            with name_file_in_errors(raw.path):
                # Labels of ours carry the size that was used, which may have corrected the file's.
                _check_fit(source, raw, check_voxel_size=not (earlier or settings.force_voxel_size))
                roles = ChannelRoles.of(raw, settings, for_segmenting=False)
                if earlier and earlier.has_same_channels(raw):
                    roles = roles.completed_by(earlier.result)
                stacks = roles.read(raw)
            labels = _with_missing_voxels(labels, stacks)
            labels = replace(labels, stains=roles.name_channels(labels.stains))
            if settings.nuclei and stacks.nuclei is not None:
                model = model_for(task, open_model)
                labels = with_found_nuclei(labels, stacks.outlines, stacks.nuclei, model, settings)
                networks = networks_used(model)
        result, files = measure_image(labels, raw, roles, stacks, settings, networks, task.threads)
        if earlier and earlier.is_unchanged:
            result = result.model_copy(update={"annotations": earlier.result.annotations})
        return result, files


def with_found_nuclei(
    labels: CellLabels,
    outlines: Array | None,
    nuclei: Array,
    model: Model,
    settings: MeasureSettings,
) -> CellLabels:
    """Find the nuclei within given cells, from a (z, y, x) nuclear stain and any outlines."""
    anatomy = final_anatomy(labels, settings, model.threads)
    mask, notes = find_nuclei(
        anatomy.cells, outlines, nuclei, labels.voxel_size, model, labels.missing
    )
    stains = replace(labels.stains, nuclei=mask)
    return replace(labels, anatomy=anatomy, stains=stains, notes=[*labels.notes, *notes])


def _check_fit(labels: Source, raw: Source, *, check_voxel_size: bool) -> None:
    raw.check_size()
    if raw.shape != labels.shape:
        raise CartoCellError(f"Its shape is {raw.shape}, but that of the labels {labels.shape}.")
    if check_voxel_size:
        check_same_voxel_size(labels.stated_voxel_size, raw.stated_voxel_size)


def _with_missing_voxels(labels: CellLabels, stacks: StainStacks) -> CellLabels:
    if stacks.outlines is not None:
        return replace(labels, missing=missing_in_any(list(stacks.outlines)))
    return replace(labels, missing=missing_for_labels(list(stacks.background), labels.ids))


def _label_sources(files: Sequence[Path], settings: ReadingSettings) -> list[Source]:
    """Labels have no channels, so three axes can only be z, y, x, whatever the raw stacks have."""
    order = settings.axes if settings.axes and len(settings.axes) == 3 else None
    reading = ReadingSettings(axes=order or "ZYX", force_axes=settings.force_axes and bool(order))
    sources = sources_in(files, reading)
    if settings.axes and not order:
        # Labels with more axes are a movie, whose axes are those of the raw stacks less C.
        unclear = sorted({source.path for source in sources if source.problem})
        movies = sources_in(unclear, ReadingSettings(axes=settings.axes.replace("C", "")))
        clear = [source for source in sources if source.path not in unclear]
        return sorted(clear + movies, key=lambda source: source.path)
    return sources


def _stacks_beside(
    labels: Sequence[Source],
    images_by_labels: Mapping[Path, Sequence[Path]],
    settings: ReadingSettings,
) -> list[Source | None]:
    """Give each label image the stack that lies beside it, if there is one and it fits."""
    reading = settings.model_copy(update={"planes": False})
    stacks = {path: sources_in(images, reading) for path, images in images_by_labels.items()}
    partners = []
    for own in labels:
        beside = stacks.get(own.path, [])
        fitting = [raw for raw in beside if (raw.part, raw.shape) == (own.part, own.shape)]
        if beside and len(fitting) != 1 and not own.problem:
            _log.warning(
                "%s is measured without %s. %s",
                own.path,
                listed(sorted({raw.path.name for raw in beside})),
                beside[0].problem or "Exactly one stack must have the labels' name and shape.",
            )
        partners.append(fitting[0] if len(fitting) == 1 else None)
    return partners


def _stacks_named_like(
    labels: Sequence[Source], raws: Sequence[Source], images: Path
) -> list[Source | None]:
    """Give each label image the stack of its name, less an ending such as `_labels`."""
    if len(labels) == len(raws) == 1 and is_one_file(images):
        return [raws[0]]
    label_files = {own.path.resolve() for own in labels}
    raws = [raw for raw in raws if raw.path.resolve() not in label_files]
    pairing = pair_by_name(
        [NamedFile.of(own) for own in labels],
        [NamedFile.of(raw) for raw in raws],
        share_between_endings=True,
    )
    pairing.check_unambiguous()
    if pairing.unpaired:
        raise UsageError(
            f"{images} holds no image named like: {listed(pairing.unpaired)}. "
            "Give each label file its image's name, with or without an ending such as _labels."
        )
    return [raws[partner] for partner in pairing.partners if partner is not None]
