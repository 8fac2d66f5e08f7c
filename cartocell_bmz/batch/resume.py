"""What an earlier run left in a results folder: what still holds, and what would have to go."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cartocell_bmz.batch.task import ModelChoice, Task
from cartocell_bmz.core.errors import UsageError, listed
from cartocell_bmz.core.options import command_line_name
from cartocell_bmz.io.checksums import checksum, forget_checksums, stat_signature
from cartocell_bmz.results.folder import ResultsFolder
from cartocell_bmz.results.records import ImageResult, ModelUsed, Record, Run, are_among

_log = logging.getLogger(__name__)

_AnyFolder = ResultsFolder[Any, Any]


@dataclass
class EarlierResults:
    """Image names, sorted by what is to become of their results."""

    done: set[str] = field(default_factory=set)
    outdated: dict[str, str | None] = field(default_factory=dict)
    """With the size and time of the record that was found outdated."""


def compare_with_earlier_run(
    folder: _AnyFolder, tasks: Sequence[Task[Any]], own: Sequence[Task[Any]], *, overwrite: bool
) -> EarlierResults:
    """Compare the folder with all the run's tasks, and refuse to lose anything unasked.

    A shard reads the files of its `own` tasks, and others only if their sizes or times changed.
    """
    forget_checksums()
    wanted = {task.record.image: task for task in tasks}
    own_names = {task.record.image for task in own}
    before = folder.earlier_run()
    earlier_names = {planned.image for planned in before.images} if before else set()
    _check_nothing_is_in_the_way(folder, wanted, earlier_names)
    earlier = EarlierResults()
    causes = []
    signature = cache(stat_signature)
    for name in sorted(earlier_names):
        state = stat_signature([folder.record_file(name)])
        record = folder.read_record(name)
        if not record:
            continue
        if not record.result:
            _check_failed_image_has_no_files(folder, name)
            continue
        change = "not among the inputs"
        if name in wanted:
            files = tuple(wanted[name].job.files)
            is_untouched = name not in own_names and record.source_state == signature(files)
            change = _what_changed(folder, record, wanted[name], is_untouched)
        if change:
            earlier.outdated[name] = state
            causes.append(f"{name} ({change})")
        elif folder.has_all_files_of(record):
            earlier.done.add(name)
    if causes and not overwrite:
        raise UsageError(
            f"{folder.path} holds results that do not belong to this run: {listed(causes, 5)}. "
            f"Give another -o, or --overwrite to delete the results of these {len(causes)}."
        )
    return earlier


def _check_nothing_is_in_the_way(
    folder: _AnyFolder, wanted: Mapping[str, Task[Any]], earlier_names: set[str]
) -> None:
    """Refuse to replace an input, or any file that no run wrote."""
    inputs = {path.resolve() for task in wanted.values() for path in task.job.files}
    for name in sorted(earlier_names | wanted.keys()):
        if clash := [path for path in folder.files_of(name) if path.resolve() in inputs]:
            raise UsageError(
                f"The results would replace the input {clash[0]}. Give another folder with -o."
            )
    known = {name.casefold() for name in earlier_names}
    new = [
        path for name in wanted if name.casefold() not in known for path in folder.files_of(name)
    ]
    if not earlier_names:
        new += [path for name in wanted for path in folder.corrected.files_of(name)]
        new += folder.report_files().with_fixed_names
    foreign = [path for path in new if path.exists()]
    # Another shard may have begun since the list of images was read.
    now = folder.earlier_run() if foreign else None
    if foreign and not (now and {planned.image for planned in now.images} >= wanted.keys()):
        raise UsageError(
            f"{foreign[0]} is in the way, and no run of ours wrote it. Give another folder with -o."
        )


def _check_failed_image_has_no_files(folder: _AnyFolder, image: str) -> None:
    """Refuse to delete, say, the labels that the user drew for an image that failed."""
    _, *others = folder.files_of(image)
    present = [path for path in others if path.exists()]
    # A shard that does the image anew deletes its record before it writes any of these.
    record = folder.read_record(image) if present else None
    if record and not record.result:
        raise UsageError(f"{present[0]} is in the way, and no run of ours wrote it. Move it away.")


def _what_changed(
    folder: _AnyFolder, old: Record[Any, ImageResult], task: Task[Any], is_untouched: bool
) -> str:
    """Say why an earlier result does not hold for a task, or give an empty text if it does."""
    new = task.record
    result = old.require_result()
    if differing := [name for name, value in new.settings if getattr(old.settings, name) != value]:
        return f"another {command_line_name(differing[0])}"
    if old.holds_labels != new.holds_labels:
        return "another analysis"
    if change := _change_of_model(result.models, task.model):
        return change
    if old.product_version != new.product_version:
        return f"version {old.product_version}"
    if is_untouched:
        return ""
    present_input = checksum(task.job.files), new.position, new.time
    if (old.source_sha256, old.position, old.time) != present_input:
        return "the input changed"
    if result.labels_sha256:
        labels = folder.image_file("labels", old.image)
        if labels.exists() and result.labels_sha256 != checksum([labels]):
            return "its labels were edited"
    return ""


def _change_of_model(used: list[ModelUsed], chosen: ModelChoice | None) -> str:
    if not are_among(used, chosen.networks if chosen else []):
        return "another model"
    if used and chosen and chosen.compute.precision not in ("auto", used[0].precision):
        return "another --precision"
    if used and chosen and chosen.compute.engine not in ("auto", used[0].engine.partition(" ")[0]):
        return "another --engine"
    return ""


def delete_outdated(
    folder: _AnyFolder, run: Run[Any], earlier: EarlierResults, redone: Sequence[str]
) -> None:
    """Delete what no longer holds, so that a run that is cut short leaves nothing misleading."""
    before = folder.earlier_run()
    if not before:
        return
    if earlier.outdated:
        _log.info("Deleting the earlier results of %d images.", len(earlier.outdated))
    gone = {*redone, *({old.image for old in before.images} - {new.image for new in run.images})}
    # Another shard may have done an outdated image anew since it was found to be so.
    gone |= {
        name
        for name, state in earlier.outdated.items()
        if state == stat_signature([folder.record_file(name)])
    }
    folder.report_files().remove()
    files = [path for name in gone for path in folder.files_of(name)]
    if not run.settings.shard:
        parents = {folder.path, folder.figures, *(path.parent for path in files)}
        files += [path for parent in parents for path in parent.glob(".partial-*")]
    for path in files:
        path.unlink(missing_ok=True)
